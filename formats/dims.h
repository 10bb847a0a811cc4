// A tensor's extent as files state it: row-major, of any rank.
#pragma once

#include "base/common.h"

enum { MAX_RANK = 8 };

typedef struct {
    size_t rank;
    size_t sizes[MAX_RANK];
} Dims;

// The number of elements; SIZE_MAX if that overflows.
size_t dims_count(const Dims *dims);
bool dims_equal(const Dims *a, const Dims *b);

// "[20, 1, 5, 5]". Use as printf("%s", dims_format(&dims).text).
typedef struct {
    char text[MAX_RANK * 22 + 3];
} DimsText;
DimsText dims_format(const Dims *dims);
