// Zeroes random values in training. The mask is never stored: the backward pass draws it again.
#include "base/random.h"
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    double rate;
} DropoutOptions;

static const Option options[] = {
    {"rate", OPTION_REAL, offsetof(DropoutOptions, rate), "0.5", 0, 1, .help = "The share that is zeroed, below 1."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const float rate = (float)((const DropoutOptions *)values)->rate;
    if (rate >= 1)
        return fail_key(builder, "rate", "a `rate` of 1 would zero everything; it is the share to drop, such as 0.5");
    Layer *layer = builder_add_own(builder, builder_shape(builder, builder->inputs[0]));
    if (layer)
        layer->dropout_rate = rate;
    return layer != NULL;
}

static Buffer drop(Step *step, const Layer *layer, Buffer x) {
    const Buffer y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const DropoutOp op = {.batch = step->records,
                          .size = shape_size(layer->shape),
                          .first = step->first,
                          .key = random_key(step->program->plan->schedule->seed, layer->name),
                          .rate = step->measuring ? 0 : layer->dropout_rate, // those statistics are for inference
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

const LayerType dropout_type = {
    .name = "dropout",
    .help = "In training, zeroes random values and divides the others by 1 − rate. In tests it does nothing.",
    .kind = LAYER_DROPOUT,
    .options = options,
    .options_bytes = sizeof(DropoutOptions),
    .expand = expand,
    .forward = forward,
    .backward = backward,
};
