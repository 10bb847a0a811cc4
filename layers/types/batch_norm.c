// y = gamma · (x - mean) / sqrt(variance + epsilon) + beta for each channel, with whatever its fusion adds.
#include "layers/builder.h"
#include "layers/step.h"

static const char *const affine_words[] = {"both", "shift", "scale", "none", NULL};

const Option norm_options[] = {
    {"epsilon", OPTION_REAL, offsetof(NormOptions, epsilon), "1e-5", 1e-30, MAX_REAL, .help = "Added to the variance."},
    {"update_rate", OPTION_REAL, offsetof(NormOptions, update_rate), "0.1", 0, 1,
     .help = "A batch's share in the running statistics; PyTorch's `momentum`."},
    {"debias", OPTION_BOOL, offsetof(NormOptions, debias), "false",
     .help = "Weighs the running statistics as Caffe does, so that their start values have no share in them."},
    {"frozen", OPTION_BOOL, offsetof(NormOptions, frozen), "false",
     .help = "Training uses the running statistics and leaves them alone. `lr_mult = 0` by itself does not do this."},
    {"affine", OPTION_CHOICE, offsetof(NormOptions, affine), "both", .choices = affine_words,
     .help = "Which of gamma (`scale`) and beta (`shift`) it has."},
    {"gamma_init", OPTION_REAL, offsetof(NormOptions, gamma_init), "1", -MAX_REAL, MAX_REAL,
     .help = "The start value of gamma."},
    {"gamma_decay_mult", OPTION_REAL, offsetof(NormOptions, gamma_decay_mult), "0", 0, MAX_REAL,
     .help = "Multiplies the weight decay of gamma."},
    {0},
};

bool add_norm(Builder *builder, const char *suffix, const NormOptions *norm) {
    const size_t input = builder->type == &batch_norm_type ? builder->inputs[0] : builder_last(builder);
    Layer *layer = builder_add(builder, &batch_norm_type, suffix, &input, 1, builder_shape(builder, input));
    if (!layer)
        return false;
    layer->norm = (NormSettings){(float)norm->epsilon, (float)norm->update_rate, norm->frozen};
    const NetTensor gamma = {.role = TENSOR_WEIGHT,
                             .rank = 1,
                             .dims = {layer->shape.c},
                             .lr_mult = (float)builder->rates.lr_mult,
                             .decay_mult = (float)norm->gamma_decay_mult,
                             .filler = {.centre = (float)norm->gamma_init}};
    if ((norm->affine == AFFINE_BOTH || norm->affine == AFFINE_SCALE) && !builder_add_tensor(builder, gamma))
        return false;
    if ((norm->affine == AFFINE_BOTH || norm->affine == AFFINE_SHIFT) &&
        !add_bias(builder, (Filler){.centre = (float)builder->rates.bias_init}))
        return false;
    const TensorRole last = norm->debias ? TENSOR_RUNNING_WEIGHT : TENSOR_RUNNING_VARIANCE;
    for (TensorRole role = TENSOR_RUNNING_MEAN; role <= last; role++) {
        const Filler filler = {.centre = role == TENSOR_RUNNING_VARIANCE ? 1 : 0};
        if (!builder_add_tensor(builder,
                                (NetTensor){.role = role, .rank = 1, .dims = {layer->shape.c}, .filler = filler}))
            return false;
    }
    return true;
}

static bool expand(Builder *builder, const void *values) {
    (void)values;
    if (builder_has(builder, "decay_mult") && builder_has(builder, "gamma_decay_mult"))
        return fail_key(builder, "gamma_decay_mult", "here `decay_mult` and `gamma_decay_mult` are the same; keep one");
    if (builder_has(builder, "decay_mult"))
        builder->norm.gamma_decay_mult = builder->rates.decay_mult;
    return add_norm(builder, "", &builder->norm);
}

