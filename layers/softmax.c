// y = exp(x) / Σ exp(x) over the channels of each pixel.
#include "net/builder.h"
#include "net/step.h"

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const SoftmaxOp op = {step->records * shape_pixels(layer->shape), layer->shape.c, step_address(step, x),
                          step_address(step, y)};
    STEP_CALL(step, softmax, &op);
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const Buffer y = step_value(step, fusion->tail), dx = step_tensor(step, layer->shape, dy, NO_BUFFER);
    const SoftmaxBackwardOp op = {.pixels = step->records * shape_pixels(layer->shape),
                                  .channels = layer->shape.c,
                                  .y = step_address(step, y),
                                  .dy = step_address(step, dy),
                                  .dx = step_address(step, dx)};
    STEP_CALL(step, softmax_backward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

static void onnx(const Layer *layer, FILE *formula) {
    (void)layer;
    fputs("Softmax(x, axis=1)", formula);
}

const LayerType softmax_type = {
    .name = "softmax",
    .help = "Turns the channels of each pixel into probabilities. `softmax_loss` has its own and needs none before it.",
    .traits = TRAIT_SYMMETRIC | TRAIT_PER_PIXEL,
    .low = 0,
    .high = 1,
    .expand = builder_expand_plain,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
