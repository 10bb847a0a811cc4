// A step's buffers, values and gradients.
#include "net/step.h"

#include "net/targets.h"

bool step_next_call(Step *step) {
    if (step->tracing)
        step->program->arena.calls++;
    return !step->tracing;
}

static Buffer new_buffer(Step *step, size_t bytes, Buffer over_a, Buffer over_b) {
    if (step->tracing)
        return arena_add(&step->program->arena, bytes, over_a, over_b, step->observing);
    return ++step->next_buffer;
}

Buffer step_bytes(Step *step, size_t bytes) {
    return new_buffer(step, bytes, NO_BUFFER, NO_BUFFER);
}

Buffer step_tensor(Step *step, Shape shape, Buffer over_a, Buffer over_b) {
    return new_buffer(step, step_count(step, shape) * step->device->element_bytes, over_a, over_b);
}

void *step_address(Step *step, Buffer buffer) {
    if (buffer == NO_BUFFER)
        return NULL;
    if (!step->tracing)
        return step->program->plan->schedule->arena + step->program->arena.buffers[buffer].offset;
    arena_touch(&step->program->arena, buffer);
    return NULL;
}

void *step_scratch(Step *step, ScratchBytes *size, Shape shape) {
    size_t bytes = 0;
    for (size_t i = 0; step->tracing && i < MICRO_SIZES; i++)
        bytes = max_size(bytes, size(step->device, step->program->sizes[i], shape));
    return step_address(step, step_bytes(step, bytes));
}

Buffer step_value(Step *step, size_t layer) {
    if (layer == NET_NONE)
        return NO_BUFFER;
    LayerState *state = step_state(step, layer);
    if (state->value == NO_BUFFER) {
        // Inside a chain, a layer runs alone to give an observer a copy, and the chain stays as it is. So does an
        // activation that is computed again from its stored input.
        const Fusion alone = fusion_alone(step->net, layer);
        const Fusion *chain = step_chain(step, layer);
        const Fusion *fusion = chain->tail == layer && !(state->dropped && chain->keeps_preactivation) ? chain : &alone;
        const Layer *anchor = &step->net->layers[fusion->anchor];
        state->value = anchor->type->forward(step, anchor, fusion);
    }
    return state->value;
}

Deferred step_deferred(Step *step, size_t layer) {
    const Fusion *chain = layer == NET_NONE ? NULL : step_chain(step, layer);
    if (!chain || !chain->deferred)
        return (Deferred){.x = step_value(step, layer)};
    LayerState *state = step_state(step, layer);
    const Layer *anchor = &step->net->layers[chain->anchor];
    if (state->deferred.x == NO_BUFFER)
        state->deferred = anchor->type->defer(step, anchor, chain);
    return state->deferred;
}

Buffer step_preactivation(Step *step, const Fusion *fusion) {
    if (!fusion->keeps_preactivation)
        return NO_BUFFER;
    const Layer *activation = &step->net->layers[fusion->tail];
    return step_state(step, activation->inputs[0])->value = step_tensor(step, activation->shape, NO_BUFFER, NO_BUFFER);
}

Buffer step_saved(Step *step, Activation activation, size_t layer) {
    return step_value(step, activation_need(activation) == NEEDS_INPUT ? step->net->layers[layer].inputs[0] : layer);
}

void step_give_gradient(Step *step, size_t layer, Buffer gradient, bool shared) {
    if (!step_needs_gradient(step, layer))
        return;
    LayerState *state = step_state(step, layer);
    state->gradient_is_shared = shared && state->gradient == NO_BUFFER;
    if (state->gradient != NO_BUFFER)
        gradient = add_tensors(step, step->net->layers[layer].shape, state->gradient, gradient);
    state->gradient = gradient;
}

static float *tensor_address(const Step *step, Block block, size_t tensor) {
    if (step->tracing || tensor == NET_NONE)
        return NULL;
    return step->program->plan->blocks[block] + step->net->tensors[tensor].offset;
}

float *step_weights(const Step *step, const Layer *layer, TensorRole role) {
    return tensor_address(step, step->weights, layer->tensors[role]);
}

const void *step_narrow_weights(const Step *step, const Layer *layer) {
    const char *narrow = step->program->plan->narrow_weights;
    const size_t offset = layer_tensor(step->net, layer, TENSOR_WEIGHT)->offset;
    return narrow && !step->tracing ? narrow + offset * step->device->element_bytes : NULL;
}

float *step_weight_gradient(const Step *step, const Layer *layer, TensorRole role) {
    const size_t tensor = layer->tensors[role];
    return tensor != NET_NONE && step->net->tensors[tensor].trainable ? tensor_address(step, BLOCK_GRADIENTS, tensor)
                                                                      : NULL;
}

const void *step_records(const Step *step, size_t offset, size_t record_bytes) {
    return step->tracing ? NULL : step->batch + offset + step->first * record_bytes;
}

Head step_head(Step *step, const Layer *layer) {
    const Buffer x = step_value(step, layer->inputs[0]);
    const Buffer other = step_value(step, layer->head.target_layer);
    const TargetFormat *format = target_format(step->net, layer, &step->program->layout);
    Target target = {.tensor = step_address(step, other)};
    if (format && format->classes)
        target.classes = step_records(step, format->offset, sizeof(ClassLabel));
    else if (format)
        target.values = step_records(step, format->offset, format->width * sizeof(float));
    return (Head){.batch = step->records,
                  .first = step->first,
                  .shape = layer->shape,
                  .x = step_address(step, x),
                  .target = target,
                  .ignores = layer->head.ignores && target.classes,
                  .ignore_label = layer->head.ignore_label,
                  .state = step_records(step, 0, 0),
                  .tally = step->tracing ? NULL : &step->tallies[layer->head.index],
                  .scratch = step_scratch(step, step->device->operations.head_scratch, layer->shape)};
}
