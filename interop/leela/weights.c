// A net's tensors from and to the Leela Zero engine's weights, matched by the net's structure, not by names.
#include "formats/leelaz.h"
#include "interop/format.h"
#include "interop/leela/import.h"
#include "layers/batch_norm.h"
#include "layers/registry.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_STAGES = 2 * LEELAZ_MAX_BLOCKS + 6 };

// The net's layers for one of the file's stages.
typedef struct {
    const Layer *linear, *norm; // the norm is NULL for dense layers, and where a convolution has none
} Stage;

// Walks from the outputs back to the data, so stages are collected in reverse.
typedef struct {
    const Net *net;
    Stage stages[MAX_STAGES];
    size_t count;
    const Layer *misfit; // the first layer that is not what the engine has there
    const char *wanted;
} Walk;

// Dropout does nothing in the engine's place.
static const Layer *input_of(const Net *net, const Layer *layer, size_t index) {
    if (index >= layer->input_count)
        return layer;
    do {
        layer = &net->layers[layer->inputs[index]];
        index = 0;
    } while (layer_is(layer, TRAIT_IDENTITY_IN_TESTS));
    return layer;
}

static void require(Walk *walk, const Layer *layer, bool fits, const char *wanted) {
    if (!fits && !walk->misfit) {
        walk->misfit = layer;
        walk->wanted = wanted;
    }
}

// Each of the next functions passes what it is named for, and returns the layer before that.
static const Layer *pass_relu(Walk *walk, const Layer *layer) {
    require(walk, layer, layer_activation(layer).kind == ACTIVATION_RELU, "a ReLU");
    return input_of(walk->net, layer, 0);
}

static const Layer *pass_stage(Walk *walk, const Layer *layer, const LayerType *type) {
    const Layer *norm = type == &conv_type && layer->type == &batch_norm_type ? layer : NULL;
    if (norm)
        layer = input_of(walk->net, layer, 0);
    require(walk, layer, layer->type == type, type == &conv_type ? "a convolution" : "a dense layer");
    require(walk, layer, walk->count < MAX_STAGES, "the data, after at most 256 blocks");
    if (!walk->misfit)
        walk->stages[walk->count++] = (Stage){layer, norm};
    return input_of(walk->net, layer, 0);
}

static const Layer *pass_head(Walk *walk, const Layer *layer) {
    return pass_stage(walk, pass_relu(walk, pass_stage(walk, layer, &dense_type)), &conv_type);
}

static const Layer *pass_block(Walk *walk, const Layer *sum) {
    require(walk, sum, sum->input_count == 2, "a sum of two inputs");
    const Layer *first = input_of(walk->net, sum, 0), *second = input_of(walk->net, sum, 1);
    const Layer *skip = first < second ? first : second, *branch = first < second ? second : first;
    const Layer *start = pass_stage(walk, pass_relu(walk, pass_stage(walk, branch, &conv_type)), &conv_type);
    require(walk, sum, start == skip, "the sum of a block's input and its second convolution");
    return start;
}

static void walk_net(Walk *walk, const Layer *policy, const Layer *value) {
    const Layer *hidden = pass_relu(walk, pass_stage(walk, input_of(walk->net, value, 0), &dense_type));
    const Layer *tower = pass_head(walk, hidden);
    require(walk, policy, pass_head(walk, policy) == tower, "a head on the same tower as the value's");
    const Layer *layer = pass_relu(walk, tower);
    while (layer_is(layer, TRAIT_SUM) && !walk->misfit)
        layer = pass_relu(walk, pass_block(walk, layer));
    layer = pass_stage(walk, layer, &conv_type);
    require(walk, layer, layer->type == &data_type, "the data");
}

static const Stage *stage_at(const Walk *walk, size_t index) {
    return &walk->stages[walk->count - 1 - index];
}

static bool check_stage(const Net *net, const Layer *layer, const Dims *wanted, Error *error) {
    const Dims dims = tensor_dims(layer_tensor(net, layer, TENSOR_WEIGHT));
    if (!dims_equal(&dims, wanted))
        return fail_config(error, layer->section, NULL, "%s has weights of shape %s where Leela Zero has %s; change it",
                           layer->name, dims_format(&dims).text, dims_format(wanted).text);
    if (layer_standardises(layer))
        return fail_config(error, layer->section, "standardize", "Leela Zero does not standardise weights; remove it");
    const ConvShape *conv = &layer_conv(layer)->shape;
    if (layer->type == &conv_type &&
        (conv->stride.h * conv->stride.w * conv->dilation.h * conv->dilation.w != 1 || conv->out.h != LEELA_SIDE ||
         conv->out.w != LEELA_SIDE || conv->in.h != LEELA_SIDE || conv->in.w != LEELA_SIDE ||
         !pair_equal(conv->pad, conv_pad_end(conv))))
        return fail_config(
            error, layer->section, NULL,
            "Leela Zero's convolutions keep the 19x19 board; use pad = same, with no stride or dilation");
    return true;
}

