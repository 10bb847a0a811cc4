// Local response normalisation: y = x · (k + alpha · the mean of x² nearby)^-beta.
#include "net/builder.h"
#include "net/step.h"

typedef enum { REGION_ACROSS, REGION_WITHIN } Region;

typedef struct {
    Region region;
    size_t size;
    double alpha, beta, k;
} LrnOptions;

static const char *const region_words[] = {"across", "within", NULL};

static const Option options[] = {
    {"region", OPTION_CHOICE, offsetof(LrnOptions, region), "across", .choices = region_words,
     .help = "The window is `size` channels of one pixel, or `size`² pixels within one channel."},
    {"size", OPTION_SIZE, offsetof(LrnOptions, size), "5", 1, 255, .help = "The window's side, an odd number."},
    {"alpha", OPTION_REAL, offsetof(LrnOptions, alpha), "1e-4", 0, MAX_REAL, .help = "The factor on the mean square."},
    {"beta", OPTION_REAL, offsetof(LrnOptions, beta), "0.75", 0, 100, .help = "The exponent."},
    {"k", OPTION_REAL, offsetof(LrnOptions, k), "1", 1e-30, MAX_REAL, .help = "The constant term."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const LrnOptions *lrn = values;
    if (lrn->size % 2 == 0)
        return fail_key(builder, "size", "a window of %zu has no centre; use an odd `size`", lrn->size);
    Layer *layer = builder_add_own(builder, builder_shape(builder, builder->inputs[0]));
    if (layer && lrn->region == REGION_WITHIN)
        layer->traits |= TRAIT_SYMMETRIC;
    return layer != NULL;
}

static LrnShape shape_of(const Layer *layer, size_t batch) {
    const LrnOptions *lrn = layer->settings;
    return (LrnShape){batch,        layer->shape,      lrn->region == REGION_WITHIN,
                      lrn->size,    (float)lrn->alpha, (float)lrn->beta,
                      (float)lrn->k};
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]), y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const LrnOp op = {shape_of(layer, step->records), step_address(step, x), step_address(step, y),
                      step_scratch(step, step->device->operations.lrn_scratch, layer->shape)};
    STEP_CALL(step, lrn, &op);
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    const Buffer x = step_value(step, layer->inputs[0]), dx = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER);
    const LrnBackwardOp op = {.shape = shape_of(layer, step->records),
                              .x = step_address(step, x),
                              .dy = step_address(step, dy),
                              .dx = step_address(step, dx),
                              .scratch = step_scratch(step, step->device->operations.lrn_scratch, layer->shape)};
    STEP_CALL(step, lrn_backward, &op);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

// ONNX's LRN is only across channels. Runtimes also refuse an alpha or beta of 0, with which the region is moot.
static void onnx(const Layer *layer, FILE *formula) {
    const LrnShape lrn = shape_of(layer, 0);
    if (!lrn.within && lrn.alpha != 0 && lrn.beta != 0)
        fprintf(formula, "LRN(x, size=%zu, alpha=%.9e, beta=%.9e, bias=%.9e)", lrn.size, lrn.alpha, lrn.beta, lrn.k);
    else
        fprintf(formula,
                "Mul(x, Pow(Add(Mul(AveragePool(Mul(x, x), kernel_shape=[%1$zu, %1$zu], strides=[1, 1], "
                "pads=[%2$zu, %2$zu, %2$zu, %2$zu], count_include_pad=1), %3$.9e), %4$.9e), %5$.9e))",
                lrn.size, lrn.size / 2, lrn.alpha, lrn.k, -lrn.beta);
}

static Footprint footprint(const Layer *layer, ImageAxis axis) {
    (void)axis;
    const LrnOptions *lrn = layer->settings;
    const size_t span = lrn->region == REGION_WITHIN ? lrn->size : 1;
    return window_footprint(span, 1, span / 2);
}

const LayerType lrn_type = {
    .name = "lrn",
    .help = "x · (k + alpha · the mean of x² over a centred window)^−beta, with zeros beyond the edges.",
    .options = options,
    .options_bytes = sizeof(LrnOptions),
    .expand = expand,
    .forward = forward,
    .backward = backward,
    .onnx = onnx,
    .footprint = footprint,
};
