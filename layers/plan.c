// From a request to a plan: what is always there, then each phase's arena, then one allocation for all of it.
#include "base/file.h"
#include "base/log.h"
#include "layers/fit.h"
#include "layers/sites.h"
#include "layers/targets.h"

#include <stdlib.h>

enum {
    STAGING_FLOATS = 1 << 18,
    // Tests in a training run are cut into micro-batches rather than enlarge the arena, unless it stays below this.
    SMALL_ARENA_BYTES = 32 << 20,
};

// Hands out the parts of the one allocation. Without a base it only counts.
typedef struct {
    char *base;
    size_t used;
} Carver;

static void *carve(Carver *carver, size_t bytes, size_t *account) {
    void *part = carver->base && bytes ? carver->base + carver->used : NULL;
    carver->used += round_up(bytes, DEVICE_ALIGNMENT);
    *account += round_up(bytes, DEVICE_ALIGNMENT);
    return part;
}

// Room for a copy of what the host has, if anything.
static const void *carve_copy(Plan *plan, Carver *carver, const void *host, size_t bytes) {
    void *copy = carve(carver, host ? bytes : 0, &plan->memory.other);
    if (copy)
        plan->device->runtime.upload(plan->device, copy, host, bytes);
    return copy;
}

static void carve_blocks(Plan *plan, const PlanRequest *request, Carver *carver) {
    PlanMemory *memory = &plan->memory;
    const size_t whole = plan->net->block_floats * sizeof(float),
                 trainable = plan->net->trainable_floats * sizeof(float);
    plan->blocks[BLOCK_WEIGHTS] = carve(carver, whole, &memory->weights);
    plan->blocks[BLOCK_GRADIENTS] = carve(carver, request->train ? trainable : 0, &memory->gradients);
    plan->blocks[BLOCK_STATE_A] = carve(carver, request->optimizer_blocks > 0 ? trainable : 0, &memory->optimizer);
    plan->blocks[BLOCK_STATE_B] = carve(carver, request->optimizer_blocks > 1 ? trainable : 0, &memory->optimizer);
    plan->blocks[BLOCK_AVERAGE] = carve(carver, request->average ? whole : 0, &memory->average);
}

// Everything but the arena, which follows it. None of it depends on the metrics.
static void carve_all(Plan *plan, const PlanRequest *request, Carver *carver) {
    const Net *net = plan->net;
    Schedule *schedule = plan->schedule;
    size_t *other = &plan->memory.other;
    plan->memory = (PlanMemory){0};
    carve_blocks(plan, request, carver);
    plan->reserved = carve(carver, request->reserved_bytes, other);
    plan->segments = carve_copy(plan, carver, net->segments, net->segment_count * sizeof(Segment));
    schedule->tallies = carve(carver, (size_t)TALLY_SETS * MAX_HEADS * sizeof(Tally), other);
    schedule->confusion = carve(carver, plan->confusion_classes * plan->confusion_classes * sizeof(uint32_t), other);
    for (size_t i = 0; i < schedule->output_count; i++) {
        const size_t values = request->test->capacity * shape_size(net->layers[schedule->outputs[i].layer].shape);
        schedule->outputs[i].values = carve(carver, values * plan->device->element_bytes, other);
    }
    for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
        const BatchLayout *host = phase == PHASE_TRAIN ? request->train : request->test;
        BatchLayout *own = &schedule->programs[phase].layout;
        if (!host)
            continue;
        own->mean = carve_copy(plan, carver, host->mean, host->data.shape.c * sizeof(float));
        own->scale = carve_copy(plan, carver, host->scale, host->data.shape.c * sizeof(float));
        own->mean_image = carve_copy(plan, carver, host->mean_image, shape_size(host->data.stored) * sizeof(float));
    }
    plan->memory.total = carver->used;
}

static bool check_request(const Net *net, const PlanRequest *request, Error *error) {
    const char *file = net->layers[1].section->file;
    if (request->train && !net->loss_count)
        return fail_input(
            error, "%s: the net has no loss to train on; end it with a layer such as `type = softmax_loss`", file);
    if (request->train && !net->trainable_floats)
        return fail_input(
            error, "%s: no weights that lead to a loss can learn; add a `conv` or `dense` layer, or raise an `lr_mult`",
            file);
    if (request->train && !net_check_layout(net, request->train, error))
        return false;
    return !request->test ||
           (request->test->target_count ? net_check_layout : check_data_shape)(net, request->test, error);
}

static bool start_program(Plan *plan, Phase phase, const BatchLayout *layout) {
    if (!layout)
        return true;
    const size_t layers = plan->net->layer_count;
    Program *program = &plan->schedule->programs[phase];
    *program = (Program){.plan = plan,
                         .phase = phase,
                         .layout = *layout,
                         .fusions = fusions_find(plan->net, phase == PHASE_TRAIN),
                         .recomputed = calloc(layers, sizeof(bool)),
                         .states = calloc(layers, sizeof(LayerState))};
    program->sites = calloc(program_site_count(program), sizeof(Site));
    // The caller's names may not last.
    for (size_t i = 0; i < layout->target_count; i++) {
        const char **name = &program->layout.targets[i].name;
        *name = target_lasting_name(*name);
    }
    return program->fusions && program->recomputed && program->states && program->sites;
}

