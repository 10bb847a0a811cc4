// From Caffe's solver and net prototxt files to a config.
#pragma once

#include "base/common.h"
#include "base/error.h"

// `folder` is where the config will lie, for its paths. The caller frees the text. NULL on failure.
char *caffe_import(const char *path, const char *folder, Error *error);
