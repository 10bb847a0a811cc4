// The vector type of the level being compiled. All that differs between instruction sets is in this file.
#pragma once

#include "base/common.h"

#include <math.h>
#include <string.h>

#ifndef LEVEL
#define LEVEL portable
#endif

// Gives a declaration a symbol of its own at each level: `void f(void) PER_LEVEL(f);` links as f_avx2.
#define QUOTE(text) #text
#define EXPAND_AND_QUOTE(text) QUOTE(text)
#define PER_LEVEL(name) __asm__(#name "_" EXPAND_AND_QUOTE(LEVEL))

// For functions whose constant arguments must unroll loops and keep arrays in registers.
#define INLINE static inline __attribute__((always_inline))
// The same for large ones with many callers, of which a sanitizer would take minutes to compile a copy for each.
#ifdef __SANITIZE_ADDRESS__
#define SPECIALISED static __attribute__((noinline))
#else
#define SPECIALISED INLINE
#endif
#define UNROLL _Pragma("GCC unroll 16")

// A matrix product keeps PANEL_VECTORS vectors of six rows in registers.
#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES ((size_t)16)
#define PANEL_VECTORS 4
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES ((size_t)8)
#define PANEL_VECTORS 2
#else
#ifdef __aarch64__
#include <arm_neon.h>
#endif
#define LANES ((size_t)4)
#define PANEL_VECTORS 2
#endif

#define PANEL (PANEL_VECTORS * LANES)
#define LINE_FLOATS ((size_t)16) // in a cache line

typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t IntVec __attribute__((vector_size(LANES * sizeof(int32_t)))); // also a comparison's result
typedef uint32_t BitVec __attribute__((vector_size(LANES * sizeof(uint32_t))));
typedef uint16_t ShortVec __attribute__((vector_size(LANES * sizeof(uint16_t))));
typedef Vec UnalignedVec __attribute__((aligned(sizeof(float))));

INLINE Vec splat(float value) {
    return value - (Vec){0};
}

INLINE IntVec lane_numbers(void) {
    IntVec numbers = {0};
    UNROLL for (size_t i = 0; i < LANES; i++) numbers[i] = (int32_t)i;
    return numbers;
}

INLINE Vec load(const float *from) {
    return *(const UnalignedVec *)from;
}

INLINE void store(float *to, Vec value) {
    *(UnalignedVec *)to = value;
}

INLINE Vec choose(IntVec condition, Vec then, Vec otherwise) {
    return (Vec)((condition & (IntVec)then) | (~condition & (IntVec)otherwise));
}

#if defined(__AVX512F__)

INLINE __mmask16 first_lanes(size_t count) {
    return (__mmask16)((1U << count) - 1);
}
INLINE Vec load_few(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE void store_few(float *to, Vec value, size_t count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), value);
}
INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE Vec square_root(Vec x) {
    return _mm512_sqrt_ps(x);
}
INLINE Vec if_above(Vec a, Vec b, Vec then, Vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), otherwise, then);
}
INLINE Vec if_outranks(Vec a, Vec b, Vec then, Vec otherwise) {
    const __mmask16 outranks = _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), a, b, _CMP_NLE_UQ);
    return _mm512_mask_blend_ps(outranks, otherwise, then);
}
INLINE Vec permute_lanes(Vec x, IntVec lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, x);
}
INLINE void interleave(Vec a, Vec b, Vec *low, Vec *high) {
    const IntVec lanes = (lane_numbers() >> 1) + (lane_numbers() & 1) * 16;
    *low = _mm512_permutex2var_ps(a, (__m512i)lanes, b);
    *high = _mm512_permutex2var_ps(a, (__m512i)(lanes + 8), b);
}
INLINE IntVec load_shorts(const uint16_t *from, size_t count) {
    return (IntVec)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first_lanes(min_size(count, LANES)), from));
}
INLINE void store_shorts(uint16_t *to, IntVec value, size_t count) {
    _mm256_mask_storeu_epi16(to, first_lanes(min_size(count, LANES)), _mm512_cvtepi32_epi16((__m512i)value));
}

#else

// As if_above, where a NaN is above every number.
INLINE Vec if_outranks(Vec a, Vec b, Vec then, Vec otherwise) {
    return choose(~(a <= b) & (b <= INFINITY), then, otherwise);
}

// The first `count` lanes, or all if there are fewer, from and to 16-bit numbers.
INLINE IntVec load_shorts(const uint16_t *from, size_t count) {
    ShortVec shorts = {0};
    if (count >= LANES) {
        memcpy(&shorts, from, sizeof shorts);
    } else {
        UNROLL for (size_t i = 0; i < LANES - 1; i++) shorts[i] = i < count ? from[i] : 0;
    }
    return __builtin_convertvector(shorts, IntVec);
}
INLINE void store_shorts(uint16_t *to, IntVec value, size_t count) {
    const ShortVec shorts = __builtin_convertvector(value, ShortVec);
    if (count >= LANES) {
        memcpy(to, &shorts, sizeof shorts);
    } else {
        UNROLL for (size_t i = 0; i < LANES - 1; i++) if (i < count) to[i] = shorts[i];
    }
}

#if defined(__AVX2__)