// Finds the net's stages and its size.
static bool match(Walk *walk, const Net *net, LeelazNet *size, Error *error) {
    *walk = (Walk){.net = net};
    const Layer *policy = NULL, *value = NULL;
    for (const Layer *layer = net->layers; layer < net->layers + net->layer_count; layer++) {
        if (layer->type == &dense_type && layer->shape.c == LEELA_MOVES)
            policy = layer;
        if (layer_activation(layer).kind == ACTIVATION_TANH && shape_size(layer->shape) == 1)
            value = layer;
    }
    if (!policy || !value)
        return fail_input(error,
                          "the config is no Leela Zero net: it has no dense layer of %s; start from "
                          "configs/leela-6x128.ini, or from `ctrain import WEIGHTS`",
                          policy ? "1 unit with tanh for the value" : "362 units for the policy");
    walk_net(walk, policy, value);
    if (walk->misfit)
        return fail_input(error,
                          "the config is no Leela Zero net: it has %s (%s) where the engine has %s; compare "
                          "it with configs/leela-6x128.ini",
                          walk->misfit->name, walk->misfit->type->name, walk->wanted);
    *size = (LeelazNet){.blocks = (walk->count - 6) / 2, .filters = stage_at(walk, 0)->linear->shape.c};
    for (size_t i = 0; i < walk->count; i++) {
        const LeelazStage stage = leelaz_stage(size, i);
        if (!check_stage(net, stage_at(walk, i)->linear, &stage.dims, error))
            return false;
    }
    return true;
}

// Turns the engine's bias, which comes before the norm, into beta; or folds the norm away if the net has none.
static void convert_unit(const LeelazNet *file, const LeelazStage *stored, const Layer *norm) {
    float *weights = leelaz_tensor(file, stored, LEELAZ_WEIGHTS), *bias = leelaz_tensor(file, stored, LEELAZ_BIAS);
    float *mean = leelaz_tensor(file, stored, LEELAZ_MEAN), *variance = leelaz_tensor(file, stored, LEELAZ_VARIANCE);
    const size_t channels = stored->dims.sizes[0], row = dims_count(&stored->dims) / channels;
    for (size_t c = 0; c < channels; c++) {
        const double deviation = sqrt(variance[c] + LEELAZ_EPSILON);
        if (!norm) {
            for (size_t i = c * row; i < (c + 1) * row; i++)
                weights[i] = (float)(weights[i] / deviation);
            bias[c] = (float)((bias[c] - mean[c]) / deviation);
            continue;
        }
        if (norm->tensors[TENSOR_BIAS] == NET_NONE)
            mean[c] -= bias[c];
        bias[c] = (float)(bias[c] / deviation);
        variance[c] += (float)LEELAZ_EPSILON - (float)norm_settings(norm)->epsilon;
    }
}

static bool list_stage(Weights *weights, const LeelazNet *file, size_t index, const Stage *stage, Error *error) {
    const LeelazStage stored = leelaz_stage(file, index);
    if (stage->linear->type == &conv_type)
        convert_unit(file, &stored, stage->norm);
    const Dims channels = {1, {stored.dims.sizes[0]}};
    const WeightsOrigin kernel = {.values = leelaz_tensor(file, &stored, LEELAZ_WEIGHTS)};
    const WeightsOrigin bias = {.values = leelaz_tensor(file, &stored, LEELAZ_BIAS)};
    if (!weights_add_role(weights, stage->linear, TENSOR_WEIGHT, stored.dims, kernel, error))
        return false;
    if (!stage->norm)
        return weights_add_role(weights, stage->linear, TENSOR_BIAS, channels, bias, error);
    const WeightsOrigin origins[] = {
        [TENSOR_WEIGHT] = {.factor = 1},
        [TENSOR_BIAS] = bias,
        [TENSOR_RUNNING_MEAN] = {.values = leelaz_tensor(file, &stored, LEELAZ_MEAN)},
        [TENSOR_RUNNING_VARIANCE] = {.values = leelaz_tensor(file, &stored, LEELAZ_VARIANCE)},
    };
    for (size_t role = 0; role < LENGTH(origins); role++)
        if (stage->norm->tensors[role] != NET_NONE &&
            !weights_add_role(weights, stage->norm, role, channels, origins[role], error))
            return false;
    return stage->linear->tensors[TENSOR_BIAS] == NET_NONE ||
           weights_add_role(weights, stage->linear, TENSOR_BIAS, channels, (WeightsOrigin){.factor = 0}, error);
}

