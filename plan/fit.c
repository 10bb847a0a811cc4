#include "plan/fit.h"

#include "plan/algorithms.h"
#include "plan/walk.h"

#include <string.h>

// Computing the norms' outputs again costs a few percent of a step. A host does it unasked if it saves this much, as
// its memory is everyone's. A GPU does it only to stay within its memory cap.
enum { WORTHWHILE_BYTES = 64 << 20, WORTHWHILE_PERCENT = 10 };

// An arena of about the size of a host's caches shares no memory between buffers: then each part is always written by
// the same thread, and stays in that core's cache. A smaller one is too little work to share between threads.
enum { SPREAD_LEAST_BYTES = 1 << 20, SPREAD_MOST_BYTES = 16 << 20 };

static void set_micro_batches(Program *program, size_t count) {
    program->micro_batches = count;
    program->sizes[0] = divide_up(program->layout.capacity, count);
    program->sizes[1] = program->layout.capacity / count;
}

// So that no tensor passes TENSOR_MAX_ELEMENTS.
static size_t fewest_possible(const Program *program) {
    const Net *net = program->net;
    size_t largest = shape_size(program->layout.data.stored);
    for (size_t i = 0; i < net->layer_count; i++)
        largest = max_size(largest, shape_size(net->layers[i].shape));
    return divide_up(program->layout.capacity, max_size(TENSOR_MAX_ELEMENTS / largest, 1));
}

// Keeps, after all, each output that has room below the peak from its last use until it would be computed again.
// Later ones come first, because they wait least.
static void keep_what_is_free(Program *program) {
    Arena *arena = &program->arena;
    for (size_t i = program->net->layer_count; i-- > 0;) {
        const LayerState *state = &program->states[i];
        if (!program->recomputed[i] || state->value == NO_BUFFER)
            continue;
        const ArenaBuffer *before = &arena->buffers[state->dropped], *after = &arena->buffers[state->value];
        size_t highest = 0;
        for (uint32_t call = before->last + 1; call < after->first; call++)
            highest = max_size(highest, arena->live[call]);
        program->recomputed[i] = highest + before->bytes > arena->peak;
        for (uint32_t call = before->last + 1; !program->recomputed[i] && call < after->first; call++)
            arena->live[call] += before->bytes;
    }
}

// Lets each convolution write its activation's output beside the input, if there is room for that below the peak.
static void fuse_what_is_free(Program *program) {
    Arena *arena = &program->arena;
    for (size_t i = 0; i < program->net->layer_count; i++) {
        Fusion *chain = &program->fusions[i];
        if (!chain->activates_apart)
            continue;
        size_t *live = &arena->live[program_calls(program, i, PASS_FORWARD)->time];
        const size_t bytes = arena->buffers[program->states[chain->tail].dropped].bytes;
        chain->activates_apart = *live + bytes > arena->peak;
        *live += chain->activates_apart ? 0 : bytes;
    }
}

// Which outputs the backward pass computes again, from inputs that are kept in any case.
typedef enum {
    RECOMPUTE_NONE,
    RECOMPUTE_CHEAP, // those of chains that start with a cheap layer
    RECOMPUTE_ALL,   // also those of activations whose input is stored, which costs a pass that ReLU does not have
} Recompute;

// An activation that a cheap layer cannot fuse, as after a group norm, is computed again along with it.
static bool starts_cheaply(const Net *net, size_t index) {
    const Layer *layer = &net->layers[index];
    if (!layer_is(layer, TRAIT_ACTIVATION))
        return layer_is(layer, TRAIT_CHEAP);
    const Layer *input = &net->layers[layer->inputs[0]];
    return layer_is(input, TRAIT_CHEAP) && !layer_is(input, TRAIT_EPILOGUE);
}

static bool trace_recomputing(Program *program, Recompute recompute, Error *error) {
    const Net *net = program->net;
    recompute = program->phase == PHASE_TRAIN ? recompute : RECOMPUTE_NONE;
    memset(program->recomputed, 0, net->layer_count * sizeof(bool));
    for (size_t i = 0; i < net->layer_count; i++) {
        Fusion *chain = &program->fusions[i];
        const Layer *layer = &net->layers[i];
        chain->activates_apart =
            recompute == RECOMPUTE_ALL && chain->keeps_preactivation && layer_is(layer, TRAIT_CONVOLUTION);
        if (chain->anchor == i && starts_cheaply(net, i) && (i == 0 || layer->needs_gradient))
            program->recomputed[chain->tail] = recompute >= RECOMPUTE_CHEAP;
        else if (chain->anchor == i && activation_need(chain->activation) == NEEDS_INPUT)
            program->recomputed[chain->tail] = recompute == RECOMPUTE_ALL && net->layers[chain->tail].needs_gradient;
    }
    if (recompute == RECOMPUTE_NONE)
        return program_trace(program, false, error);
    if (!program_trace(program, false, error))
        return false;
    keep_what_is_free(program);
    fuse_what_is_free(program);
    return program_trace(program, false, error);
}

static bool pack(Program *program, Fit *fit, size_t room, Error *error) {
    if (!arena_pack(&program->arena, error))
        return false;
    fit->fits = program->arena.bytes <= room;
    return true;
}

