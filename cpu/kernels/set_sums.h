// Passes that take two sums for each channel over sets of consecutive pixels: each record, or the whole batch.
// The shape alone decides how a set is cut into parts, so the bits do not depend on the number of threads.
#pragma once

#include "cpu/kernels/tasks.h"

enum { SET_NOTES = 4 };

// What a pass is handed of one set. Rows of floats can be read and written in whole vectors.
typedef struct {
    size_t index;
    double *totals;          // [2][channels]
    float *notes[SET_NOTES]; // rows for the pass's own use
} PixelSet;

// All but `add` may be NULL. Pixels are counted through the batch.
typedef struct {
    size_t sets, pixels, channels; // pixels in each set
    void *scratch;
    const void *context;
    void (*start)(const void *context, const PixelSet *);
    // Adds a few pixels to two rows of zeros, or else to the set's `totals`, which are here those of one part.
    void (*add)(const void *context, const PixelSet *, Range pixels, float *first, float *second);
    void (*finish)(const void *context, const PixelSet *);
    // A second pass, which finds the set in the cache if there are enough sets to give each thread its own.
    void (*apply)(const void *context, const PixelSet *, Range pixels);
} SetPass;

size_t set_pass_bytes(const Cpu *cpu, size_t sets, size_t pixels, size_t channels) PER_LEVEL(set_pass_bytes);
void set_pass_run(const Cpu *cpu, const SetPass *pass) PER_LEVEL(set_pass_run);
// After the pass: row 0 or 1 of all sets' totals goes to sums[channels] or, if `as_one`, its total to sums[0].
// `sums` may be NULL. It spoils that row of the first set.
void set_pass_store(const SetPass *pass, size_t row, float *sums, bool as_one, bool accumulate)
    PER_LEVEL(set_pass_store);
