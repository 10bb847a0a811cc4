// All that is decided about one phase, training or inference, and the plan's private state.
#pragma once

#include "net/arena.h"
#include "plan/fusion.h"
#include "plan/plan.h"
#include "plan/tuner/tuner.h"

// Micro-batches come in at most two sizes, which differ by one record. The larger ones run first.
enum { MICRO_SIZES = 2 };

// One pass of one convolution at one size.
typedef struct {
    ConvProblem *problem; // NULL if it does not run
    uint32_t allowed;     // a bit for each candidate that the config, the flags and a resumed run's choices admit
    size_t budget;        // of workspace
    const ConvAlgorithm *chosen;
    uint32_t call;    // in the arena's time
    bool accumulates; // it may add to its result
} Site;

// What a step remembers of a layer.
typedef struct {
    Buffer value, gradient;
    bool gradient_is_shared; // another layer holds the same buffer, so it must not be added to in place
    Buffer moments;          // of its value, if the producer measured them
    Buffer kept;             // for the layer's own use in the backward pass
    Buffer signs;            // of its value, likewise
    Deferred deferred;       // what its reader gets in place of the value, if the chain is deferred
    Buffer dropped;          // the forward pass's value, where the backward pass computes it again
} LayerState;

typedef struct {
    const Plan *plan;
    Phase phase;
    BatchLayout layout; // with device addresses for the means and scales, once the plan is allocated
    size_t micro_batches, sizes[MICRO_SIZES];
    Fusion *fusions;
    bool *recomputed; // for each layer: its output is not kept for the backward pass
    Site *sites;      // [layer][pass][size]
    LayerState *states;
    Arena arena;
} Program;

// The tallies of the two phases, and a set for what nobody reads.
enum { TALLIES_UNREAD = PHASE_COUNT, TALLY_SETS };

typedef struct {
    size_t layer;
    char *values; // on the device, for a whole test batch
} Output;

struct Schedule {
    Program programs[PHASE_COUNT]; // `plan` is NULL in one that was not asked for
    ConvProblems problems;
    uint64_t seed;
    Output *outputs;
    size_t output_count;
    float *staging; // on the host: room to reorder part of a tensor, or one record of an output
    size_t staging_floats;
    // On the device:
    char *memory, *arena;
    Tally *tallies; // [TALLY_SETS][MAX_HEADS]
    uint32_t *confusion;
    bool lacks_room; // planning failed, and might not without the narrow weights
    Block narrowed;  // the block that they are a copy of; BLOCK_COUNT for none
};

static inline size_t program_site_count(const Program *program) {
    return program->plan->net->layer_count * PASS_COUNT * MICRO_SIZES;
}

static inline size_t program_size_count(const Program *program) {
    return program->sizes[0] == program->sizes[1] ? 1 : MICRO_SIZES;
}

// The first of the pass's MICRO_SIZES sites.
static inline Site *program_sites(const Program *program, size_t layer, ConvPass pass) {
    return &program->sites[(layer * PASS_COUNT + pass) * MICRO_SIZES];
}

static inline const Layer *site_layer(const Program *program, const Site *site) {
    return &program->plan->net->layers[(size_t)(site - program->sites) / ((size_t)PASS_COUNT * MICRO_SIZES)];
}

// Of the buffer that a pass's sites share.
static inline size_t sites_workspace(const Site sites[MICRO_SIZES]) {
    size_t bytes = 0;
    for (size_t size = 0; size < MICRO_SIZES; size++)
        bytes = max_size(bytes, sites[size].chosen ? sites[size].chosen->workspace_bytes : 0);
    return round_up(bytes, DEVICE_ALIGNMENT);
}

// Walks through a micro-batch without the device, and measures the arena. Observers are metrics and outputs.
bool program_trace(Program *program, bool observers, Error *error);
