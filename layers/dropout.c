// Zeroes random values, or whole records, in training. The mask is never stored: the backward pass draws it again.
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

static const Option path_options[] = {
    {"rate", OPTION_REAL, offsetof(DropoutOptions, rate), "0.1", 0, 1,
     .help = "The probability of zeroing a sample, below 1."},
    {0},
};

enum { DROPS_VALUES, DROPS_RECORDS };

static bool expand(Builder *builder, const void *values) {
    const float rate = (float)((const DropoutOptions *)values)->rate;
    if (rate >= 1)
        return fail_key(builder, "rate", "a `rate` of 1 would zero everything; it is the share to drop, such as %s",
                        builder->type->options->preset);
    Layer *layer = builder_add_own(builder, builder_shape(builder, builder->inputs[0]));
    if (layer && rate == 0)
        layer->traits |= TRAIT_IDENTITY;
    return layer != NULL;
}

static Buffer drop(Step *step, const Layer *layer, Buffer x) {
    if (!step->training || layer_is(layer, TRAIT_IDENTITY))
        return x;
    const DropoutOptions *dropout = layer->settings;
    const Buffer y = step_tensor(step, layer->shape, x, NO_BUFFER);
    const DropoutOp op = {.batch = step->records,
                          .size = shape_size(layer->shape),
                          .first = step->first,
                          .key = random_key(step->seed, layer->name),
                          .rate = step->measuring ? 0 : (float)dropout->rate, // those statistics are for inference
                          .state = step_records(step, 0, 0),
                          .x = step_address(step, x),
                          .y = step_address(step, y),
                          .whole_records = layer->type->variant == DROPS_RECORDS};
    STEP_CALL(step, dropout, &op);
    return y;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    return drop(step, layer, step_value(step, layer->inputs[0]));
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], drop(step, layer, dy), false);
}

static void onnx(const Layer *layer, FILE *formula) {
    (void)layer;
    fputs("x", formula);
}

#define DROP_TYPE(type_name, drops, table, meaning)                                                                    \
    {                                                                                                                  \
        .name = (type_name), .help = (meaning), .traits = TRAIT_IDENTITY_IN_TESTS | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL, \
        .variant = (drops), .options = (table), .options_bytes = sizeof(DropoutOptions), .expand = expand,             \
        .forward = forward, .backward = backward, .onnx = onnx                                                         \
    }

const LayerType dropout_type =
    DROP_TYPE("dropout", DROPS_VALUES, options,
              "In training, zeroes random values and divides the others by 1 − rate. In tests it does nothing.");
const LayerType drop_path_type = DROP_TYPE(
    "drop_path", DROPS_RECORDS, path_options,
    "Stochastic depth, for the end of a residual branch: in training, zeroes the whole input of random samples and "
    "divides the others by 1 − rate. In tests it does nothing.");
