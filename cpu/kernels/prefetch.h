// Fetches what a kernel's caller will need next into the cache, a little at a time, while the multipliers are busy.
#pragma once

#include "cpu/kernels/vector.h"

// `count` pieces of `length` floats, `stride` apart.
typedef struct {
    const float *first;
    size_t length, count, stride;
} Region;

static inline Region region_of(const float *first, size_t length) {
    return (Region){first, length, 1, length};
}

enum { MAX_REGIONS = 4 };

typedef struct {
    const float *at, *end; // in the current piece
    size_t lines;          // in a round; 0 when all is fetched
    Region rest;           // of the current region
    const Region *next, *last;
} Prefetch;

INLINE void next_piece(Prefetch *p) {
    while (p->rest.count == 0 && p->next != p->last)
        p->rest = *p->next++;
    if (p->rest.count == 0) {
        p->lines = 0;
        return;
    }
    p->at = p->rest.first;
    p->end = p->at + p->rest.length;
    p->rest.first += p->rest.stride;
    p->rest.count--;
}

INLINE void prefetch_round(Prefetch *p) {
    for (size_t i = 0; i < p->lines; i += 2) {
        __builtin_prefetch(p->at, 0, 2);
        __builtin_prefetch(p->at + LINE_FLOATS, 0, 2);
        p->at += 2 * LINE_FLOATS;
        if (p->at >= p->end)
            next_piece(p);
    }
}

// Spreads the regions, which must outlive the result, evenly over so many rounds of at most `most_lines`.
static inline Prefetch prefetch_start(const Region regions[MAX_REGIONS], size_t rounds, size_t most_lines) {
    size_t lines = 0;
    for (size_t i = 0; i < MAX_REGIONS; i++)
        lines += regions[i].count * 2 * divide_up(regions[i].length, 2 * LINE_FLOATS);
    if (lines == 0)
        return (Prefetch){0};
    Prefetch prefetch = {.lines = min_size(divide_up(lines, max_size(rounds, 1)), most_lines),
                         .next = regions,
                         .last = regions + MAX_REGIONS};
    next_piece(&prefetch);
    return prefetch;
}
