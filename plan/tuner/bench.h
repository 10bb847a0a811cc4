// Runs a problem's candidates on made-up tensors, and tells which of two results is wrong.
#pragma once

#include "plan/tuner/exact.h"
#include "plan/tuner/problem.h"

enum { BENCH_PIECES = 16, BENCH_PIECE_VALUES = 4096, BENCH_SAMPLE_VALUES = BENCH_PIECES * BENCH_PIECE_VALUES };

// A result or, if that is large, pieces of it from end to end.
typedef struct {
    size_t candidate;
    float values[BENCH_SAMPLE_VALUES];
} Sample;

// The three tensors of a convolution. Each pass writes one and reads the others.
typedef enum { BENCH_Y, BENCH_X, BENCH_WEIGHTS, BENCH_TENSORS } BenchTensor;

typedef struct {
    Device *device;
    char *memory; // on the device; grows to the largest problem
    size_t bytes;
    size_t byte_limit, first_overhead; // the limit holds while the device's overhead is this
    float (*periods)[INPUT_PERIOD];    // on the host, for each tensor: its values as the device holds them

    const ConvProblem *problem;
    ConvShape shape;                               // the problem's, perhaps with fewer records
    ConvAlgorithm candidates[MAX_CONV_ALGORITHMS]; // for that shape, at the problem's indices
    char *tensors[BENCH_TENSORS], *narrow_weights, *prepared, *moments, *bias, *workspace;
} Bench;

// `byte_limit` is 0 for none.
Bench bench_on(Device *device, size_t byte_limit);
// What the limit leaves now.
size_t bench_room(const Bench *bench);

// Whether the device offers every wanted candidate for so many records. If so, bench_fill comes next.
bool bench_select(Bench *bench, const ConvProblem *problem, size_t records);
// The selected problem's candidates that have room.
uint32_t bench_fitting(const Bench *bench);
bool bench_fill(Bench *bench, uint32_t candidates, Error *error);
void bench_close(Bench *bench);

// Runs a candidate on trial; for a problem that accumulates, once more to add to that result.
bool bench_try(Bench *bench, size_t candidate, Attempt *outcome, Error *error);
// Seconds for each of `runs` runs in a row, or 0 if the candidate is refused. The result is cleared before them.
bool bench_time(Bench *bench, size_t candidate, size_t runs, double *seconds, Error *error);
// Of the last run's result.
void bench_sample(Bench *bench, size_t candidate, Sample *sample);
// Whether a few of its values are near the exact ones. This finds gross faults, also where all candidates share them.
bool bench_is_plausible(const Bench *bench, const Sample *sample);
// NULL if the two agree within their tolerances; otherwise the one further from the exact value where they differ most.
const Sample *bench_find_wrong(const Bench *bench, const Sample *a, const Sample *b);