// It changes the values to the net's conventions. The listed tensors point into them.
static bool list_stages(Weights *weights, LeelazNet *file, const Net *net, Error *error) {
    Walk walk;
    LeelazNet size;
    if (!match(&walk, net, &size, error))
        return fail_within(error, "these are Leela Zero weights (%zux%zu)", file->blocks, file->filters);
    if (size.blocks != file->blocks || size.filters != file->filters)
        return fail_input(error,
                          "the weights are of a %zux%zu net (blocks x filters) but the config's is %zux%zu; leave out "
                          "-c, or make their config with `ctrain import`",
                          file->blocks, file->filters, size.blocks, size.filters);
    for (size_t i = 0; i < walk.count; i++)
        if (!list_stage(weights, file, i, stage_at(&walk, i), error))
            return false;
    return true;
}

static bool list_weights(Weights *weights, const Net *net, Error *error) {
    LeelazNet file = {0};
    const bool read = leelaz_read(weights->path, &file, error);
    weights->content.data = (char *)file.values;
    return read && (list_stages(weights, &file, net, error) || fail_within(error, "%s", weights->path));
}

static double channel_value(const Model *model, const Layer *layer, size_t role, size_t channel, double absent) {
    const float *values = layer ? model_values(model, layer, role) : NULL;
    return values ? values[channel] : absent;
}

// The engine has no gamma, and its own epsilon. Both fold into `gain`, a factor on the weights and the mean.
static void export_stage(const Model *model, const Stage *stage, const LeelazNet *file, const LeelazStage *stored) {
    float *weights = leelaz_tensor(file, stored, LEELAZ_WEIGHTS), *bias = leelaz_tensor(file, stored, LEELAZ_BIAS);
    const size_t channels = stored->dims.sizes[0], row = dims_count(&stored->dims) / channels;
    memcpy(weights, model_values(model, stage->linear, TENSOR_WEIGHT), channels * row * sizeof(float));
    for (size_t c = 0; c < channels; c++) {
        const double input_bias = channel_value(model, stage->linear, TENSOR_BIAS, c, 0);
        bias[c] = (float)input_bias;
        if (stage->linear->type == &dense_type)
            continue;
        const double variance = channel_value(model, stage->norm, TENSOR_RUNNING_VARIANCE, c, 1);
        const double deviation = sqrt(variance + (float)LEELAZ_EPSILON);
        const double gain = channel_value(model, stage->norm, TENSOR_WEIGHT, c, 1) * deviation /
                            sqrt(variance + (stage->norm ? (float)norm_settings(stage->norm)->epsilon : 0));
        for (size_t i = c * row; i < (c + 1) * row; i++)
            weights[i] = (float)(weights[i] * gain);
        bias[c] = (float)(channel_value(model, stage->norm, TENSOR_BIAS, c, 0) * deviation);
        leelaz_tensor(file, stored, LEELAZ_MEAN)[c] =
            (float)(gain * (channel_value(model, stage->norm, TENSOR_RUNNING_MEAN, c, 0) - input_bias));
        leelaz_tensor(file, stored, LEELAZ_VARIANCE)[c] = (float)variance;
    }
}

static bool export(const Model *model, const char *path, Error *error) {
    Walk walk;
    LeelazNet file;
    if (!match(&walk, model->net, &file, error))
        return false;
    const ConfigSection *data = config_section(model->config, "data");
    if (!model_takes_raw_input(model))
        return fail_config(error, data, NULL,
                           "the engine feeds plain zeros and ones; train without mean, scale and std");
    const char *value_for = config_value(data, "value_for");
    file.version = value_for && strcasecmp(value_for, "black") == 0 ? 2 : 1;
    const size_t count = leelaz_stage(&file, walk.count).offset;
    file.values = calloc(count, sizeof(float));
    if (!file.values)
        return fail_memory(error);
    for (size_t i = 0; i < walk.count; i++) {
        const LeelazStage stored = leelaz_stage(&file, i);
        export_stage(model, stage_at(&walk, i), &file, &stored);
    }
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = isfinite(file.values[i]) ||
               fail_input(error, "%s: a weight would not be finite; export an earlier checkpoint", path);
    done = done && leelaz_write(path, &file, error);
    free(file.values);
    return done;
}

const InteropFormat leela_format = {"leelaz", NULL, false, leela_import, NULL, list_weights, export};
