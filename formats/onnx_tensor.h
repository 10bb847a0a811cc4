// The values of an ONNX model's tensors. Messages name no file: the caller prefixes the model's.
#pragma once

#include "formats/onnx_model.h"

// The path of the second file that holds a tensor, if that is an ordinary file in the model's folder or below it, and
// is long enough. The caller frees it. NULL on failure.
char *onnx_tensor_path(const OnnxTensor *tensor, const char *model_path, size_t *file_bytes, Error *error);

// Fills dims_count(&tensor->dims) values: doubles for an integer Dtype, and floats for any other but DTYPE_OTHER.
// `stream` is the file that holds the tensor.
bool onnx_tensor_read(const OnnxTensor *tensor, FILE *stream, void *values, Error *error);
