// y = gamma · (x - mean) / sqrt(variance + epsilon) + beta for each channel, with whatever its fusion adds.
#include "layers/batch_norm.h"

#include "layers/registry.h"
#include "net/weights.h"

static const Option norm_options[] = {
    {"epsilon", OPTION_REAL, offsetof(NormOptions, epsilon), "1e-5", 1e-30, MAX_REAL, .help = "Added to the variance."},
    {"update_rate", OPTION_REAL, offsetof(NormOptions, update_rate), "0.1", 0, 1,
     .help = "A batch's share in the running statistics; PyTorch's `momentum`."},
    {"debias", OPTION_BOOL, offsetof(NormOptions, debias), "false",
     .help = "Corrects the running statistics for the bias towards their initial values, as Caffe does."},
    {"frozen", OPTION_BOOL, offsetof(NormOptions, frozen), "false",
     .help = "Training uses the running statistics and leaves them alone. `lr_mult = 0` by itself does not do this."},
    {"affine", OPTION_CHOICE, offsetof(NormOptions, affine), "both", .choices = affine_words,
     .help = "Which of gamma (`scale`) and beta (`shift`) it has."},
    {"gamma_init", OPTION_REAL, offsetof(NormOptions, gamma_init), "1", -MAX_REAL, MAX_REAL,
     .help = "The initial value of gamma."},
    {"gamma_decay_mult", OPTION_REAL, offsetof(NormOptions, gamma_decay_mult), "0", 0, MAX_REAL,
     .help = "Multiplies the weight decay of gamma."},
    {0},
};

const SharedKeys norm_keys = {"Batch norm", norm_options, sizeof(NormOptions), NULL};

bool add_norm(Builder *builder, const char *suffix, size_t input, const NormOptions *norm) {
    const RateOptions *rates = builder_keys(builder, &rate_keys);
    Layer *layer = builder_add(builder, &batch_norm_type, suffix, &input, 1, builder_shape(builder, input));
    if (!layer || !builder_set_settings(builder, norm, sizeof *norm))
        return false;
    layer->traits |= norm->frozen ? 0 : TRAIT_BATCH_STATISTICS;
    BUILDER_FINGERPRINT(builder, (float)norm->epsilon);
    const NetTensor gamma = {.role = TENSOR_WEIGHT,
                             .rank = 1,
                             .dims = {layer->shape.c},
                             .lr_mult = (float)rates->lr_mult,
                             .decay_mult = (float)norm->gamma_decay_mult,
                             .filler = {.centre = (float)norm->gamma_init}};
    if (affine_scales(norm->affine) && !builder_add_tensor(builder, gamma))
        return false;
    if (affine_shifts(norm->affine) && !add_bias(builder, (Filler){.centre = (float)rates->bias_init}))
        return false;
    const size_t last = norm->debias ? TENSOR_RUNNING_WEIGHT : TENSOR_RUNNING_VARIANCE;
    for (size_t role = TENSOR_RUNNING_MEAN; role <= last; role++) {
        const NetTensor statistic = {.role = role,
                                     .rank = 1,
                                     .dims = {layer->shape.c},
                                     .statistic = true,
                                     .training_only = role == TENSOR_RUNNING_WEIGHT,
                                     .filler.centre = role == TENSOR_RUNNING_VARIANCE ? 1 : 0};
        if (!builder_add_tensor(builder, statistic))
            return false;
    }
    return true;
}

static bool expand(Builder *builder, const void *values) {
    (void)values;
    NormOptions *norm = builder_keys(builder, &norm_keys);
    const RateOptions *rates = builder_keys(builder, &rate_keys);
    if (builder_has(builder, "decay_mult") && builder_has(builder, "gamma_decay_mult"))
        return fail_key(builder, "gamma_decay_mult", "here `decay_mult` and `gamma_decay_mult` are the same; keep one");
    if (builder_has(builder, "decay_mult"))
        norm->gamma_decay_mult = rates->decay_mult;
    return add_norm(builder, "", builder->inputs[0], norm);
}