// Without `moments`, from the running statistics.
static Buffer prepare(Step *step, const Layer *layer, Buffer moments, const float *input_bias) {
    const Buffer coefficients = step_bytes(step, NORM_ROWS * layer->shape.c * sizeof(float));
    const float share_so_far = (float)step->records / (float)(step->measured_before + step->first + step->records);
    const NormPrepareOp op = {.channels = layer->shape.c,
                              .count = step->records * shape_pixels(layer->shape),
                              .epsilon = layer->norm.epsilon,
                              .update_rate = step->measuring ? share_so_far : layer->norm.update_rate,
                              .moments = step_address(step, moments),
                              .gamma = step_weights(step, layer, TENSOR_WEIGHT),
                              .beta = step_weights(step, layer, TENSOR_BIAS),
                              .input_bias = input_bias,
                              .running_mean = step_weights(step, layer, TENSOR_RUNNING_MEAN),
                              .running_variance = step_weights(step, layer, TENSOR_RUNNING_VARIANCE),
                              .running_weight =
                                  step->measuring ? NULL : step_weights(step, layer, TENSOR_RUNNING_WEIGHT),
                              .coefficients = step_address(step, coefficients)};
    STEP_CALL(step, norm_prepare, &op);
    return coefficients;
}

Buffer norm_fold(Step *step, const Layer *norm, const float *bias) {
    return prepare(step, norm, NO_BUFFER, bias);
}

static Buffer batch_moments(Step *step, const Layer *layer, Buffer x) {
    LayerState *input = step_state(step, layer->inputs[0]);
    if (input->moments == NO_BUFFER) {
        input->moments = step_bytes(step, 2 * layer->shape.c * sizeof(float));
        const MomentsOp op = {.batch = step->records,
                              .shape = layer->shape,
                              .x = step_address(step, x),
                              .moments = step_address(step, input->moments),
                              .scratch = step_scratch(step, layer->shape)};
        STEP_CALL(step, moments, &op);
    }
    return input->moments;
}

// It may run again within a micro-batch, for an observer or for the backward pass. The statistics move only once.
static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer x = step_value(step, layer->inputs[0]), residual = step_value(step, fusion->residual);
    LayerState *state = step_state(step, step_index(step, layer));
    if (state->kept == NO_BUFFER) {
        const bool from_batch = step->training && !layer->norm.frozen;
        state->kept = prepare(step, layer, from_batch ? batch_moments(step, layer, x) : NO_BUFFER, NULL);
    }
    const Buffer y = step_tensor(step, layer->shape, x, residual);
    const NormApplyOp op = {.batch = step->records,
                            .shape = layer->shape,
                            .x = step_address(step, x),
                            .residual = step_address(step, residual),
                            .coefficients = step_address(step, state->kept),
                            .activation = fusion->activation,
                            .y = step_address(step, y)};
    STEP_CALL(step, norm_apply, &op);
    return y;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    const bool needs_y = fusion->residual != NET_NONE && fusion->activation.kind != ACTIVATION_NONE;
    const Buffer x = step_value(step, layer->inputs[0]), y = step_value(step, needs_y ? fusion->tail : NET_NONE);
    const Buffer dresidual =
        step_needs_gradient(step, fusion->residual) ? step_tensor(step, layer->shape, dy, NO_BUFFER) : NO_BUFFER;
    const Buffer dx = step_needs_gradient(step, layer->inputs[0]) ? step_tensor(step, layer->shape, dy, x) : NO_BUFFER;
    const NormBackwardOp op = {.batch = step->records,
                               .shape = layer->shape,
                               .x = step_address(step, x),
                               .y = step_address(step, y),
                               .dy = step_address(step, dy),
                               .coefficients = step_address(step, step_state(step, step_index(step, layer))->kept),
                               .activation = fusion->activation,
                               .frozen = layer->norm.frozen,
                               .accumulate = step->accumulate,
                               .dx = step_address(step, dx),
                               .dresidual = step_address(step, dresidual),
                               .dgamma = step_weight_gradient(step, layer, TENSOR_WEIGHT),
                               .dbeta = step_weight_gradient(step, layer, TENSOR_BIAS),
                               .scratch = step_scratch(step, layer->shape)};
    STEP_CALL(step, norm_backward, &op);
    step_give_gradient(step, fusion->residual, dresidual, false);
    step_give_gradient(step, layer->inputs[0], dx, false);
}

const LayerType batch_norm_type = {
    .name = "batch_norm",
    .help = "Normalises each channel: by the micro-batch's statistics in training, by the running ones in tests. "
            "Tensors: `weight` (gamma), `bias` (beta), `running_mean`, `running_var`, and with `debias` "
            "`running_weight`.",
    .kind = LAYER_BATCH_NORM,
    .takes = {[KEYS_RATES] = true, [KEYS_NORM] = true},
    .expand = expand,
    .forward = forward,
    .backward = backward,
};
