// From a request to a plan: what is always there, then each phase's arena, then one allocation for all of it.
#include "net/targets.h"
#include "plan/decide.h"

#include <stdlib.h>

enum { STAGING_FLOATS = 1 << 18 };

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
    const size_t narrow = plan->schedule->problems.narrow ? plan->net->block_floats * plan->device->element_bytes : 0;
    plan->narrow_weights = carve(carver, narrow, &memory->weights);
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
                         .fusions = fusions_find(plan->net, phase == PHASE_TRAIN, plan->device->is_host),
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
    schedule->narrowed = BLOCK_COUNT;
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

static bool decide_with(Plan *plan, PlanRequest *request, size_t *overhead, bool narrows, Error *error) {
    Schedule *schedule = plan->schedule;
    problems_free(&schedule->problems);
    schedule->problems.narrow = narrows;
    carve_all(plan, request, &(Carver){0});
    return plan_decide(plan, request, overhead, error);
}

// The narrow copy of the weights is the first thing to go where memory is short.
static bool decide(Plan *plan, PlanRequest request, Error *error) {
    Device *device = plan->device;
    size_t overhead = device->runtime.overhead_bytes(device);
    if (device->element_bytes < sizeof(float)) {
        if (decide_with(plan, &request, &overhead, true, error))
            return true;
        if (!plan->schedule->lacks_room)
            return false;
    }
    return decide_with(plan, &request, &overhead, false, error);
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
    if (planned && decide(plan, *request, error) && (request->estimate || allocate(plan, request, error)))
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
