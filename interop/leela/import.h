// The config that a Leela Zero weights file implies.
#pragma once

#include "base/error.h"

// As InteropFormat.import.
char *leela_import(const char *path, const char *folder, Error *error);
