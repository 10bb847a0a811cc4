// A convolution or dense layer is one Caffe layer: weights, bias. A batch norm is two: BatchNorm (the sum of means,
// the sum of variances, and the weight that both are divided by) and Scale (gamma, beta). A `scale` is a Scale
// or, without a weight, a Bias, and a `prelu` is a PReLU. A value that all channels share has no axes in Caffe.
#include "base/file.h"
#include "base/log.h"
#include "data/labels.h"
#include "interop/caffe/import.h"
#include "interop/channel_swap.h"
#include "interop/format.h"
#include "layers/batch_norm.h"
#include "layers/registry.h"

#include <stdlib.h>

#define NAME_START "ctrain, for images in " // and the order of colours

enum { NORM_BLOBS = 3 };

typedef struct {
    char text[2 * NET_MAX_NAME];
} CaffeName;

// The keys apply to a section's own layer, not to those that it expands into.
static CaffeName caffe_name(const Layer *layer, bool scale) {
    const bool own = strcmp(layer->name, layer->section->name) == 0;
    const char *given = own ? config_value(layer->section, "caffe_name") : NULL;
    const char *given_scale = own && scale ? config_value(layer->section, "caffe_scale_name") : NULL;
    CaffeName name;
    if (given_scale)
        snprintf(name.text, sizeof name.text, "%s", given_scale);
    else
        snprintf(name.text, sizeof name.text, "%s%s", given ? given : layer->name, scale ? ".scale" : "");
    return name;
}

// Of the layer that holds its weight and bias; NULL if there is none.
static const char *caffe_type(const Layer *layer) {
    const bool weight = layer->tensors[TENSOR_WEIGHT] != NET_NONE, bias = layer->tensors[TENSOR_BIAS] != NET_NONE;
    if (!weight && !bias)
        return NULL;
    if (layer->type == &scale_type)
        return weight ? "Scale" : "Bias";
    if (layer->type == &conv_transpose_type)
        return "Deconvolution";
    return layer->type == &conv_type         ? "Convolution"
           : layer->type == &dense_type      ? "InnerProduct"
           : layer->type == &batch_norm_type ? "Scale"
           : layer->type == &prelu_type      ? "PReLU"
                                             : NULL;
}

static bool is_bias_layer(const Layer *layer) {
    return layer->type == &scale_type && layer->tensors[TENSOR_WEIGHT] == NET_NONE;
}

static bool has_weights(const Layer *layer) {
    return layer->type == &batch_norm_type || caffe_type(layer);
}

typedef struct {
    Weights *weights;
    const CaffeModel *file;
    const Net *net;
    bool *taken; // for each of the file's layers
    Error *error;
} Listing;

// Old files pad every shape with ones on the left.
static Dims blob_dims(const CaffeBlob *blob, size_t rank) {
    Dims dims = blob->dims.rank ? blob->dims : (Dims){1, {1}};
    while (blob->legacy && dims.rank > rank && dims.sizes[0] == 1)
        memmove(dims.sizes, dims.sizes + 1, --dims.rank * sizeof dims.sizes[0]);
    return dims;
}

static bool list_blob(Listing *listing, const Layer *layer, size_t role, const CaffeBlob *blob, float factor) {
    const NetTensor *tensor = layer_tensor(listing->net, layer, role);
    const WeightsOrigin origin = {.blob = blob, .factor = factor};
    return tensor ? weights_add(listing->weights, tensor->name, NULL, blob_dims(blob, tensor->rank), origin,
                                listing->error)
                  : weights_add_role(listing->weights, layer, role, blob_dims(blob, 1), origin, listing->error);
}

// NULL if the file has no such layer with `fewest` to `most` blobs.
static const CaffeLayer *take_layer(Listing *listing, CaffeName name, size_t fewest, size_t most) {
    for (size_t i = 0; i < listing->file->layer_count; i++) {
        const CaffeLayer *found = &listing->file->layers[i];
        if (strcmp(found->name, name.text) == 0 && found->blob_count >= fewest && found->blob_count <= most &&
            !listing->taken[i]) {
            listing->taken[i] = true;
            return found;
        }
    }
    return NULL;
}

