// The device calls of convolutions and dense layers, with whatever their fusion adds.
#include "layers/conv_passes.h"

#include "layers/affine.h"
#include "layers/standardise.h"

static ConvCall *calls_of(const Step *step, const Layer *layer, ConvPass pass) {
    return program_calls(step->program, step_index(step, layer), pass);
}

Buffer pass_workspace(Step *step, const Layer *layer, ConvPass pass) {
    return step_bytes(step, calls_workspace(calls_of(step, layer, pass)));
}

PassSetting pass_setting(Step *step, const Layer *layer, ConvPass pass, Buffer workspace, bool accumulates) {
    ConvCall *calls = calls_of(step, layer, pass);
    PassSetting setting = {layer_conv(layer)->shape, 0, step_address(step, workspace),
                           &calls[step->records != step->program->sizes[0]]};
    setting.shape.batch = step->records;
    for (size_t size = 0; step->tracing && size < MICRO_SIZES; size++) {
        calls[size].time = step->program->arena.calls;
        calls[size].accumulates = accumulates;
    }
    if (!step->tracing)
        setting.algorithm = setting.call->chosen->id;
    return setting;
}

// It takes addresses.
static InputNorm input_norm(Step *step, Deferred input) {
    return input.expansion ? (InputNorm){0} : (InputNorm){step_address(step, input.coefficients), input.activation};
}

// So does this.
static Expansion input_expansion(Step *step, Deferred input) {
    if (!input.expansion)
        return (Expansion){0};
    const ConvShape *shape = &layer_conv(input.expansion)->shape;
    const Affine affine = step_affine(step, input, shape->out.c);
    return (Expansion){shape->in.c, step_weights(step, input.expansion, TENSOR_WEIGHT), affine.scale, affine.shift,
                       input.activation};
}

// The bias, norm and activation that follow the products, for any x.
static Deferred epilogue_of(Step *step, const Layer *layer, const Fusion *fusion) {
    const float *bias = step_weights(step, layer, TENSOR_BIAS);
    const Layer *norm = fusion->norm == NET_NONE ? NULL : &step->net->layers[fusion->norm];
    return (Deferred){.coefficients = norm ? norm->type->fold(step, norm, bias) : NO_BUFFER,
                      .bias = bias,
                      .activation = fusion->activation};
}

// Unless `finishes`, the scale, bias and activation are left to the reader.
static Deferred convolve(Step *step, const Layer *layer, const Fusion *fusion, bool finishes) {
    const size_t channels = layer->shape.c;
    const Deferred input = step_deferred(step, layer->inputs[0]);
    const Buffer residual = step_value(step, fusion->residual);
    Deferred output = epilogue_of(step, layer, fusion);
    const PassWeights weights = pass_weights(step, layer);
    const Buffer y = step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER),
                 preactivation = step_preactivation(step, fusion);
    const Buffer moments = fusion->moments ? step_bytes(step, 2 * channels * sizeof(float)) : NO_BUFFER;
    output.x = y;
    const Affine affine = step_affine(step, output, channels);
    const PassSetting setting =
        pass_setting(step, layer, PASS_FORWARD, pass_workspace(step, layer, PASS_FORWARD), false);
    ConvForwardOp op = {.shape = setting.shape,
                        .algorithm = setting.algorithm,
                        .workspace = setting.workspace,
                        .x = step_address(step, input.x),
                        .weights = pass_weights_address(step, layer, weights),
                        .residual = step_address(step, residual),
                        .y = step_address(step, y),
                        .moments = step_address(step, moments),
                        .narrow_weights = pass_narrow_weights_address(step, layer, weights),
                        .preactivation = step_address(step, preactivation),
                        .x_norm = input_norm(step, input),
                        .expansion = input_expansion(step, input),
                        .prepared = setting.call->prepared,
                        .is_prepared = setting.call->is_prepared};
    if (finishes) {
        op.scale = affine.scale;
        op.bias = affine.shift;
        op.activation = fusion->activation;
    }
    STEP_CALL(step, conv_forward, &op);
    setting.call->is_prepared = op.prepared != NULL;
    step_state(step, fusion->tail)->moments = moments;
    return output;
}

Buffer conv_forward_pass(Step *step, const Layer *layer, const Fusion *fusion) {
    return convolve(step, layer, fusion, true).x;
}

Deferred conv_deferred_pass(Step *step, const Layer *layer, const Fusion *fusion) {
    if (!fusion->expands)
        return convolve(step, layer, fusion, false);
    const Buffer x = step_value(step, layer->inputs[0]);
    Deferred whole = epilogue_of(step, layer, fusion);
    whole.x = x;
    whole.expansion = layer;
    return whole;
}

// The operation always writes dweights, so frozen weights beside a bias that learns need a place for it. So do
// standardised weights, whose gradient is not yet that of the stored ones.
static Buffer spare_weight_gradient(Step *step, const Layer *layer) {
    const NetTensor *weights = &step->net->tensors[layer->tensors[TENSOR_WEIGHT]];
    if (weights->trainable && !layer_standardises(layer))
        return NO_BUFFER;
    const Buffer spare = step_bytes(step, weights->count * sizeof(float));
    step_zero(step, spare, weights->count * sizeof(float));
    return spare;
}

// One workspace for both gradients, if their algorithms copy dy into the same form; otherwise NO_BUFFER.
static Buffer shared_workspace(Step *step, const Layer *layer) {
    const ConvCall *first = calls_of(step, layer, PASS_WEIGHT_GRADIENT),
                   *second = calls_of(step, layer, PASS_DATA_GRADIENT);
    for (size_t size = 0; size < program_size_count(step->program); size++) {
        const ConvAlgorithm *a = first[size].chosen, *b = second[size].chosen;
        if (!a || !b || !a->dy_form || a->dy_form != b->dy_form)
            return NO_BUFFER;
    }
    return step_bytes(step, max_size(calls_workspace(first), calls_workspace(second)));
}

