#include "interop/onnx/export.h"

#include "base/file.h"
#include "base/text.h"
#include "data/description.h"
#include "formats/onnx.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    char text[NET_MAX_NAME + 96];
} Name;

// What a layer yields. As in PyTorch, a dense layer's output is [N, C] and an image [N, C, H, W].
typedef struct {
    Name name;
    bool flat;
    bool read, is_output;
} Value;

typedef struct {
    const Model *model;
    ProtoWriter writer;
    Value *values;      // for each layer
    const Layer *layer; // that is being written
    size_t names;       // made for it so far
    size_t node;        // that is open
} Graph;

// No section's name holds a bracket, so these differ from the outputs' names.
static Name new_name(Graph *graph) {
    Name name;
    snprintf(name.text, sizeof name.text, "%s[%zu]", graph->layer->name, graph->names++);
    return name;
}

static Name begin_node(Graph *graph, const char *operation, const Name *inputs, size_t count) {
    const Name output = new_name(graph);
    graph->node = onnx_begin_node(&graph->writer, operation, output.text);
    for (size_t i = 0; i < count; i++)
        onnx_node_input(&graph->writer, inputs[i].text);
    return output;
}

static Name end_node(Graph *graph, Name output) {
    proto_end(&graph->writer, graph->node);
    return output;
}

static Name unary(Graph *graph, const char *operation, Name x) {
    return end_node(graph, begin_node(graph, operation, &x, 1));
}

static Name binary(Graph *graph, const char *operation, Name a, Name b) {
    return end_node(graph, begin_node(graph, operation, (Name[]){a, b}, 2));
}

static Name floats(Graph *graph, Dims dims, const float *values) {
    const Name name = new_name(graph);
    onnx_put_floats(&graph->writer, name.text, &dims, values);
    return name;
}

static Name with_scalar(Graph *graph, const char *operation, Name x, float value) {
    return binary(graph, operation, x, floats(graph, (Dims){0}, &value));
}

static Name with_integers(Graph *graph, const char *operation, Name x, size_t count, const int64_t *values) {
    const Name name = new_name(graph);
    onnx_put_integers(&graph->writer, name.text, count, values);
    return binary(graph, operation, x, name);
}

// NULL, and the writer has failed, if memory ran out.
static float *allocate(Graph *graph, size_t count) {
    float *values = malloc(count * sizeof *values);
    graph->writer.failed |= !values;
    return values;
}

// One of the layer's tensors; or, where it has none, `absent` for each channel.
static Name parameter(Graph *graph, TensorRole role, float absent) {
    const NetTensor *tensor = layer_tensor(graph->model->net, graph->layer, role);
    Name name = {""};
    if (tensor) {
        const Dims dims = tensor_dims(tensor);
        snprintf(name.text, sizeof name.text, "%s", tensor->name);
        onnx_put_floats(&graph->writer, name.text, &dims, graph->model->values + tensor->offset);
        return name;
    }
    const size_t channels = graph->layer->shape.c;
    float *values = allocate(graph, channels);
    for (size_t c = 0; values && c < channels; c++)
        values[c] = absent;
    if (values)
        name = floats(graph, (Dims){1, {channels}}, values);
    free(values);
    return name;
}

static Name input_as(Graph *graph, size_t index, bool flat) {
    const Value *input = &graph->values[graph->layer->inputs[index]];
    if (input->flat == flat)
        return input->name;
    return flat ? unary(graph, "Flatten", input->name)
                : with_integers(graph, "Unsqueeze", input->name, 2, (int64_t[]){2, 3});
}