static bool list_statistics(Listing *listing, const Layer *layer) {
    const CaffeLayer *found = take_layer(listing, caffe_name(layer, false), NORM_BLOBS, NORM_BLOBS);
    if (!found)
        return true;
    if (dims_count(&found->blobs[2].dims) != 1)
        return fail_input(listing->error, "layer %s is no BatchNorm of BVLC Caffe; rename [%s] to leave it fresh",
                          found->name, layer->section->name);
    float weight;
    caffe_blob_values(&found->blobs[2], &weight);
    const float factor = weight == 0 ? 0 : 1 / weight;
    return list_blob(listing, layer, TENSOR_RUNNING_MEAN, &found->blobs[0], factor) &&
           list_blob(listing, layer, TENSOR_RUNNING_VARIANCE, &found->blobs[1], factor) &&
           (layer->tensors[TENSOR_RUNNING_WEIGHT] == NET_NONE ||
            weights_add_role(listing->weights, layer, TENSOR_RUNNING_WEIGHT, blob_dims(&found->blobs[0], 1),
                             (WeightsOrigin){.factor = weight}, listing->error));
}

static bool list_layer(Listing *listing, const Layer *layer) {
    const bool norm = layer->type == &batch_norm_type;
    const CaffeLayer *found = take_layer(listing, caffe_name(layer, norm), 1, layer->type == &prelu_type ? 1 : 2);
    const bool only_bias = found && found->blob_count == 1 && is_bias_layer(layer);
    for (size_t i = 0; found && i < found->blob_count; i++)
        if (!list_blob(listing, layer, i || only_bias ? TENSOR_BIAS : TENSOR_WEIGHT, &found->blobs[i], 1))
            return false;
    return !norm || list_statistics(listing, layer);
}

// Under names that the net does not have, so that they are reported as unused.
static bool list_rest(Listing *listing, const CaffeLayer *layer) {
    for (size_t i = 0; i < layer->blob_count; i++) {
        CaffeName name;
        snprintf(name.text, sizeof name.text, "%s.%s", layer->name, i ? "bias" : "weight");
        if (layer->blob_count > 2 || net_find_tensor(listing->net, name.text))
            snprintf(name.text, sizeof name.text, "%s.blob%zu", layer->name, i);
        if (!weights_add(listing->weights, name.text, NULL, blob_dims(&layer->blobs[i], 1),
                         (WeightsOrigin){.blob = &layer->blobs[i], .factor = 1}, listing->error))
            return false;
    }
    return true;
}

static bool list_weights(Weights *weights, const Net *net, Error *error) {
    CaffeModel *file = &weights->caffe;
    if (!file_read(weights->path, INT32_MAX, &weights->content, error))
        return false;
    if (!caffe_model_parse(weights->content.data, weights->content.size, file, error))
        return fail_within(error, "%s", weights->path);
    if (file->name && strncmp(file->name, NAME_START, strlen(NAME_START)) == 0)
        weights->stated_order = strcmp(file->name + strlen(NAME_START), "rgb") == 0 ? "rgb" : "bgr";
    Listing listing = {weights, file, net, calloc(file->layer_count, sizeof(bool)), error};
    bool done = listing.taken || fail_memory(error);
    for (size_t i = 0; done && i < net->layer_count; i++)
        done = !has_weights(&net->layers[i]) || list_layer(&listing, &net->layers[i]);
    for (size_t i = 0; done && i < file->layer_count; i++)
        done = listing.taken[i] || list_rest(&listing, &file->layers[i]);
    free(listing.taken);
    return done || fail_within(error, "%s", weights->path);
}

// `values` times `factor`, or just the factor if they are NULL.
static void put_channels(ProtoWriter *writer, size_t channels, const float *values, float factor) {
    float *blob = malloc(channels * sizeof *blob);
    if (!blob) {
        writer->failed = true;
        return;
    }
    for (size_t c = 0; c < channels; c++)
        blob[c] = values ? values[c] * factor : factor;
    caffe_model_put_blob(writer, &(Dims){1, {channels}}, blob);
    free(blob);
}

