// A step's buffers, values and gradients.
#include "net/step.h"

#include "net/targets.h"

#include <assert.h>

bool step_next_call(Step *step) {
    if (step->tracing)
        step->program->arena.calls++;
    return !step->tracing;
}

static Buffer new_buffer(Step *step, size_t bytes, Buffer over_a, Buffer over_b) {
    if (step->tracing)
        return arena_add(&step->program->arena, bytes, over_a, over_b, step->observing);
    assert(step->next_buffer + 1 < step->program->arena.count && "a hook asks for other buffers than when traced");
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
        return step->arena + step->program->arena.buffers[buffer].offset;
    arena_touch(&step->program->arena, buffer);
    return NULL;
}

void *step_scratch(Step *step, ScratchBytes *size, Shape shape) {
    size_t bytes = 0;
    for (size_t i = 0; step->tracing && i < MICRO_SIZES; i++)
        bytes = max_size(bytes, size(step->device, step->program->sizes[i], shape));
    return step_address(step, step_bytes(step, bytes));
}

static Buffer run_chain(Step *step, Fusion chain) {
    const Layer *anchor = &step->net->layers[chain.anchor];
    return step_state(step, chain.tail)->value = anchor->type->forward(step, anchor, &chain);
}

Buffer step_value(Step *step, size_t layer) {
    if (layer == NET_NONE)
        return NO_BUFFER;
    const LayerState *state = step_state(step, layer);
    if (state->value != NO_BUFFER)
        return state->value;
    const Fusion *chain = step_chain(step, layer);
    const Layer *layers = step->net->layers;
    // Inside a chain, a layer runs alone to give an observer a copy, and the chain stays as it is. So does an
    // activation that is computed again from its stored input.
    if (chain->tail != layer || (state->dropped && chain->keeps_preactivation))
        return run_chain(step, fusion_alone(layers, layer));
    if (!chain->activates_apart)
        return run_chain(step, *chain);
    run_chain(step, (Fusion){.anchor = chain->anchor,
                             .tail = layers[layer].inputs[0],
                             .norm = chain->norm,
                             .residual = chain->residual});
    return run_chain(step, fusion_alone(layers, layer));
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

void step_zero(Step *step, Buffer buffer, size_t bytes) {
    void *address = step_address(step, buffer);
    if (step_next_call(step))
        step->device->runtime.zero(step->device, address, bytes);
}

Affine step_affine(Step *step, Deferred deferred, size_t channels) {
    const float *rows = step_address(step, deferred.coefficients);
    return rows ? (Affine){rows + NORM_SCALE * channels, rows + NORM_SHIFT * channels} : (Affine){NULL, deferred.bias};
}

Buffer step_add(Step *step, Shape shape, Buffer a, Buffer b) {
    const Buffer y = step_tensor(step, shape, a, b);
    const AddOp op = {step_count(step, shape), step_address(step, a), step_address(step, b), step_address(step, y)};
    STEP_CALL(step, add, &op);
    return y;
}

Buffer step_activation_gradient(Step *step, Activation activation, size_t layer, Buffer dy) {
    if (activation.kind == ACTIVATION_NONE)
        return dy;
    const Layer *own = &step->net->layers[layer];
    const Buffer saved = step_saved(step, activation, layer);
    const Buffer dx = step_tensor(step, own->shape, dy, NO_BUFFER);
    const ActivateBackwardOp op = {.activation = activation,
                                   .count = step_count(step, own->shape),
                                   .saved = step_address(step, saved),
                                   .dy = step_address(step, dy),
                                   .dx = step_address(step, dx)};
    STEP_CALL(step, activate_backward, &op);
    return dx;
}

void step_give_gradient(Step *step, size_t layer, Buffer gradient, bool shared) {
    if (!step_needs_gradient(step, layer))
        return;
    LayerState *state = step_state(step, layer);
    shared |= gradient == step->incoming->gradient && step->incoming->gradient_is_shared;
    state->gradient_is_shared = shared && state->gradient == NO_BUFFER;
    if (state->gradient != NO_BUFFER)
        gradient = step_add(step, step->net->layers[layer].shape, state->gradient, gradient);
    state->gradient = gradient;
}

float *step_weights(const Step *step, const Layer *layer, size_t role) {
    const NetTensor *tensor = layer_tensor(step->net, layer, role);
    return tensor && step->weights ? step->weights + tensor->offset : NULL;
}

const void *step_narrow_weights(const Step *step, const Layer *layer) {
    const size_t offset = layer_tensor(step->net, layer, TENSOR_WEIGHT)->offset;
    return step->narrow_weights ? step->narrow_weights + offset * step->device->element_bytes : NULL;
}

float *step_weight_gradient(const Step *step, const Layer *layer, size_t role) {
    const NetTensor *tensor = layer_tensor(step->net, layer, role);
    return tensor && tensor->trainable && step->gradients ? step->gradients + tensor->offset : NULL;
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
        target.values = step_records(step, format->offset, target_floats(format) * sizeof(float));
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

PixelHead step_pixel_head(Step *step, const Layer *layer) {
    const Buffer x = step_value(step, layer->inputs[0]);
    const TargetFormat *format = target_format(step->net, layer, &step->program->layout);
    return (PixelHead){.batch = step->records,
                       .first = step->first,
                       .shape = layer->shape,
                       .x = step_address(step, x),
                       .mask = step_records(step, format->offset, shape_pixels(format->shape) * sizeof(MaskLabel)),
                       .ignores = layer->head.ignores,
                       .ignore_label = layer->head.ignore_label,
                       .state = step_records(step, 0, 0),
                       .tally = step->tracing ? NULL : &step->tallies[layer->head.index],
                       .scratch = step_scratch(step, step->device->operations.pixel_head_scratch, layer->shape)};
}
