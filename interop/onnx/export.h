// A net as an ONNX model for inference, from stored values to what its losses read.
#pragma once

#include "interop/model.h"

bool onnx_export(const Model *model, const char *path, Error *error);