static void put_statistics(ProtoWriter *writer, const Model *model, const Layer *layer) {
    const float *running_weight = model_values(model, layer, TENSOR_RUNNING_WEIGHT);
    const float weight = running_weight && running_weight[0] > 0 ? running_weight[0] : 1;
    const size_t start = caffe_model_begin_layer(writer, caffe_name(layer, false).text, "BatchNorm");
    put_channels(writer, layer->shape.c, model_values(model, layer, TENSOR_RUNNING_MEAN), weight);
    put_channels(writer, layer->shape.c, model_values(model, layer, TENSOR_RUNNING_VARIANCE), weight);
    put_channels(writer, 1, NULL, weight);
    proto_end(writer, start);
}

static bool is_shared(const Layer *layer) {
    return (layer->type == &scale_type || layer->type == &prelu_type) && ((const ScaleShape *)layer->settings)->shared;
}

static void put_tensor(ProtoWriter *writer, const Model *model, const Layer *layer, const NetTensor *tensor) {
    const Dims dims = is_shared(layer) ? (Dims){0} : tensor_dims(tensor);
    caffe_model_put_blob(writer, &dims, model->values + tensor->offset);
}

static void put_layer(ProtoWriter *writer, const Model *model, const Layer *layer) {
    const bool norm = layer->type == &batch_norm_type;
    if (norm)
        put_statistics(writer, model, layer);
    if (!caffe_type(layer))
        return;
    const NetTensor *weight = layer_tensor(model->net, layer, TENSOR_WEIGHT),
                    *bias = layer_tensor(model->net, layer, TENSOR_BIAS);
    const size_t start = caffe_model_begin_layer(writer, caffe_name(layer, norm).text, caffe_type(layer));
    if (weight)
        put_tensor(writer, model, layer, weight);
    else if (norm)
        put_channels(writer, layer->shape.c, NULL, 1);
    if (bias)
        put_tensor(writer, model, layer, bias);
    proto_end(writer, start);
}

static bool write_model(const Model *model, const char *order, const char *path, Error *error) {
    AtomicFile out;
    if (!atomic_file_open(&out, path, error))
        return false;
    ProtoWriter writer = {0};
    if (order)
        caffe_model_put_name(&writer, strcasecmp(order, "rgb") == 0 ? NAME_START "rgb" : NAME_START "bgr");
    size_t total = 0;
    for (size_t i = 0; i < model->net->layer_count && !writer.failed; i++) {
        if (!has_weights(&model->net->layers[i]))
            continue;
        put_layer(&writer, model, &model->net->layers[i]);
        total += writer.failed ? 0 : fwrite(writer.data, 1, writer.size, out.stream);
        writer.size = 0;
    }
    free(writer.data);
    if (!writer.failed && total <= INT32_MAX)
        return atomic_file_commit(&out, error);
    atomic_file_abandon(&out);
    return writer.failed ? fail_memory(error)
                         : fail_input(error, "%s: Caffe reads no file over 2 GiB; use a smaller net", path);
}

// Caffe's image layers deliver BGR, so a net that was trained on RGB images is reordered for that.
static bool export(const Model *model, const char *path, Error *error) {
    const Net *net = model->net;
    if (data_labels_are_standardised(model->data))
        return fail_input(error,
                          "`label_mean` and `label_std` have no place in a .caffemodel, whose numbers would so "
                          "lack their units; export to ONNX, or train with `label_mean = 0` and `label_std = 1`");
    for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++)
        if (!has_weights(&net->layers[tensor->layer]) || layer_standardises(&net->layers[tensor->layer]))
            return fail_input(error, "%s has no place in a .caffemodel; export to another format", tensor->name);
    const char *order =
        net->layers[0].shape.c == 3 ? config_value(config_section(model->config, "data"), "channel_order") : NULL;
    if (!order || strcasecmp(order, "bgr") == 0 || !data_notes(model->data).caffe_order)
        return write_model(model, order, path, error);
    ChannelSwap swap;
    const bool swaps = channel_swap_plan(&swap, net, error);
    for (size_t i = 0; swaps && i < net->tensor_count; i++)
        channel_swap_apply(&swap, &net->tensors[i], model->values + net->tensors[i].offset);
    channel_swap_free(&swap);
    if (!swaps)
        return fail_within(error, "Caffe feeds BGR images, so train the net with `channel_order = bgr`");
    log_info("the weights are reordered for Caffe's BGR images, so its mean_value lines go blue, green, red");
    return write_model(model, "bgr", path, error);
}

const InteropFormat caffe_format = {"caffe", ".caffemodel", false, caffe_import, NULL, list_weights, export};