// Leaves the program traced and packed with the least workspaces.
static bool try_micro_batches(Program *program, Fit *fit, size_t count, size_t room, Error *error) {
    set_micro_batches(program, count);
    if (!algorithms_list(program, fit->problems, fit->deterministic, &fit->choices, &fit->pinned, error))
        return false;
    return trace_recomputing(program, RECOMPUTE_ALL, error) && pack(program, fit, room, error);
}

// Without asking the device for algorithms, which can be slow: the fewest that might fit, were there no workspaces.
static bool lower_bound(Program *program, size_t room, size_t *count, Error *error) {
    algorithms_clear(program);
    size_t high = program->layout.capacity;
    for (size_t middle = *count; *count < high; middle = (*count + high) / 2) {
        set_micro_batches(program, middle);
        if (!trace_recomputing(program, RECOMPUTE_ALL, error))
            return false;
        if (program->arena.peak <= room)
            high = middle;
        else
            *count = middle + 1;
    }
    return true;
}

static bool search(Program *program, Fit *fit, size_t count, size_t room, Error *error) {
    if (!lower_bound(program, room, &count, error))
        return false;
    if (fit->is_trial) {
        set_micro_batches(program, count);
        if (!trace_recomputing(program, RECOMPUTE_ALL, error))
            return false;
        if (program->arena.peak > room)
            return pack(program, fit, room, error);
    }
    while (try_micro_batches(program, fit, count, room, error)) {
        if (fit->fits || program->sizes[0] == 1)
            return true;
        count = divide_up(program->layout.capacity, program->sizes[0] - 1);
    }
    return false;
}

// After a search that ended above the bound.
static bool fall_back(Program *program, Fit *fit, size_t most, Error *error) {
    const size_t finer = fit->fits ? program->micro_batches : 0;
    if (!try_micro_batches(program, fit, most, fit->room, error))
        return false;
    fit->finer = fit->fits ? 0 : finer;
    return true;
}

static bool settle_count(Program *program, Fit *fit, Error *error) {
    const size_t capacity = program->layout.capacity, fewest = fewest_possible(program);
    const size_t asked = fit->micro_batches;
    const size_t least = min_size(max_size(asked ? asked : fit->split.least, fewest), capacity);
    const size_t most = asked ? least : fit->split.most ? fit->split.most : capacity;
    if (least > most)
        return fail_input(error,
                          "%s: a tensor is too large for fewer than %zu micro-batches, but %s; set `micro_batches = "
                          "%zu` in [train] to split it all the same, or use smaller images",
                          program->net->layers[1].section->file, least, fit->split.reason, least);
    const size_t stored = choices_micro_batches(&fit->choices, program);
    fit->pinned = stored >= least && stored <= most;
    if (fit->pinned && !try_micro_batches(program, fit, stored, fit->room, error))
        return false;
    fit->pinned = fit->pinned && fit->fits;
    if (fit->pinned)
        return true;
    if (asked)
        return try_micro_batches(program, fit, least, fit->room, error);
    if (!search(program, fit, least, min_size(fit->comfort, fit->room), error))
        return false;
    fit->fits = program->arena.bytes <= fit->room;
    if (program->micro_batches > most && !fall_back(program, fit, most, error))
        return false;
    fit->squeezed = program->micro_batches > least;
    return true;
}

bool fit_micro_batches(Program *program, Fit *fit, Error *error) {
    if (!settle_count(program, fit, error))
        return false;
    algorithms_set_budgets(program, fit->room);
    return true;
}

static bool try_recomputing(Program *program, Fit *fit, Recompute recompute, Error *error) {
    return trace_recomputing(program, recompute, error) && pack(program, fit, fit->room, error);
}

// With the algorithms chosen, recomputes less where that fits and the saving is not worth its time.
static bool reconsider_keeping(Program *program, Fit *fit, Error *error) {
    if (!try_recomputing(program, fit, RECOMPUTE_CHEAP, error))
        return false;
    const Recompute fallback = fit->fits ? RECOMPUTE_CHEAP : RECOMPUTE_ALL;
    const size_t saving = program->arena.bytes;
    if (!try_recomputing(program, fit, RECOMPUTE_NONE, error))
        return false;
    const size_t keeping = program->arena.bytes;
    const bool worthwhile =
        program->device->is_host && keeping >= saving + max_size(WORTHWHILE_BYTES, keeping / 100 * WORTHWHILE_PERCENT);
    return (fit->fits && !worthwhile) || try_recomputing(program, fit, fallback, error);
}

bool fit_algorithms(Program *program, Fit *fit, Error *error) {
    // Budgets take no account of gaps between buffers, so they shrink until the packing fits.
    for (size_t slack = 0;; slack = max_size(2 * slack, program->arena.bytes - fit->room)) {
        fit->losses = algorithms_choose(program, slack, fit->deterministic);
        if (!try_recomputing(program, fit, RECOMPUTE_ALL, error))
            return false;
        if (fit->fits)
            return program->phase != PHASE_TRAIN || reconsider_keeping(program, fit, error);
        if (slack >= fit->room)
            return true;
    }
}

bool fit_observers(Program *program, Fit *fit, Error *error) {
    if (!program_trace(program, true, error) || !pack(program, fit, fit->room, error))
        return false;
    if (program->device->is_host && program->arena.bytes >= SPREAD_LEAST_BYTES)
        arena_spread(&program->arena, min_size(fit->room, SPREAD_MOST_BYTES));
    return true;
}
