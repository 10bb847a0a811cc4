#include "formats/dims.h"

#include <stdio.h>
#include <string.h>

size_t dims_count(const Dims *dims) {
    size_t count = 1;
    for (size_t i = 0; i < dims->rank; i++)
        if (__builtin_mul_overflow(count, dims->sizes[i], &count))
            return SIZE_MAX;
    return count;
}

bool dims_equal(const Dims *a, const Dims *b) {
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof a->sizes[0]) == 0;
}

DimsText dims_format(const Dims *dims) {
    DimsText result = {"["};
    size_t used = 1;
    for (size_t i = 0; i < dims->rank; i++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%zu", i ? ", " : "", dims->sizes[i]);
    result.text[used] = ']';
    return result;
}
