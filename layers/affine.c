#include "layers/affine.h"

const char *const affine_words[] = {"both", "shift", "scale", "none", NULL};

Buffer affine_new_coefficients(Step *step, const Layer *layer) {
    return step_bytes(step, NORM_ROWS * layer->shape.c * sizeof(float));
}

// Whether the backward pass cannot compute the activation's input from x.
static bool hides_preactivation(const Fusion *fusion) {
    return fusion->residual != NET_NONE && fusion->activation.kind != ACTIVATION_NONE;
}

// NO_BUFFER if none are needed, or an earlier run has left them.
static Buffer new_signs(Step *step, const Layer *layer, const Fusion *fusion) {
    LayerState *tail = step_state(step, fusion->tail);
    if (tail->signs != NO_BUFFER || !hides_preactivation(fusion) || !step_needs_gradient(step, fusion->tail) ||
        !activation_is_relu_like(fusion->activation) || layer->shape.c % SIGN_CHANNELS)
        return NO_BUFFER;
    tail->signs = step_bytes(step, step_count(step, layer->shape) / 8);
    return tail->signs;
}

Buffer affine_apply(Step *step, const Layer *layer, const Fusion *fusion, Buffer x, Deferred residual,
                    const NormPrepareOp *prepare) {
    const Buffer y = step_tensor(step, layer->shape, x, residual.x), signs = new_signs(step, layer, fusion);
    const Buffer preactivation = step_preactivation(step, fusion);
    const NormApplyOp op = {.batch = step->records,
                            .shape = layer->shape,
                            .x = step_address(step, x),
                            .residual = step_address(step, residual.x),
                            .coefficients = step_address(step, step_state(step, step_index(step, layer))->kept),
                            .activation = fusion->activation,
                            .y = step_address(step, y),
                            .prepare = prepare,
                            .residual_coefficients = step_address(step, residual.coefficients),
                            .signs = step_address(step, signs),
                            .preactivation = step_address(step, preactivation)};
    STEP_CALL(step, norm_apply, &op);
    return y;
}

void affine_backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Buffer signs = step_state(step, fusion->tail)->signs;
    const Buffer x = step_value(step, layer->inputs[0]);
    const Buffer saved =
        hides_preactivation(fusion) && !signs ? step_saved(step, fusion->activation, fusion->tail) : NO_BUFFER;
    const bool needs_dx = step_needs_gradient(step, layer->inputs[0]),
               stores_g = !activation_is_relu_like(fusion->activation);
    const bool needs_g = step_needs_gradient(step, fusion->residual) || (stores_g && !needs_dx);
    const Buffer dresidual = needs_g ? step_tensor(step, layer->shape, dy, NO_BUFFER) : NO_BUFFER;
    const Buffer dx = needs_dx ? step_tensor(step, layer->shape, dy, needs_g || !stores_g ? x : NO_BUFFER) : NO_BUFFER;
    const NormBackwardOp op = {.batch = step->records,
                               .shape = layer->shape,
                               .x = step_address(step, x),
                               .saved = step_address(step, saved),
                               .dy = step_address(step, dy),
                               .signs = step_address(step, signs),
                               .coefficients = step_address(step, step_state(step, step_index(step, layer))->kept),
                               .activation = fusion->activation,
                               .frozen = !layer_is(layer, TRAIT_BATCH_STATISTICS),
                               .accumulate = step->accumulate,
                               .dx = step_address(step, dx),
                               .dresidual = step_address(step, stores_g && !needs_g ? dx : dresidual),
                               .dgamma = step_weight_gradient(step, layer, TENSOR_WEIGHT),
                               .dbeta = step_weight_gradient(step, layer, TENSOR_BIAS),
                               .scratch = step_scratch(step, step->device->operations.sums_scratch, layer->shape)};
    STEP_CALL(step, norm_backward, &op);
    step_give_gradient(step, fusion->residual, dresidual, false);
    step_give_gradient(step, layer->inputs[0], dx, false);
}