// What a call needs for the weight gradient.
typedef struct {
    Deferred input;
    Buffer spare;
} WeightGradient;

static WeightGradient start_weight_gradient(Step *step, const Layer *layer) {
    const Deferred input = step_deferred(step, layer->inputs[0]);
    return (WeightGradient){input, spare_weight_gradient(step, layer)};
}

// It takes addresses.
static FusedGradients weight_gradient_arguments(Step *step, const Layer *layer, const Fusion *fusion,
                                                WeightGradient gradient) {
    return (FusedGradients){.x = step_address(step, gradient.input.x),
                            .dweights = gradient.spare ? step_address(step, gradient.spare)
                                                       : step_weight_gradient(step, layer, TENSOR_WEIGHT),
                            .dbias = fusion->deferred ? NULL : step_weight_gradient(step, layer, TENSOR_BIAS),
                            .accumulate = step->accumulate};
}

static void end_weight_gradient(Step *step, const Layer *layer, WeightGradient gradient) {
    if (layer_standardises(layer) && layer_tensor(step->net, layer, TENSOR_WEIGHT)->trainable)
        standardise_backward_pass(step, layer, gradient.spare);
}

static void weight_gradient(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy, Buffer shared) {
    const WeightGradient gradient = start_weight_gradient(step, layer);
    const Buffer workspace = shared ? shared : pass_workspace(step, layer, PASS_WEIGHT_GRADIENT);
    const PassSetting setting =
        pass_setting(step, layer, PASS_WEIGHT_GRADIENT, workspace, step->program->micro_batches > 1);
    const FusedGradients own = weight_gradient_arguments(step, layer, fusion, gradient);
    const ConvWeightGradientOp op = {setting.shape,          setting.algorithm, setting.workspace, own.x,
                                     step_address(step, dy), own.dweights,      own.dbias,         own.accumulate};
    STEP_CALL(step, conv_weight_gradient, &op);
    end_weight_gradient(step, layer, gradient);
}

// The norms' part of a fused call. It takes addresses.
static void add_norms(Step *step, const Layer *layer, Deferred input, FusedGradients *fused) {
    const LayerState *own = step_state(step, step_index(step, layer));
    if (own->coefficients) {
        fused->y = step_address(step, own->value);
        fused->y_coefficients = step_address(step, own->coefficients);
        fused->y_means = step_address(step, own->means);
    }
    if (!input.coefficients)
        return;
    const Layer *norm = &step->net->layers[step_chain(step, layer->inputs[0])->anchor];
    const Buffer means = step_state(step, layer->inputs[0])->means = affine_new_means(step, norm);
    fused->x_norm = input_norm(step, input);
    fused->x_means = step_address(step, means);
    fused->dgamma = step_weight_gradient(step, norm, TENSOR_WEIGHT);
    fused->dbeta = step_weight_gradient(step, norm, TENSOR_BIAS);
}

static void data_gradient(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy, Buffer shared) {
    const LayerState *input = step_state(step, layer->inputs[0]);
    const bool accumulate = input->gradient != NO_BUFFER && !input->gradient_is_shared && input->gradient != dy;
    const WeightGradient gradient = fusion->fuses_gradients ? start_weight_gradient(step, layer) : (WeightGradient){0};
    const PassWeights weights = pass_weights(step, layer);
    const Buffer dx =
        accumulate ? input->gradient : step_tensor(step, layer_conv(layer)->shape.in, NO_BUFFER, NO_BUFFER);
    const Buffer workspace = shared ? shared : pass_workspace(step, layer, PASS_DATA_GRADIENT);
    const PassSetting setting = pass_setting(step, layer, PASS_DATA_GRADIENT, workspace, accumulate);
    FusedGradients fused = weight_gradient_arguments(step, layer, fusion, gradient);
    add_norms(step, layer, gradient.input, &fused);
    const ConvDataGradientOp op = {.shape = setting.shape,
                                   .algorithm = setting.algorithm,
                                   .workspace = setting.workspace,
                                   .dy = step_address(step, dy),
                                   .weights = pass_weights_address(step, layer, weights),
                                   .dx = step_address(step, dx),
                                   .accumulate = accumulate,
                                   .narrow_weights = pass_narrow_weights_address(step, layer, weights),
                                   .dy_is_staged = shared != NO_BUFFER,
                                   .fused = fusion->fuses_gradients ? &fused : NULL};
    STEP_CALL(step, conv_data_gradient, &op);
    if (fusion->fuses_gradients)
        end_weight_gradient(step, layer, gradient);
    if (!accumulate)
        step_give_gradient(step, layer->inputs[0], dx, false);
}

// The weight gradient comes first: it is often the input's last use, which makes room for the data gradient.
void conv_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    if (!fusion->pool_masks)
        dy = step_activation_gradient(step, fusion->activation, fusion->tail, dy);
    const Buffer shared = shared_workspace(step, layer);
    if (layer_runs_pass(step->net, layer, PASS_WEIGHT_GRADIENT) && !fusion->fuses_gradients)
        weight_gradient(step, layer, fusion, dy, shared);
    if (layer_runs_pass(step->net, layer, PASS_DATA_GRADIENT))
        data_gradient(step, layer, fusion, dy, shared);
    step_give_gradient(step, fusion->residual, dy, step_state(step, fusion->tail)->gradient_is_shared);
}