// The whole mean, with the mean image's centre where there is one.
static Name subtract_mean(Graph *graph, Name x) {
    const BatchLayout *layout = graph->model->layout;
    const Shape stored = layout->data.stored, shape = layout->data.shape;
    if (!layout->mean_image)
        return binary(graph, "Sub", x, floats(graph, (Dims){3, {shape.c, 1, 1}}, layout->mean));
    float *mean = allocate(graph, shape_size(shape));
    if (!mean)
        return x;
    // Where the net's shape is the larger, these wrap around, and so lead outside the record in the padding.
    const size_t top = stored.h >= shape.h ? (stored.h - shape.h) / 2 : 0 - divide_up(shape.h - stored.h, 2);
    const size_t left = stored.w >= shape.w ? (stored.w - shape.w) / 2 : 0 - divide_up(shape.w - stored.w, 2);
    for (size_t i = 0; i < shape_size(shape); i++) {
        const size_t c = i / shape_pixels(shape), row = top + i / shape.w % shape.h, column = left + i % shape.w;
        mean[i] = layout->mean[c];
        if (row < stored.h && column < stored.w)
            mean[i] += layout->mean_image[(c * stored.h + row) * stored.w + column];
    }
    const Name name = floats(graph, (Dims){3, {shape.c, shape.h, shape.w}}, mean);
    free(mean);
    return binary(graph, "Sub", x, name);
}

static Name put_data(Graph *graph) {
    const Shape shape = graph->layer->shape;
    const Name data = {"data"};
    onnx_put_input(&graph->writer, data.text, &(Dims){3, {shape.c, shape.h, shape.w}});
    if (model_takes_raw_input(graph->model))
        return data;
    const Name centred = subtract_mean(graph, data);
    return binary(graph, "Mul", centred, floats(graph, (Dims){3, {shape.c, 1, 1}}, graph->model->layout->scale));
}

static void put_window(Graph *graph, Pair kernel, Pair stride, Pair before, Pair after) {
    onnx_node_integers(&graph->writer, "kernel_shape", 2, (size_t[]){kernel.h, kernel.w});
    onnx_node_integers(&graph->writer, "strides", 2, (size_t[]){stride.h, stride.w});
    onnx_node_integers(&graph->writer, "pads", 4, (size_t[]){before.h, before.w, after.h, after.w});
}

static Name put_linear(Graph *graph, Name x) {
    const Layer *layer = graph->layer;
    Name inputs[3] = {x, parameter(graph, TENSOR_WEIGHT, 0)};
    size_t count = 2;
    if (layer->tensors[TENSOR_BIAS] != NET_NONE)
        inputs[count++] = parameter(graph, TENSOR_BIAS, 0);
    const Name y = begin_node(graph, layer->kind == LAYER_DENSE ? "Gemm" : "Conv", inputs, count);
    if (layer->kind == LAYER_DENSE) {
        onnx_node_integer(&graph->writer, "transB", 1);
        return end_node(graph, y);
    }
    const ConvShape *conv = &layer->conv.shape;
    put_window(graph, conv->kernel, conv->stride, conv->pad, conv->pad);
    onnx_node_integers(&graph->writer, "dilations", 2, (size_t[]){conv->dilation.h, conv->dilation.w});
    onnx_node_integer(&graph->writer, "group", conv->groups);
    return end_node(graph, y);
}

// How far the last window reaches past the padding.
static size_t overhang(size_t in, size_t out, size_t kernel, size_t stride, size_t pad) {
    return max_size((out - 1) * stride + kernel, in + 2 * pad) - (in + 2 * pad);
}

// Runtimes disagree about ceil_mode, so an overhang is written as further padding at the end. An average counts true
// padding but not the overhang: with both, the true padding becomes part of the input.
static Name put_pool(Graph *graph, Name x, PoolShape pool) {
    const Pair over = {overhang(pool.in.h, pool.out.h, pool.kernel.h, pool.stride.h, pool.pad.h),
                       overhang(pool.in.w, pool.out.w, pool.kernel.w, pool.stride.w, pool.pad.w)};
    const bool overhangs = over.h || over.w;
    if (pool.average && overhangs && (pool.pad.h || pool.pad.w)) {
        const int64_t h = (int64_t)pool.pad.h, w = (int64_t)pool.pad.w;
        // In two steps, since an optimiser that folds a Pad into the pooling would count the overhang too.
        x = unary(graph, "Neg",
                  with_integers(graph, "Pad", unary(graph, "Neg", x), 8, (int64_t[]){0, 0, h, w, 0, 0, h, w}));
        pool.pad = (Pair){0, 0};
    }
    const Name y = begin_node(graph, pool.average ? "AveragePool" : "MaxPool", &x, 1);
    put_window(graph, pool.kernel, pool.stride, pool.pad, (Pair){pool.pad.h + over.h, pool.pad.w + over.w});
    if (pool.average)
        onnx_node_integer(&graph->writer, "count_include_pad", !overhangs);
    return end_node(graph, y);
}