static bool start_schedule(Plan *plan, const PlanRequest *request, Error *error) {
    const Net *net = plan->net;
    Schedule *schedule = plan->schedule;
    schedule->seed = request->seed;
    schedule->output_count = request->test ? request->output_count : 0;
    schedule->outputs = calloc(schedule->output_count + 1, sizeof(Output));
    if (!schedule->outputs || !start_program(plan, PHASE_TRAIN, request->train) ||
        !start_program(plan, PHASE_TEST, request->test))
        return fail_memory(error);
    schedule->staging_floats = STAGING_FLOATS;
    for (size_t i = 0; i < schedule->output_count; i++) {
        schedule->outputs[i].layer = request->outputs[i];
        schedule->staging_floats =
            max_size(schedule->staging_floats, shape_size(net->layers[request->outputs[i]].shape));
    }
    for (size_t i = 0; i < net->tensor_count; i++)
        schedule->staging_floats =
            max_size(schedule->staging_floats, 2 * net->tensors[i].count / net->tensors[i].dims[0]);
    const size_t classes = net->classifier == NET_NONE ? 0 : shape_size(net->layers[net->classifier].shape);
    if (request->confusion && request->test && classes <= PLAN_MAX_CONFUSION_CLASSES)
        plan->confusion_classes = classes;
    schedule->staging = malloc(schedule->staging_floats * sizeof(float));
    return schedule->staging || fail_memory(error);
}

// Rounded up to what a user can type back as the limit.
static size_t mebibytes_up(size_t bytes) {
    return divide_up(bytes, (size_t)1 << 20);
}

static BytesText cap_text(const PlanRequest *request) {
    return bytes_format(request->cap_bytes ? request->cap_bytes : request->byte_limit + request->outside_bytes);
}

static bool refuse(const Plan *plan, const PlanRequest *request, const char *remedy, Error *error) {
    size_t arena = 0;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        arena = max_size(arena, plan->schedule->programs[phase].arena.bytes);
    const PlanMemory *memory = &plan->memory;
    const size_t blocks = memory->total - memory->other, rest = memory->other + request->outside_bytes;
    return fail_machine(
        error,
        "%s: the net needs %zu MiB (%s for weights and their state, %s for activations, %s for batches and "
        "the rest) but may take only %s; %s, or %s",
        plan->net->layers[1].section->file, mebibytes_up(blocks + arena + rest), bytes_format(blocks).text,
        bytes_format(arena).text, bytes_format(rest).text, cap_text(request).text,
        request->cap_remedy ? request->cap_remedy : "raise --memory-limit or --gpu-memory-fraction", remedy);
}

// Where only the bound on the split stands in the way, the config can settle it.
static bool refuse_finer_split(const Plan *plan, const PlanRequest *request, size_t count, Error *error) {
    char remedy[320];
    snprintf(remedy, sizeof remedy,
             "use a smaller net. ctrain splits the batch no further, since %s; `micro_batches = %zu` in [train] does, "
             "and leaves batch norm %zu of %zu records",
             request->split.reason, count, request->train->capacity / count, request->train->capacity);
    refuse(plan, request, remedy, error);
    error->status = STATUS_INPUT;
    return false;
}

typedef bool FitStage(Program *, Fit *, Error *);

static bool run_stage(Plan *plan, const PlanRequest *request, Fit fits[PHASE_COUNT], FitStage *stage,
                      const char *remedy, Error *error) {
    bool all_fit = !request->byte_limit || plan->memory.total <= request->byte_limit;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
        Program *program = &plan->schedule->programs[phase];
        if (!program->plan)
            continue;
        if (!stage(program, &fits[phase], error))
            return false;
        all_fit &= fits[phase].fits;
        if (phase == PHASE_TRAIN)
            fits[PHASE_TEST].comfort = max_size(program->arena.bytes, SMALL_ARENA_BYTES);
    }
    if (fits[PHASE_TRAIN].finer)
        return refuse_finer_split(plan, request, fits[PHASE_TRAIN].finer, error);
    return all_fit || refuse(plan, request, remedy, error);
}

static void report(const Plan *plan, const PlanRequest *request, const Fit fits[PHASE_COUNT]) {
    const Phase phase = request->train ? PHASE_TRAIN : PHASE_TEST;
    const Program *program = &plan->schedule->programs[phase];
    const Fit *fit = &fits[phase];
    const BytesText limit = cap_text(request);
    sites_warn_unknown(program);
    if (request->choices && !fit->pinned)
        log_warning("the checkpoint's algorithms are for another %s, so they were chosen anew; rounding will differ",
                    fit->choices.text ? "batch size, memory limit or `algorithm`" : "device, library or thread count");
    if (fit->losses)
        log_info("To stay within %s, %zu convolution %s algorithms with large workspaces", limit.text, fit->losses,
                 fit->losses == 1 ? "pass gives up" : "passes give up");
    if (fit->squeezed)
        log_warning("to stay within %s, each batch of %zu runs as %zu micro-batches of up to %zu", limit.text,
                    program->layout.capacity, program->micro_batches, program->sizes[0]);
    else if (program->micro_batches > 1)
        log_info("Each batch of %zu runs as %zu micro-batches of up to %zu", program->layout.capacity,
                 program->micro_batches, program->sizes[0]);
    if (request->train && program->micro_batches > 1 && plan->net->has_batch_statistics)
        log_warning(
            "batch norm sees one micro-batch at a time (%zu of %zu records), so results differ from a single pass",
            program->sizes[0], program->layout.capacity);
}

