// Writes NumPy's .npy format, version 1.0.
#pragma once

#include "base/common.h"

#include <stdio.h>

// The header of a matrix of float32, whose rows follow it. It has one length for all sizes, so it can be written again
// once the rows are counted. A failure shows in the stream's error flag.
void npy_write_header(FILE *out, size_t rows, size_t columns);
