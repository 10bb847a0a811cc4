// Counter-based random numbers: a draw is a function of its key and counter, so nothing else can shift it.
// Checkpoints rely on these exact functions to resume with the same bits.
#pragma once

#include "base/common.h"

#include <math.h>

SHARED_INLINE uint64_t random_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

// 64 random bits, which also serve as the key of a further level: random_bits(random_bits(key, step), position).
SHARED_INLINE uint64_t random_bits(uint64_t key, uint64_t counter) {
    return random_mix(random_mix(key) + (counter + 1) * 0x9e3779b97f4a7c15ULL);
}

// The key of a named use, such as a layer, a tensor or "shuffle".
SHARED_INLINE uint64_t random_key(uint64_t seed, const char *name) {
    uint64_t key = random_bits(seed, 0);
    for (; *name; name++)
        key = random_bits(key, (unsigned char)*name);
    return key;
}

// In [0, bound).
SHARED_INLINE uint64_t random_below(uint64_t key, uint64_t counter, uint64_t bound) {
    return random_bits(key, counter) % bound;
}

// In [0, 1).
SHARED_INLINE float random_uniform(uint64_t key, uint64_t counter) {
    return (float)(random_bits(key, counter) >> 40) * (1.0F / 16777216.0F);
}

// Mean 0, deviation 1 (Box-Muller).
SHARED_INLINE float random_normal(uint64_t key, uint64_t counter) {
    const uint64_t bits = random_bits(key, counter);
    const float radius = (float)((bits >> 40) + 1) * (1.0F / 16777216.0F);
    const float turn = (float)(bits & 0xffffff) * (1.0F / 16777216.0F);
    return sqrtf(-2.0F * logf(radius)) * cosf(6.28318531F * turn);
}

// 32 random bits from 32-bit arithmetic alone, which vectorises: for a draw per tensor element.
SHARED_INLINE uint32_t random_bits32(uint64_t key, uint32_t counter) {
    uint32_t x = counter + (uint32_t)key;
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15) ^ (uint32_t)(key >> 32)) * 0x846ca68bU;
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    return x ^ (x >> 15);
}
