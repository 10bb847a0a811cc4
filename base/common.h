// Small arithmetic that the host and GPU kernels share.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHARED_INLINE static inline __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { HUGE_PAGE = 2 << 20 }; // bytes in a transparent huge page

SHARED_INLINE size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

SHARED_INLINE size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

SHARED_INLINE size_t divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

SHARED_INLINE size_t round_up(size_t value, size_t multiple) {
    return divide_up(value, multiple) * multiple;
}
