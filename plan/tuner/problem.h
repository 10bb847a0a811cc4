// One pass of one convolution shape: the algorithms that could run it, and what is known of them.
#pragma once

#include "device/device.h"

// A set of a problem's candidates: bit i is candidates[i].
_Static_assert(MAX_CONV_ALGORITHMS <= 32, "a set of candidates is 32 bits");

static inline uint32_t candidate_bit(size_t candidate) {
    return (uint32_t)1 << candidate;
}

static inline bool set_has(uint32_t set, size_t candidate) {
    return (set & candidate_bit(candidate)) != 0;
}

static inline bool set_has_several(uint32_t set) {
    return (set & (set - 1)) != 0;
}

typedef struct ConvProblem {
    ConvShape shape;
    ConvPass pass;
    ConvAlgorithm candidates[MAX_CONV_ALGORITHMS]; // in the order of the device's rule
    size_t count;

    bool narrow; // calls bring narrow weights, and the candidates' workspaces are smaller by that

    // What the plan asks.
    uint32_t wanted;  // the candidates that it could use
    size_t uses;      // passes of the net that wait for the answer
    bool moments;     // a forward pass is timed with them
    bool prepared;    // and with its weights prepared
    bool epilogue;    // and with a bias, on a device with a queue
    bool accumulates; // a gradient is tried and timed adding to its result, on such a device
    uint32_t chosen;  // the candidates that it has settled on
    const char *name; // of one of those layers

    // What is known.
    double seconds[MAX_CONV_ALGORITHMS]; // comparable only among themselves; 0 if not timed
    uint32_t wrong;                      // candidates that gave a wrong result, or were refused
    uint32_t unrecordable;               // those that would cost the step its recording
    uint32_t asked;                      // those that the tuner has dealt with
    uint32_t tried;                      // those that have run in this process, on a device with a queue
} ConvProblem;

typedef struct {
    ConvProblem **items;
    size_t count;
    bool narrow; // the plan has Plan.narrow_weights; set before any problem is found
} ConvProblems;

// Asks the device for candidates the first time that it meets the shape and pass. NULL on failure.
ConvProblem *problems_find(ConvProblems *problems, Device *device, const ConvShape *shape, ConvPass pass, Error *error);
// Tells the device that no candidate will run again.
void problems_release(const ConvProblems *problems, Device *device);
void problems_free(ConvProblems *problems);

// The fastest of a set that is not known to be wrong; among those not timed, the first by the rule. NULL if none.
const ConvAlgorithm *problem_best(const ConvProblem *problem, uint32_t set);

// "forward", "data_gradient", "weight_gradient"
extern const char *const conv_pass_names[PASS_COUNT];
