// A mean image, from Caffe's file or from the text that a checkpoint keeps. Values are finite and in C,H,W order, and
// the caller frees them.
#pragma once

#include "base/error.h"
#include "base/tensor.h"

// As text, this many take 64 MiB of the 100 MB that a safetensors header may have.
enum { MEAN_IMAGE_MAX_VALUES = 3 << 22 };

bool mean_image_read(const char *path, Shape *shape, float **values, Error *error);
// "CxHxW:", then the values as little-endian floats in base64, without padding. NULL if memory ran out.
char *mean_image_text(Shape shape, const float *values);
bool mean_image_parse(const char *text, Shape *shape, float **values, Error *error);
