// TensorBoard's event files. Both calls append whole records, and are false if memory ran out or writing failed.
#pragma once

#include "base/common.h"

#include <stdio.h>

// Opens a file. TensorBoard drops the points that earlier files have at `step` and later. Times are Unix seconds.
bool tensorboard_start(FILE *stream, double time, uint64_t step);
bool tensorboard_scalar(FILE *stream, double time, uint64_t step, const char *tag, float value);
