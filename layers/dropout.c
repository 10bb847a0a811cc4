// Zeroes random values in training. The mask is never stored: the backward pass draws it again.
#include "base/random.h"
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    double rate;
} DropoutOptions;

static const Option options[] = {
    {"rate", OPTION_REAL, offsetof(DropoutOptions, rate), "0.5", 0, 1,
     .help = "The probability of zeroing a value, below 1."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    if ((float)((const DropoutOptions *)values)->rate >= 1)
        return fail_key(builder, "rate", "a `rate` of 1 would zero everything; it is the share to drop, such as 0.5");
    return builder_expand_plain(builder, values);
}

static Buffer drop(Step *step, const Layer *layer, Buffer x) {
    const DropoutOptions *dropout = layer->settings;
    const Buffer y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const DropoutOp op = {.batch = step->records,
                          .size = shape_size(layer->shape),
                          .first = step->first,
                          .key = random_key(step->seed, layer->name),
                          .rate = step->measuring ? 0 : (float)dropout->rate, // those statistics are for inference
                          .state = step_records(step, 0, 0),
                          .x = step_address(step, x),
                          .y = step_address(step, y)};
    STEP_CALL(step, dropout, &op);
    return y;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]);
    return step->training ? drop(step, layer, x) : x;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], drop(step, layer, dy), false);
}

static void onnx(const Layer *layer, FILE *formula) {
    (void)layer;
    fputs("x", formula);
}

const LayerType dropout_type = {
    .name = "dropout",
    .help = "In training, zeroes random values and divides the others by 1 − rate. In tests it does nothing.",
    .traits = TRAIT_IDENTITY_IN_TESTS | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL,
    .options = options,
    .options_bytes = sizeof(DropoutOptions),
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
};