// Without `moments`, from the running statistics. It takes addresses.
static NormPrepareOp preparation(Step *step, const Layer *layer, Buffer moments, const float *input_bias,
                                 Buffer coefficients) {
    const NormOptions *norm = layer->settings;
    const float share_so_far = (float)step->records / (float)(step->measured_before + step->first + step->records);
    return (NormPrepareOp){.channels = layer->shape.c,
                           .count = step->records * shape_pixels(layer->shape),
                           .epsilon = (float)norm->epsilon,
                           .update_rate = step->measuring ? share_so_far : (float)norm->update_rate,
                           .moments = step_address(step, moments),
                           .gamma = step_weights(step, layer, TENSOR_WEIGHT),
                           .beta = step_weights(step, layer, TENSOR_BIAS),
                           .input_bias = input_bias,
                           .running_mean = step_weights(step, layer, TENSOR_RUNNING_MEAN),
                           .running_variance = step_weights(step, layer, TENSOR_RUNNING_VARIANCE),
                           .running_weight = step->measuring ? NULL : step_weights(step, layer, TENSOR_RUNNING_WEIGHT),
                           .coefficients = step_address(step, coefficients)};
}

static Buffer prepare(Step *step, const Layer *layer, Buffer moments, const float *input_bias) {
    const Buffer coefficients = affine_new_coefficients(step, layer);
    const NormPrepareOp op = preparation(step, layer, moments, input_bias, coefficients);
    STEP_CALL(step, norm_prepare, &op);
    return coefficients;
}

static Buffer fold(Step *step, const Layer *norm, const float *bias) {
    return prepare(step, norm, NO_BUFFER, bias);
}

// NO_BUFFER where the running statistics serve.
static Buffer batch_moments(Step *step, const Layer *layer, Buffer x) {
    if (!step->training || !layer_is(layer, TRAIT_BATCH_STATISTICS))
        return NO_BUFFER;
    LayerState *input = step_state(step, layer->inputs[0]);
    if (input->moments == NO_BUFFER) {
        input->moments = step_bytes(step, 2 * layer->shape.c * sizeof(float));
        const MomentsOp op = {.batch = step->records,
                              .shape = layer->shape,
                              .x = step_address(step, x),
                              .moments = step_address(step, input->moments),
                              .scratch = step_scratch(step, step->device->operations.sums_scratch, layer->shape)};
        STEP_CALL(step, moments, &op);
    }
    return input->moments;
}

static Deferred defer(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]);
    LayerState *state = step_state(step, step_index(step, layer));
    if (state->kept == NO_BUFFER)
        state->kept = prepare(step, layer, batch_moments(step, layer, x), NULL);
    return (Deferred){.x = x, .coefficients = state->kept, .activation = fusion->activation};
}

// It may run again within a micro-batch, for an observer or for the backward pass. The statistics move only once.
static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]);
    const Deferred residual = step_deferred(step, fusion->residual);
    LayerState *state = step_state(step, step_index(step, layer));
    const bool prepares = state->kept == NO_BUFFER;
    NormPrepareOp prepare_op;
    if (prepares) {
        const Buffer moments = batch_moments(step, layer, x);
        state->kept = affine_new_coefficients(step, layer);
        prepare_op = preparation(step, layer, moments, NULL, state->kept);
    }
    return affine_apply(step, layer, fusion, x, residual, prepares ? &prepare_op : NULL);
}

static void onnx(const Layer *layer, FILE *formula) {
    fprintf(formula, "BatchNormalization(x, weight|1, bias|0, running_mean, running_var, epsilon=%.9e)",
            (float)norm_settings(layer)->epsilon);
}

const LayerType batch_norm_type = {
    .name = "batch_norm",
    .help = "Normalises each channel: by the micro-batch's statistics in training, by the running ones in tests. "
            "Tensors: `weight` (gamma), `bias` (beta), `running_mean`, `running_var`, and with `debias` "
            "`running_weight`.",
    .traits = TRAIT_AFFINE | TRAIT_EPILOGUE | TRAIT_CHEAP | TRAIT_SYMMETRIC | TRAIT_PER_PIXEL,
    .shared_keys = {&rate_keys, &norm_keys},
    .tensors = {"weight", "bias", "running_mean", "running_var", "running_weight"},
    .expand = expand,
    .forward = forward,
    .backward = affine_backward,
    .onnx = onnx,
    .defer = defer,
    .fold = fold,
};
