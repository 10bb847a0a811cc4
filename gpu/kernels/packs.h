// What all kernels share: loading and storing packs of elements, finding places, and reducing over a block.
#pragma once

#include "gpu/kernels/arguments.h"

#include <math.h>

// How a kernel moves elements. Where it is a constant, the branches on it vanish.
typedef struct {
    bool bf16;
    uint32_t width; // 1 or PACK
} Lanes;

typedef struct {
    float at[PACK];
} Pack;

// Unrolled, so that a pack stays in registers.
#define EACH_LANE(i, lanes) \
    UNROLL                  \
    for (uint32_t i = 0; (i) < (lanes).width; (i)++)
// Deals out [0, count) to the grid's threads, `width` at a time.
#define EACH_ITEM(Index, i, count, width)                                                            \
    for (Index i = ((Index)block_index() * BLOCK_THREADS + thread_index()) * (width); (i) < (count); \
         (i) += (Index)block_count() * BLOCK_THREADS * (width))

DEVICE_FUNCTION Lanes lanes_of(bool bf16, uint32_t width) {
    const Lanes lanes = {bf16, width};
    return lanes;
}

DEVICE_FUNCTION Pack pack_of(float value) {
    const Pack pack = {{value, value, value, value, value, value, value, value}};
    return pack;
}

DEVICE_FUNCTION float load_one(const void *tensor, size_t index, bool bf16) {
    return bf16 ? float_of_bits((uint32_t)((const uint16_t *)tensor)[index] << 16) : ((const float *)tensor)[index];
}

DEVICE_FUNCTION void store_one(void *tensor, size_t index, float value, bool bf16) {
    if (bf16)
        ((uint16_t *)tensor)[index] = (uint16_t)narrow_pair(value, 0.0F);
    else
        ((float *)tensor)[index] = value;
}

// A pack as it lies in memory. Nothing waits for the memory until it is widened, and in bf16 it takes half the
// registers.
typedef struct {
    uint32_t at[PACK];
} RawPack;

DEVICE_FUNCTION RawPack fetch(const void *tensor, size_t index, Lanes lanes) {
    RawPack words = {{0}};
    if (lanes.width == 1) {
        words.at[0] = lanes.bf16 ? ((const uint16_t *)tensor)[index] : bits_of_float(((const float *)tensor)[index]);
        return words;
    }
    const uint4 *first = (const uint4 *)((const char *)tensor + index * (lanes.bf16 ? 2 : 4));
    const uint4 low = first[0];
    const uint4 high = lanes.bf16 ? low : first[1];
    const RawPack both = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    return both;
}

// The loop has a fixed length, or nvcc unrolls it in part before it knows the width, and the pack leaves the registers.
DEVICE_FUNCTION Pack widen(RawPack words, Lanes lanes) {
    Pack pack;
    UNROLL
    for (uint32_t i = 0; i < PACK; i++) {
        const uint32_t half = i % 2 ? words.at[i / 2] & 0xffff0000U : words.at[i / 2] << 16;
        pack.at[i] = float_of_bits(lanes.bf16 ? half : words.at[i]);
    }
    return pack;
}

DEVICE_FUNCTION Pack load(const void *tensor, size_t index, Lanes lanes) {
    return widen(fetch(tensor, index, lanes), lanes);
}

DEVICE_FUNCTION void store_words(void *address, uint32_t x, uint32_t y, uint32_t z, uint32_t w) {
    const uint4 words = {x, y, z, w};
    *(uint4 *)address = words;
}

DEVICE_FUNCTION void store(void *tensor, size_t index, Pack pack, Lanes lanes) {
    const float *v = pack.at;
    if (lanes.width == 1) {
        store_one(tensor, index, v[0], lanes.bf16);
    } else if (lanes.bf16) {
        store_words((uint16_t *)tensor + index, narrow_pair(v[0], v[1]), narrow_pair(v[2], v[3]),
                    narrow_pair(v[4], v[5]), narrow_pair(v[6], v[7]));
    } else {
        UNROLL
        for (uint32_t i = 0; i < PACK; i += 4)
            store_words((float *)tensor + index + i, bits_of_float(v[i]), bits_of_float(v[i + 1]),
                        bits_of_float(v[i + 2]), bits_of_float(v[i + 3]));
    }
}

// Per-channel values of any alignment, or `absent` where there are none.
DEVICE_FUNCTION Pack load_channels(const float *values, uint32_t channel, float absent, Lanes lanes) {
    Pack pack = pack_of(absent);
    if (values)
        EACH_LANE(i, lanes)
            pack.at[i] = values[channel + i];
    return pack;
}

DEVICE_FUNCTION uint32_t quotient(uint32_t value, Divisor divisor) {
    return (multiply_high(value, divisor.multiplier) + value) >> divisor.shift;
}

// Returns the remainder, and leaves the quotient in *value.
DEVICE_FUNCTION uint32_t split_off(uint32_t *value, Divisor divisor) {
    const uint32_t whole = *value;
    *value = quotient(whole, divisor);
    return whole - *value * divisor.value;
}

typedef struct {
    uint32_t n, y, x, c;
} Place;

DEVICE_FUNCTION Place place_of(uint32_t index, const Extent *extent) {
    Place place;
    place.c = split_off(&index, extent->c);
    place.x = split_off(&index, extent->w);
    place.y = split_off(&index, extent->h);
    place.n = index;
    return place;
}

DEVICE_FUNCTION uint32_t index_in(Shape shape, uint32_t n, uint32_t y, uint32_t x, uint32_t c) {
    return ((n * (uint32_t)shape.h + y) * (uint32_t)shape.w + x) * (uint32_t)shape.c + c;
}

DEVICE_FUNCTION uint32_t lesser(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

// a - b, but not below 0.
DEVICE_FUNCTION uint32_t excess(uint32_t a, uint32_t b) {
    return a > b ? a - b : 0;
}

// True, for all its threads, in the last of `blocks` blocks to get here. With load_fresh it then sees what the others
// wrote before. The counter is back at 0 afterwards.
DEVICE_FUNCTION bool arrives_last(uint32_t *counter, uint32_t blocks) {
    BLOCK_SHARED bool last;
    fence();
    barrier();
    if (thread_index() == 0) {
        last = count_round(counter, blocks - 1) == blocks - 1;
        fence();
    }
    barrier();
    return last;
}

typedef enum { REDUCE_SUM, REDUCE_MAX } TeamReduction;

DEVICE_FUNCTION double combine(double a, double b, TeamReduction reduction) {
    return reduction == REDUCE_SUM ? a + b : fmax(a, b);
}

// Gives each member of a team, which is one thread or the whole block, the sum or the largest of their values.
DEVICE_FUNCTION double team_reduce(double value, TeamReduction reduction, uint32_t team) {
    enum { SIDE = 16 }; // SIDE² is BLOCK_THREADS
    BLOCK_SHARED double values[BLOCK_THREADS];
    BLOCK_SHARED double sides[SIDE];
    if (team == 1)
        return value;
    const uint32_t thread = thread_index();
    values[thread] = value;
    barrier();
    if (thread < SIDE) {
        for (uint32_t i = 1; i < SIDE; i++)
            value = combine(value, values[i * SIDE + thread], reduction);
        sides[thread] = value;
    }
    barrier();
    // No third barrier: a next call writes `sides` only after its first one.
    value = sides[0];
    for (uint32_t i = 1; i < SIDE; i++)
        value = combine(value, sides[i], reduction);
    return value;
}
