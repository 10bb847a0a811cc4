// For passes that are bound by memory: when to write past the caches, and reading ahead.
#pragma once

#include "cpu/kernels/tasks.h"

// A tensor this many times the threads' own caches is taken to outgrow the shared one too.
enum { STREAM_CACHES = 6 };
enum { AHEAD_FLOATS = 1024 }; // how far ahead to prefetch in a long array

// Whether to write a tensor past the caches: it would not stay there, and it is not being read anyway.
static inline bool should_stream(const Cpu *cpu, size_t pixels, size_t channels, bool in_place) {
    return !in_place && channels % LINE_FLOATS == 0 &&
           pixels * channels > STREAM_CACHES * cpu->threads * cpu->cache_floats;
}

INLINE void put(float *to, Vec value, size_t left, bool streaming) {
    if (streaming)
        stream(to, value);
    else
        store_up_to(to, value, left);
}

// As load_up_to and put, for a tensor that is gone through in order. The hardware's prefetcher stops at each page.
INLINE Vec load_ahead(const float *from, size_t left) {
    __builtin_prefetch(from + AHEAD_FLOATS);
    return load_up_to(from, left);
}

INLINE void put_ahead(float *to, Vec value, size_t left, bool streaming) {
    if (!streaming)
        __builtin_prefetch(to + AHEAD_FLOATS, 1);
    put(to, value, left, streaming);
}

INLINE void copy_ahead(float *to, const float *from, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        put_ahead(to + i, load_ahead(from + i, count - i), count - i, false);
}