INLINE Vec load_few(const float *from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
}
// In pieces, because AVX2's masked store is microcoded on AMD.
INLINE void store_few(float *to, Vec value, size_t count) {
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(to, (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, rest);
}
INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
INLINE Vec square_root(Vec x) {
    return _mm256_sqrt_ps(x);
}
INLINE Vec if_above(Vec a, Vec b, Vec then, Vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_GT_OQ));
}
INLINE Vec permute_lanes(Vec x, IntVec lanes) {
    return _mm256_permutevar8x32_ps(x, (__m256i)lanes);
}
INLINE void interleave(Vec a, Vec b, Vec *low, Vec *high) {
    const Vec first = _mm256_unpacklo_ps(a, b), second = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(first, second, 0x20);
    *high = _mm256_permute2f128_ps(first, second, 0x31);
}

#else

// The first `count` lanes, with count below LANES. The others load as 0.
INLINE Vec load_few(const float *from, size_t count) {
    return (Vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
INLINE void store_few(float *to, Vec value, size_t count) {
    UNROLL for (size_t i = 0; i < LANES - 1; i++) if (i < count) to[i] = value[i];
}
// a·b + c, rounded the same way wherever it is used.
INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#elif defined(__FP_FAST_FMAF)
    return (Vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]), fmaf(a[3], b[3], c[3])};
#else
    return a * b + c;
#endif
}
INLINE Vec square_root(Vec x) {
    return (Vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}
// a > b ? then : otherwise
INLINE Vec if_above(Vec a, Vec b, Vec then, Vec otherwise) {
    return choose(a > b, then, otherwise);
}
INLINE Vec permute_lanes(Vec x, IntVec lanes) {
    return (Vec){x[lanes[0]], x[lanes[1]], x[lanes[2]], x[lanes[3]]};
}
INLINE void interleave(Vec a, Vec b, Vec *low, Vec *high) {
    *low = (Vec){a[0], b[0], a[1], b[1]};
    *high = (Vec){a[2], b[2], a[3], b[3]};
}

#endif
#endif

// Writes an aligned vector past the caches, which saves reading the line first. end_streaming must follow.
INLINE void stream(float *to, Vec value) {
#if defined(__AVX512F__)
    _mm512_stream_ps(to, value);
#elif defined(__AVX2__)
    _mm256_stream_ps(to, value);
#else
    store(to, value);
#endif
}

INLINE void end_streaming(void) {
#if defined(__AVX2__)
    _mm_sfence();
#endif
}

// These two let a NaN in x through.
INLINE Vec at_least(Vec x, Vec low) {
#if defined(__AVX512F__)
    return _mm512_max_ps(low, x);
#elif defined(__AVX2__)
    return _mm256_max_ps(low, x);
#else
    return if_above(low, x, low, x);
#endif
}

INLINE Vec at_most(Vec x, Vec high) {
#if defined(__AVX512F__)
    return _mm512_min_ps(high, x);
#elif defined(__AVX2__)
    return _mm256_min_ps(high, x);
#else
    return if_above(x, high, high, x);
#endif
}

// Bit i is set if lane i is above 0.
INLINE uint32_t sign_bits(Vec x) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(x, splat(0), _CMP_GT_OQ);
#elif defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(x, splat(0), _CMP_GT_OQ));
#else
    const IntVec bits = (x > 0) & (IntVec){1, 2, 4, 8};
    return (uint32_t)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

// Lane i is from `then` if bit i is set.
INLINE Vec if_bit(uint32_t bits, Vec then, Vec otherwise) {
#if defined(__AVX512F__)
    return _mm512_mask_blend_ps((__mmask16)bits, otherwise, then);
#else
    return choose(((1 << lane_numbers()) & (int32_t)bits) != 0, then, otherwise);
#endif
}

// A whole vector, or the `left` floats that remain of an array.
INLINE Vec load_up_to(const float *from, size_t left) {
    return __builtin_expect(left >= LANES, 1) ? load(from) : load_few(from, left);
}

INLINE void store_up_to(float *to, Vec value, size_t left) {
    if (__builtin_expect(left >= LANES, 1))
        store(to, value);
    else
        store_few(to, value, left);
}

// As load_up_to from values[first], or `absent` in every lane if there are no values.
INLINE Vec load_or(const float *values, size_t first, size_t left, float absent) {
    return values ? load_up_to(values + first, left) : splat(absent);
}

// The others become 0.
INLINE Vec first_lanes_of(Vec x, size_t count) {
    return __builtin_expect(count >= LANES, 1) ? x : choose(lane_numbers() < (int32_t)count, x, splat(0));
}

INLINE float sum_of_lanes(Vec x) {
    UNROLL for (size_t distance = LANES / 2; distance > 0; distance /= 2) x +=
        permute_lanes(x, lane_numbers() ^ (int32_t)distance);
    return x[0];
}

// x > 0 ? x : slope · x, which lets a NaN through.
INLINE Vec leaky_relu(Vec x, Vec slope) {
    return if_above(x, splat(0), x, x * slope);
}

// The gradient through a leaky ReLU whose input or output was x.
INLINE Vec leaky_relu_gradient(Vec x, Vec dy, Vec slope) {
    return if_above(x, splat(0), dy, dy * slope);
}

INLINE void copy_floats(float *to, const float *from, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        store_up_to(to + i, load_up_to(from + i, count - i), count - i);
}

INLINE void zero_floats(float *to, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        store_up_to(to + i, splat(0), count - i);
}
