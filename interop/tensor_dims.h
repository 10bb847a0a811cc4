// A net's tensor in the terms of the file formats.
#pragma once

#include "formats/dims.h"
#include "net/net.h"

#include <string.h>

static inline Dims tensor_dims(const NetTensor *tensor) {
    Dims dims = {.rank = tensor->rank};
    memcpy(dims.sizes, tensor->dims, tensor->rank * sizeof tensor->dims[0]);
    return dims;
}
