#include "layers/affine.h"

const char *const affine_words[] = {"both", "shift", "scale", "none", NULL};

Buffer affine_new_coefficients(Step *step, const Layer *layer) {
    return step_bytes(step, NORM_ROWS * layer->shape.c * sizeof(float));
}

Buffer affine_new_means(Step *step, const Layer *layer) {
    return step_bytes(step, 2 * layer->shape.c * sizeof(float));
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

// What the backward pass reads and, of its results, the parameters' gradients. It takes addresses last.
static NormBackwardOp backward_arguments(Step *step, const Layer *layer, const Fusion *fusion, Buffer x, Buffer saved,
                                         Buffer dy) {
    const LayerState *tail = step_state(step, fusion->tail);
    NormBackwardOp op = {.batch = step->records,
                         .shape = layer->shape,
                         .x = step_address(step, x),
                         .saved = step_address(step, saved),
                         .dy = step_address(step, dy),
                         .signs = step_address(step, tail->signs),
                         .coefficients = step_address(step, step_state(step, step_index(step, layer))->kept),
                         .frozen = !layer_is(layer, TRAIT_BATCH_STATISTICS),
                         .accumulate = step->accumulate,
                         .scratch = step_scratch(step, step->device->operations.sums_scratch, layer->shape),
                         .means = step_address(step, tail->means),
                         .has_means = tail->means != NO_BUFFER};
    if (!op.has_means) {
        op.activation = fusion->activation;
        op.dgamma = step_weight_gradient(step, layer, TENSOR_WEIGHT);
        op.dbeta = step_weight_gradient(step, layer, TENSOR_BIAS);
    }
    return op;
}

// Gives g and its means to the convolution before the norm, which works out dx as it reads them.
static void hand_on_g(Step *step, const Layer *layer, const Fusion *fusion, Buffer x, Buffer saved, Buffer dy) {
    Buffer g = dy, means = step_state(step, fusion->tail)->means;
    if (means == NO_BUFFER) {
        const bool gates = fusion->activation.kind != ACTIVATION_NONE;
        g = gates ? step_tensor(step, layer->shape, dy, NO_BUFFER) : dy;
        means = affine_new_means(step, layer);
        NormBackwardOp op = backward_arguments(step, layer, fusion, x, saved, dy);
        op.dresidual = gates ? step_address(step, g) : NULL;
        op.means = step_address(step, means);
        STEP_CALL(step, norm_backward, &op);
    }
    // Nothing can add to the residual's gradient before the convolution has read g, if that comes next.
    const size_t links = fusion->activation.kind == ACTIVATION_NONE ? 2 : 3;
    step_give_gradient(step, fusion->residual, g, fusion->tail != layer->inputs[0] + links);
    step_give_gradient(step, layer->inputs[0], g, false);
    LayerState *input = step_state(step, layer->inputs[0]);
    input->means = means;
    input->coefficients = step_state(step, step_index(step, layer))->kept;
}

void affine_backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const LayerState *tail = step_state(step, fusion->tail);
    const Buffer x = step_value(step, layer->inputs[0]);
    const Buffer saved =
        hides_preactivation(fusion) && !tail->signs ? step_saved(step, fusion->activation, fusion->tail) : NO_BUFFER;
    if (step_chain(step, layer->inputs[0])->finishes_gradient) {
        hand_on_g(step, layer, fusion, x, saved, dy);
        return;
    }
    const bool needs_dx = step_needs_gradient(step, layer->inputs[0]);
    if (tail->means && !needs_dx) // the convolution that reads it has done all
        return;
    const bool stores_g = !activation_is_relu_like(fusion->activation) && !tail->means;
    const bool needs_g = step_needs_gradient(step, fusion->residual) || (stores_g && !needs_dx);
    const Buffer dresidual = needs_g ? step_tensor(step, layer->shape, dy, NO_BUFFER) : NO_BUFFER;
    const Buffer dx = needs_dx ? step_tensor(step, layer->shape, dy, needs_g || !stores_g ? x : NO_BUFFER) : NO_BUFFER;
    NormBackwardOp op = backward_arguments(step, layer, fusion, x, saved, dy);
    op.dx = step_address(step, dx);
    op.dresidual = step_address(step, stores_g && !needs_g ? dx : dresidual);
    STEP_CALL(step, norm_backward, &op);
    step_give_gradient(step, fusion->residual, dresidual, false);
    step_give_gradient(step, layer->inputs[0], dx, false);
}
