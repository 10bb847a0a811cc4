// The order of a step: micro-batch by micro-batch, forward through the layers and back.
#include "base/clock.h"
#include "net/step.h"

#include <string.h>

// While profiling, gives the time since the last lap to a layer.
static void lap(Step *step, size_t layer, bool backward) {
    if (!step->seconds)
        return;
    Error later; // the device keeps its failure for the caller's own synchronize
    step->device->runtime.synchronize(step->device, &later);
    const double now = clock_seconds();
    *(backward ? &step->seconds[layer].backward : &step->seconds[layer].forward) += now - step->clock;
    step->clock = now;
}

// A batch for prediction has no targets.
static bool runs_heads(const Step *step) {
    return step->program->layout.target_count || !step->net->target_count;
}

// The layer after which a head has all that it reads.
static size_t head_is_ready_after(const Layer *head) {
    return head->head.target_layer == NET_NONE ? head->inputs[0] : max_size(head->inputs[0], head->head.target_layer);
}

static void copy_output(Step *step, const Output *output) {
    const size_t record_bytes = shape_size(step->net->layers[output->layer].shape) * step->device->element_bytes;
    const void *values = step_address(step, step_value(step, output->layer));
    if (step_next_call(step))
        step->device->runtime.copy(step->device, output->values + step->first * record_bytes, values,
                                   step->records * record_bytes);
}

// Observers run as early as they can, wherever the file has them, so that they keep no tensor alive.
static void observe(Step *step, size_t after) {
    const Net *net = step->net;
    const Plan *plan = step->program->plan;
    step->observing = true;
    for (size_t i = 0; runs_heads(step) && i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (head->kind != LAYER_LOSS && head_is_ready_after(head) == after) {
            head->type->forward(step, head, &step->program->fusions[net->heads[i]]);
            lap(step, net->heads[i], false);
        }
    }
    if (!step->training && runs_heads(step) && plan->confusion_classes && after == net->classifier)
        count_confusion(step);
    for (size_t i = 0; !step->training && i < plan->schedule->output_count; i++)
        if (plan->schedule->outputs[i].layer == after)
            copy_output(step, &plan->schedule->outputs[i]);
    step->observing = false;
}

// The chain that ends with this layer, or NULL.
static const Fusion *chain_ending(const Step *step, size_t layer) {
    const Fusion *chain = step_chain(step, layer);
    return chain->tail == layer ? chain : NULL;
}

static void walk_forward(Step *step) {
    for (size_t i = 0; i < step->net->layer_count; i++) {
        const Layer *layer = &step->net->layers[i];
        const Fusion *chain = chain_ending(step, i);
        if (chain && (!layer_is_head(layer) || (layer->kind == LAYER_LOSS && runs_heads(step)))) {
            step_deferred(step, i);
            lap(step, chain->anchor, false);
        }
        if (step->observers)
            observe(step, i);
    }
}

static void walk_backward(Step *step) {
    for (size_t i = 0; i < step->net->layer_count; i++)
        if (step->program->recomputed[i]) {
            LayerState *state = step_state(step, i);
            state->dropped = state->value;
            state->value = NO_BUFFER;
        }
    for (size_t i = step->net->layer_count; i-- > 0;) {
        const Fusion *chain = chain_ending(step, i);
        if (!chain || !step_needs_gradient(step, i))
            continue;
        const Layer *anchor = &step->net->layers[chain->anchor];
        anchor->type->backward(step, anchor, chain, step_state(step, i)->gradient);
        lap(step, chain->anchor, true);
    }
}

static void walk_micro_batch(Step *step) {
    memset(step->program->states, 0, step->net->layer_count * sizeof(LayerState));
    step->next_buffer = NO_BUFFER;
    walk_forward(step);
    if (step->training && !step->measuring)
        walk_backward(step);
}

static Step step_of(const Plan *plan, Phase phase, const void *batch) {
    return (Step){.net = plan->net,
                  .device = plan->device,
                  .program = &plan->schedule->programs[phase],
                  .training = phase == PHASE_TRAIN,
                  .tracing = !batch,
                  .observers = true,
                  .batch = batch,
                  .weights = BLOCK_WEIGHTS,
                  .tallies = batch ? plan->schedule->tallies + (size_t)phase * MAX_HEADS : NULL};
}

static void walk_batch(Plan *plan, Step *step) {
    plan_use_weights(plan, step->weights);
    const Program *program = step->program;
    for (size_t i = 0; i < program->micro_batches; i++) {
        step->records = program->sizes[i >= program->layout.capacity % program->micro_batches];
        step->accumulate = i > 0;
        walk_micro_batch(step);
        step->first += step->records;
    }
}

bool program_trace(Program *program, bool observers, Error *error) {
    Step step = step_of(program->plan, program->phase, NULL);
    step.observers = observers;
    step.records = program->sizes[0];
    arena_clear(&program->arena);
    walk_micro_batch(&step);
    return arena_measure(&program->arena, error);
}

void plan_train(Plan *plan, const void *batch) {
    Step step = step_of(plan, PHASE_TRAIN, batch);
    walk_batch(plan, &step);
}

void plan_infer(Plan *plan, const void *batch, Block weights) {
    Step step = step_of(plan, PHASE_TEST, batch);
    step.weights = weights;
    walk_batch(plan, &step);
}

void plan_measure_statistics(Plan *plan, const void *batch, size_t number) {
    const Net *net = plan->net;
    if (number == 0 && net->block_floats > net->trainable_floats) // frozen tensors are their own average
        plan->device->runtime.copy(plan->device, plan->blocks[BLOCK_AVERAGE] + net->trainable_floats,
                                   plan->blocks[BLOCK_WEIGHTS] + net->trainable_floats,
                                   (net->block_floats - net->trainable_floats) * sizeof(float));
    if (number == 0)
        plan->schedule->narrowed = BLOCK_COUNT;
    Step step = step_of(plan, PHASE_TRAIN, batch);
    step.weights = BLOCK_AVERAGE;
    step.tallies = plan->schedule->tallies + (size_t)TALLIES_UNREAD * MAX_HEADS;
    step.measuring = true;
    step.measured_before = number * step.program->layout.capacity;
    walk_batch(plan, &step);
}

void plan_profile(Plan *plan, Phase phase, const void *batch, LayerSeconds *seconds) {
    Step step = step_of(plan, phase, batch);
    Error later;
    plan->device->runtime.synchronize(plan->device, &later);
    step.seconds = seconds;
    step.clock = clock_seconds();
    walk_batch(plan, &step);
}
