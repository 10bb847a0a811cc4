// One random case on one device. A case is a function that draws a shape, makes its buffers and calls an operation.
// It runs on the reference and then on the device with the same draws, and the buffers are compared in order.
#pragma once

#include "device/device.h"

#include <setjmp.h>

enum { TRIAL_MAX_BUFFERS = 20, TRIAL_MAX_BLOCKS = 72 };

typedef enum { TYPE_TENSOR, TYPE_FLOAT, TYPE_UINT16, TYPE_TALLY, TYPE_BYTE } BufferType;

typedef enum {
    ROLE_INPUT,   // must come back unchanged
    ROLE_OUTPUT,  // must agree with the reference
    ROLE_SCRATCH, // may hold anything afterwards
} BufferRole;

// In each of `rows` equal parts, the largest error is at most tolerance · max(largest expected value, floor).
// The floor is the size of a typical value, since the few values of a tiny case may all cancel.
typedef struct {
    double tolerance, floor;
    size_t rows;
} Bound;

typedef struct {
    const char *name;
    BufferType type;
    BufferRole role;
    Bound bound;
    size_t bytes;
    uint8_t *block;          // on the device: a guard band, the data, a guard band
    uint8_t *before, *after; // the block's content, on the host
} TrialBuffer;

typedef struct {
    // Given to the case.
    Device *device;
    uint64_t key;
    size_t index;     // of the case, to go through families of shapes in turn
    bool large;       // asks for a shape that spans several cache blocks and threads
    bool coarse;      // the device under test stores tensors as bf16, so inputs are rounded to that for both
    size_t algorithm; // which of those listed to run
    bool repeat;      // fills outputs and scratch with zeros in place of NaNs; no result may depend on that

    // Told by the case.
    char description[400];
    size_t algorithm_count; // 0 unless it is a convolution
    ConvAlgorithm chosen;
    size_t next_form;  // the next algorithm that differs from it by more than the last part of its name
    bool refused;      // by a library
    const char *fault; // of the device's list of algorithms, or NULL

    uint64_t draws;
    TrialBuffer buffers[TRIAL_MAX_BUFFERS];
    size_t buffer_count;
    void *blocks[TRIAL_MAX_BLOCKS]; // host memory
    size_t block_count;
    Error *error;
    jmp_buf out_of_memory; // so that cases need not check each allocation
} Trial;

typedef void Case(Trial *);

// Runs the case and fetches its buffers. trial_free follows, also after a failure.
bool trial_run(Trial *trial, Case *run, Error *error);
void trial_free(Trial *trial);

typedef struct {
    double error;    // the largest among the outputs, as a share of what its bound allows
    char fault[240]; // empty if all is well
} Comparison;

// With `exact`, outputs must have the same bits.
Comparison trial_compare(const Trial *expected, const Trial *actual, bool exact);

// What follows is for the cases.

size_t draw(Trial *trial, size_t lowest, size_t highest);
bool one_in(Trial *trial, size_t times);
float draw_real(Trial *trial, float lowest, float highest);
// From 1 to 70, and often a multiple of a vector's width.
size_t draw_channels(Trial *trial);
// A batch and its shape, which are added to the description.
size_t draw_batch(Trial *trial, Shape *shape);
// With `in_turn`, successive cases go through all kinds.
Activation draw_activation(Trial *trial, bool in_turn);
bool draw_accumulate(Trial *trial);
void describe(Trial *trial, const char *format, ...) PRINTF_LIKE(2);

// Zeroed host memory that lasts as long as the trial.
void *host_memory(Trial *trial, size_t count, size_t size);
// Evenly spread over centre ± radius, and exact in the device's tensor type.
float *draw_values(Trial *trial, size_t count, float centre, float radius);
// Multiples of 1/16 within ±2. Their products and sums are exact in fp32, in any order.
float *draw_sixteenths(Trial *trial, size_t count);
float storable(const Trial *trial, float value);

// Each makes a buffer and returns its device address. Tensors are given as floats. An output without `values` starts
// as NaNs. Its bound is that of a few roundings on values near 1.
void *put_input(Trial *trial, const char *name, BufferType type, const void *values, size_t count);
void *put_output(Trial *trial, const char *name, BufferType type, const void *values, size_t count);
void *put_scratch(Trial *trial, size_t bytes);
#define PUT_SCRATCH(trial, size, batch, shape) \
    put_scratch(trial, (trial)->device->operations.size((trial)->device, batch, shape))
// An input of values in ±radius.
void *put_random(Trial *trial, const char *name, BufferType type, size_t count, float radius);
// An input of floats in ±radius, which may lie at an address that no vector is aligned to.
const float *put_parameters(Trial *trial, const char *name, size_t count, float radius);
// A tensor output: a new one or, if it is not NULL, the input `alias`.
void *put_result(Trial *trial, const char *name, const void *alias, size_t count);
// An output of floats that are each a sum of so many terms near 1.
float *put_totals(Trial *trial, const char *name, size_t count, size_t terms, bool accumulate);
// NULL, or an output for the input of the activation.
void *put_preactivation(Trial *trial, Activation activation, size_t count);
// The bound of the output at this address, to be changed.
Bound *bound_of(Trial *trial, const void *address);
