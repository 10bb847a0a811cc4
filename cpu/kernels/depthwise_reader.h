// The source of a depthwise convolution, as its kernels read it.
//
// A tile is a few neighbouring places of a line. It reads its pixels through a table of pointers, so padding is a
// pointer to zeros, and a plain source is read in place.
#pragma once

#include "cpu/kernels/algorithm.h"

enum { TILE_PLACES = 8 };

// X(taps, stride) along x. Such a kernel loads each pixel once for all the taps that meet it. The first serves any
// window, by making a run of pointers for each tap.
#define BACKWARD_KERNELS(X) X(1, 1) X(2, 1) X(3, 1) X(5, 1) X(7, 1)
#define KERNELS(X) BACKWARD_KERNELS(X) X(3, 2) X(5, 2)

typedef struct {
    size_t taps, stride;
} Kernel;

static inline size_t kernel_width(Kernel kernel) {
    return (TILE_PLACES - 1) * kernel.stride + kernel.taps;
}

// A tensor as the tiles see it. With a norm or an expansion, each row is worked out once, into a ring of as many as a
// window spans.
typedef struct {
    const float *values;
    Shape shape;
    InputNorm norm;
    const float *y, *means; // unless NULL, `values` is the g of a norm with those coefficients, as in FusedGradients
    Expansion expansion;    // its weights are packed as a Product's B
} Source;

// A thread's view of the source, in its scratch.
typedef struct {
    Source source;
    const float *zeros;
    float *ring;
    size_t ring_rows, pixel; // floats between the pixels of a row
    size_t *held;            // the row of the batch in each of the ring's

    const Sweep *sweep;     // of the line in hand
    size_t kernel;          // the fastest that suits the sweep
    const float **rows;     // the source's row for each tap along y, or NULL in the padding
    const float **pointers; // [count][the kernel's width]
    size_t *taps;           // [count]: where each run's first tap lies among a vector's weights by lane
    size_t count;
    size_t place, shift; // the pointers were made for this place, and get `shift` added
    bool inside;         // none of them is to the zeros
} Reader;

// `span` is the most rows that a window reaches over. A plain source needs no ring, so it may be 0 then.
size_t reader_floats(Shape shape, Pair kernel, size_t span) PER_LEVEL(reader_floats);
Reader reader_start(Source source, Pair kernel, size_t span, float *scratch) PER_LEVEL(reader_start);
// Goes to the first place of a line. The sweep may have no taps.
void reader_seek_line(Reader *reader, const Sweep *sweep, size_t line) PER_LEVEL(reader_seek_line);
void reader_seek_place(Reader *reader, size_t place) PER_LEVEL(reader_seek_place);