static Name put_batch_norm(Graph *graph, Name x) {
    Name inputs[5] = {x};
    for (size_t role = TENSOR_WEIGHT; role <= TENSOR_RUNNING_VARIANCE; role++)
        inputs[1 + role] = parameter(graph, (TensorRole)role, role == TENSOR_WEIGHT ? 1.0F : 0.0F);
    const Name y = begin_node(graph, "BatchNormalization", inputs, LENGTH(inputs));
    onnx_node_float(&graph->writer, "epsilon", graph->layer->norm.epsilon);
    return end_node(graph, y);
}

// ONNX's LRN is only across channels. Runtimes also refuse an alpha or beta of 0, with which the region is moot.
static Name put_lrn(Graph *graph, Name x) {
    const LrnShape *lrn = &graph->layer->lrn;
    if (!lrn->within && lrn->alpha != 0 && lrn->beta != 0) {
        const Name y = begin_node(graph, "LRN", &x, 1);
        onnx_node_integer(&graph->writer, "size", lrn->size);
        onnx_node_float(&graph->writer, "alpha", lrn->alpha);
        onnx_node_float(&graph->writer, "beta", lrn->beta);
        onnx_node_float(&graph->writer, "bias", lrn->k);
        return end_node(graph, y);
    }
    const Shape shape = graph->layer->shape;
    const PoolShape window = {0, shape, shape, {lrn->size, lrn->size}, {1, 1}, {lrn->size / 2, lrn->size / 2}, true};
    const Name mean_square = put_pool(graph, binary(graph, "Mul", x, x), window);
    const Name base = with_scalar(graph, "Add", with_scalar(graph, "Mul", mean_square, lrn->alpha), lrn->k);
    return binary(graph, "Mul", x, with_scalar(graph, "Pow", base, -lrn->beta));
}

static Name put_activation(Graph *graph, Name x) {
    const Activation activation = graph->layer->activation;
    switch (activation.kind) {
    case ACTIVATION_NONE:
    case ACTIVATION_COUNT:
        break;
    case ACTIVATION_RELU:
        return unary(graph, "Relu", x);
    case ACTIVATION_LEAKY_RELU: {
        const Name y = begin_node(graph, "LeakyRelu", &x, 1);
        onnx_node_float(&graph->writer, "alpha", activation.slope);
        return end_node(graph, y);
    }
    case ACTIVATION_TANH:
        return unary(graph, "Tanh", x);
    case ACTIVATION_SIGMOID:
        return unary(graph, "Sigmoid", x);
    case ACTIVATION_GELU: {
        const Name erf = unary(graph, "Erf", with_scalar(graph, "Div", x, (float)M_SQRT2));
        return with_scalar(graph, "Mul", binary(graph, "Mul", x, with_scalar(graph, "Add", erf, 1)), 0.5F);
    }
    case ACTIVATION_SILU:
        return binary(graph, "Mul", x, unary(graph, "Sigmoid", x));
    }
    return x;
}

static Name along_channels(Graph *graph, const char *operation, const Name *inputs, size_t count) {
    const Name y = begin_node(graph, operation, inputs, count);
    onnx_node_integer(&graph->writer, "axis", 1);
    return end_node(graph, y);
}

static bool is_flat(const Graph *graph, const Layer *layer) {
    if (layer->kind == LAYER_DENSE)
        return true;
    bool flat = layer->kind != LAYER_DATA && layer->kind != LAYER_CONV && layer->kind != LAYER_MAX_POOL &&
                layer->kind != LAYER_AVG_POOL && layer->kind != LAYER_LRN;
    for (size_t i = 0; i < layer->input_count; i++)
        flat = flat && graph->values[layer->inputs[i]].flat;
    return flat;
}