static bool decide(Plan *plan, const PlanRequest *request, Error *error) {
    Schedule *schedule = plan->schedule;
    const size_t limit = request->byte_limit ? request->byte_limit : SIZE_MAX / 4;
    const size_t room = limit > plan->memory.total ? limit - plan->memory.total : 0;
    const Fit usual = {.room = room,
                       .comfort = room,
                       .deterministic = request->deterministic,
                       .choices = choices_open(request->choices, plan->device)};
    Fit fits[PHASE_COUNT] = {usual, usual};
    fits[PHASE_TRAIN].micro_batches = request->micro_batches;
    fits[PHASE_TRAIN].split = request->split;
    const char *remedy = request->micro_batches ? "let ctrain choose `micro_batches`" : "use a smaller net or batch";
    if (!run_stage(plan, request, fits, fit_micro_batches, remedy, error))
        return false;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        if (schedule->programs[phase].plan)
            sites_ask_tuner(&schedule->programs[phase]);
    Device *device = plan->device;
    const size_t overhead = device->runtime.overhead_bytes(device);
    if (!request->deterministic && !problems_tune(&schedule->problems, device, !request->estimate, error))
        return false;
    // A card's libraries load kernels while the tuner runs. What they took comes off the limit.
    const size_t growth = max_size(device->runtime.overhead_bytes(device), overhead) - overhead;
    if (growth && request->byte_limit && !device->is_host) {
        PlanRequest smaller = *request;
        smaller.byte_limit -= min_size(growth, request->byte_limit - 1);
        smaller.outside_bytes += growth;
        return decide(plan, &smaller, error);
    }
    if (!run_stage(plan, request, fits, fit_algorithms, remedy, error) ||
        !run_stage(plan, request, fits, fit_observers,
                   "raise `micro_batches`, or remove metrics on inner layers, which need copies of their own", error))
        return false;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
        plan->micro_batches[phase] = schedule->programs[phase].micro_batches;
        plan->memory.arena = max_size(plan->memory.arena, schedule->programs[phase].arena.bytes);
    }
    plan->memory.total += plan->memory.arena;
    report(plan, request, fits);
    return true;
}

static bool allocate(Plan *plan, const PlanRequest *request, Error *error) {
    Device *device = plan->device;
    Schedule *schedule = plan->schedule;
    const PlanMemory memory = plan->memory;
    schedule->memory = device->runtime.allocate(device, memory.total, error);
    if (!schedule->memory)
        return false;
    device->runtime.zero(device, schedule->memory, memory.total - memory.arena);
    carve_all(plan, request, &(Carver){schedule->memory, 0});
    schedule->arena = schedule->memory + (memory.total - memory.arena);
    plan->memory = memory;
    return device->runtime.synchronize(device, error);
}

Plan *plan_create(const Net *net, Device *device, const PlanRequest *request, Error *error) {
    Plan *plan = calloc(1, sizeof *plan);
    if (plan)
        *plan = (Plan){.net = net, .device = device, .schedule = calloc(1, sizeof(Schedule))};
    bool planned = (plan && plan->schedule) || fail_memory(error);
    planned = planned && check_request(net, request, error) && start_schedule(plan, request, error);
    if (planned)
        carve_all(plan, request, &(Carver){0});
    if (planned && decide(plan, request, error) && (request->estimate || allocate(plan, request, error)))
        return plan;
    plan_free(plan);
    return NULL;
}

void plan_free(Plan *plan) {
    Schedule *schedule = plan ? plan->schedule : NULL;
    if (schedule) {
        if (schedule->memory)
            plan->device->runtime.release(plan->device, schedule->memory);
        for (Program *program = schedule->programs; program < schedule->programs + PHASE_COUNT; program++) {
            free(program->fusions);
            free(program->recomputed);
            free(program->sites);
            free(program->states);
            arena_free(&program->arena);
        }
        problems_free(&schedule->problems);
        free(schedule->outputs);
        free(schedule->staging);
    }
    free(schedule);
    free(plan);
}

size_t plan_fused_into(const Plan *plan, Phase phase, size_t layer) {
    return plan->schedule->programs[phase].fusions[layer].anchor;
}

const char *plan_algorithm(const Plan *plan, Phase phase, size_t layer, ConvPass pass) {
    const Program *program = &plan->schedule->programs[phase];
    const Site *site = program->plan ? program_sites(program, layer, pass) : NULL;
    return site && site->problem ? site->chosen->name : NULL;
}
