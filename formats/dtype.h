// The kinds of number that files of weights hold.
#pragma once

#include "base/common.h"

typedef enum { DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_F64, DTYPE_I64, DTYPE_I32, DTYPE_U8, DTYPE_OTHER } Dtype;

// Neither takes DTYPE_OTHER. The bytes are little-endian, and need no alignment.
size_t dtype_bytes(Dtype dtype);
double dtype_value(Dtype dtype, const void *bytes);

static inline bool dtype_is_integer(Dtype dtype) {
    return dtype == DTYPE_I64 || dtype == DTYPE_I32 || dtype == DTYPE_U8;
}
