// How the heads of masks go through their pixels: a chunk is read in tiles, which are transposed so that a vector holds
// one channel of several pixels.
#pragma once

#include "cpu/kernels/tasks.h"
#include "device/pixel_chunks.h"

enum { TILE_PIXELS = 32 };

// The parts of PixelHead.scratch.
typedef struct {
    PixelSums *chunks;
    DiceSums *dice_sums;    // [chunk][channel]
    DiceSlope *dice_slopes; // [record][channel]
    float *threads;         // for each a tile's scores, then two vectors for each channel
    size_t thread_floats;
} PixelScratch;

PixelScratch pixel_scratch_of(const PixelHead *head) PER_LEVEL(pixel_scratch_of);

// Numbered through the whole micro-batch.
static inline Range chunk_pixels(Shape shape, size_t chunk) {
    const size_t pixels = shape_pixels(shape), start = chunk / record_chunks(shape) * pixels;
    return range_from(start + chunk % record_chunks(shape) * CHUNK_PIXELS, CHUNK_PIXELS, start + pixels);
}

// LANES pixels of a tile. One that does not count has the label -1 and scores of 0.
typedef struct {
    size_t record, channels;
    IntVec labels;
    Vec counted;     // 1 or 0
    float *scores;   // see `channel`
    Vec *class_sums; // with PixelPass.sums_classes, two vectors for each channel to add to
} PixelLanes;

// The pixels' scores in one channel, which their gradients replace.
INLINE Vec *channel(const PixelLanes *pixels, size_t c) {
    return (Vec *)(pixels->scores + c * TILE_PIXELS);
}

// `value` for the pixels that have this label, and else 0.
INLINE Vec if_label(const PixelLanes *pixels, size_t label, Vec value) {
    return choose(pixels->labels == (int32_t)label, value, splat(0));
}

// t, as PixelHead describes it.
INLINE Vec target_in(const PixelLanes *pixels, size_t c) {
    return if_label(pixels, pixels->channels == 1 ? 1 : c, splat(1));
}

INLINE Vec largest_score(const PixelLanes *pixels) {
    Vec largest = *channel(pixels, 0);
    for (size_t c = 1; c < pixels->channels; c++)
        largest = at_least(*channel(pixels, c), largest);
    return largest;
}

typedef struct {
    Vec sum, count;
} LaneSums;

typedef struct {
    const PixelHead *head;
    LaneSums (*visit)(const void *context, const PixelLanes *);
    const void *context;
    void *dx; // unless NULL, gets what `visit` leaves in place of the scores, and 0 for records that are not valid
    bool sums_classes; // into PixelScratch.dice_sums
} PixelPass;

// Visits the pixels of the valid records, and returns the sums of what the visits return.
PixelSums visit_pixels(const Cpu *cpu, const PixelPass *pass) PER_LEVEL(visit_pixels);