static Name put_layer(Graph *graph, bool flat) {
    const Layer *layer = graph->layer;
    Name inputs[NET_MAX_INPUTS] = {{""}};
    for (size_t i = 0; i < layer->input_count; i++)
        inputs[i] = input_as(graph, i, flat);
    switch (layer->kind) {
    case LAYER_DATA:
        return put_data(graph);
    case LAYER_CONV:
    case LAYER_DENSE:
        return put_linear(graph, inputs[0]);
    case LAYER_MAX_POOL:
    case LAYER_AVG_POOL:
        return put_pool(graph, inputs[0], layer->pool);
    case LAYER_BATCH_NORM:
        return put_batch_norm(graph, inputs[0]);
    case LAYER_LRN:
        return put_lrn(graph, inputs[0]);
    case LAYER_ACTIVATION:
        return put_activation(graph, inputs[0]);
    case LAYER_ADD:
        for (size_t i = 1; i < layer->input_count; i++)
            inputs[0] = binary(graph, "Add", inputs[0], inputs[i]);
        break;
    case LAYER_CONCAT:
        return along_channels(graph, "Concat", inputs, layer->input_count);
    case LAYER_SOFTMAX:
        return along_channels(graph, "Softmax", inputs, 1);
    case LAYER_DROPOUT:
    case LAYER_LOSS:
    case LAYER_ACCURACY:
        break;
    }
    return inputs[0];
}

static void put_output(Graph *graph, const Layer *layer, const Value *value) {
    const char *name = layer->section ? layer->section->name : "output";
    const size_t node = onnx_begin_node(&graph->writer, "Identity", name);
    onnx_node_input(&graph->writer, value->name.text);
    proto_end(&graph->writer, node);
    onnx_put_output(&graph->writer, name,
                    &(Dims){value->flat ? 1 : 3, {layer->shape.c, layer->shape.h, layer->shape.w}});
}

// The outputs are the net's own, then whatever else a loss reads or no layer does.
static void put_graph(Graph *graph) {
    const Net *net = graph->model->net;
    for (size_t i = 0; i < net->layer_count; i++) {
        const Layer *layer = graph->layer = &net->layers[i];
        if (layer->kind == LAYER_LOSS)
            graph->values[layer->inputs[0]].is_output = true;
        if (layer_is_head(layer))
            continue;
        for (size_t k = 0; k < layer->input_count; k++)
            graph->values[layer->inputs[k]].read = true;
        graph->names = 0;
        graph->values[i].flat = is_flat(graph, layer);
        graph->values[i].name = put_layer(graph, graph->values[i].flat);
    }
    put_output(graph, &net->layers[net->output], &graph->values[net->output]);
    for (size_t i = 1; i < net->layer_count; i++)
        if (i != net->output && !layer_is_head(&net->layers[i]) &&
            (graph->values[i].is_output || !graph->values[i].read))
            put_output(graph, &net->layers[i], &graph->values[i]);
}

static void put_metadata(ProtoWriter *writer, const Model *model) {
    const char *order = config_value(config_section(model->config, "data"), "channel_order");
    if (order)
        onnx_put_metadata(writer, "channel_order", order);
    const char *names = data_notes(model->data).class_names;
    char *classes = names ? text_as_utf8(names) : NULL;
    if (classes)
        onnx_put_metadata(writer, "classes", classes);
    writer->failed |= names && !classes;
    free(classes);
    DataFact facts[DATA_MAX_FACTS];
    const size_t count = data_describe_input(model->data, facts);
    for (size_t i = 0; i < count; i++)
        onnx_put_metadata(writer, facts[i].key, facts[i].text);
}

bool onnx_export(const Model *model, const char *path, Error *error) {
    Graph graph = {.model = model, .values = calloc(model->net->layer_count, sizeof(Value))};
    if (!graph.values)
        return fail_memory(error);
    const size_t start = onnx_begin_graph(&graph.writer, "ctrain");
    put_graph(&graph);
    proto_end(&graph.writer, start);
    put_metadata(&graph.writer, model);
    bool done = !graph.writer.failed || fail_memory(error);
    if (done && graph.writer.size > INT32_MAX)
        done = fail_input(error, "%s: an ONNX file holds at most 2 GiB; use a smaller net", path);
    done = done && file_write(path, graph.writer.data, graph.writer.size, error);
    free(graph.writer.data);
    free(graph.values);
    return done;
}
