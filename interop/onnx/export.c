// A net as an ONNX model for inference, from stored values to what its losses read.
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "data/description.h"
#include "data/labels.h"
#include "interop/format.h"
#include "interop/onnx/formula.h"
#include "interop/onnx/free_sides.h"
#include "interop/onnx/import.h"

#include <stdlib.h>

// The whole mean, with the mean image's centre where there is one.
static OnnxName put_mean(OnnxGraph *graph) {
    const BatchLayout *layout = graph->model->layout;
    const Shape stored = layout->data.stored, shape = layout->data.shape;
    if (!layout->mean_image)
        return onnx_constant(graph, (Dims){3, {shape.c, 1, 1}}, layout->mean);
    float *mean = malloc(shape_size(shape) * sizeof *mean);
    graph->writer.failed |= !mean;
    if (!mean)
        return (OnnxName){""};
    // Where the net's shape is the larger, these wrap around, and so lead outside the record in the padding.
    const size_t top = stored.h >= shape.h ? (stored.h - shape.h) / 2 : 0 - divide_up(shape.h - stored.h, 2);
    const size_t left = stored.w >= shape.w ? (stored.w - shape.w) / 2 : 0 - divide_up(shape.w - stored.w, 2);
    for (size_t i = 0; i < shape_size(shape); i++) {
        const size_t c = i / shape_pixels(shape), row = top + i / shape.w % shape.h, column = left + i % shape.w;
        mean[i] = layout->mean[c];
        if (row < stored.h && column < stored.w)
            mean[i] += layout->mean_image[(c * stored.h + row) * stored.w + column];
    }
    const OnnxName name = onnx_constant(graph, (Dims){3, {shape.c, shape.h, shape.w}}, mean);
    free(mean);
    return name;
}

static OnnxName put_data(OnnxGraph *graph) {
    const Shape shape = graph->layer->shape;
    const OnnxName data = {"data"};
    onnx_put_input(&graph->writer, data.text, &(Dims){3, {shape.c, shape.h, shape.w}},
                   graph->size_steps.h ? ONNX_SIDES_OF_INPUT : ONNX_SIDES_FIXED);
    if (model_takes_raw_input(graph->model))
        return data;
    const OnnxName centred = onnx_formula(graph, "Sub(x, x1)", (OnnxName[]){data, put_mean(graph)}, 2);
    const OnnxName scale = onnx_constant(graph, (Dims){3, {shape.c, 1, 1}}, graph->model->layout->scale);
    return onnx_formula(graph, "Mul(x, x1)", (OnnxName[]){centred, scale}, 2);
}

static bool put_layer(OnnxGraph *graph, OnnxValue *value, Error *error) {
    const OnnxValue *values = graph->values;
    const Layer *layer = graph->layer;
    if (!layer->type->onnx)
        return fail_config(error, layer->section, NULL, "`%s` has no export to ONNX", layer->type->name);
    value->flat = layer_is(layer, TRAIT_FLATTENS | TRAIT_PER_PIXEL);
    for (size_t i = 0; i < layer->input_count; i++)
        value->flat &= values[layer->inputs[i]].flat || layer_is(layer, TRAIT_FLATTENS);
    graph->flat = value->flat;
    OnnxName inputs[NET_MAX_INPUTS];
    for (size_t i = 0; i < layer->input_count; i++) {
        const OnnxValue *input = &values[layer->inputs[i]];
        const char *reshape = value->flat ? "Flatten(x)" : "Unsqueeze(x, [2, 3])";
        inputs[i] = onnx_formula(graph, input->flat == value->flat ? "x" : reshape, &input->name, 1);
    }
    char *formula = onnx_formula_of(layer);
    if (!formula)
        return fail_memory(error);
    value->name = onnx_formula(graph, formula, inputs, layer->input_count);
    const bool done = !graph->malformed ||
                      fail_machine(error, "the ONNX formula of `%s` is malformed: %s", layer->type->name, formula);
    free(formula);
    return done;
}

// Numbers that the net has learnt standardised leave the graph in their own units.
static OnnxName put_units(OnnxGraph *graph, const Layer *layer, const OnnxValue *value, const Dims *dims) {
    const Data *data = graph->model->data;
    const size_t count = shape_size(layer->shape);
    if (!value->is_label || !data_labels_are_standardised(data) || count != data_label_count(data))
        return value->name;
    float *factors = malloc(2 * count * sizeof *factors);
    graph->writer.failed |= !factors;
    if (!factors)
        return value->name;
    for (size_t i = 0; i < count; i++) {
        factors[i] = (float)data_label_units(data, i).factor;
        factors[count + i] = (float)data_label_units(data, i).offset;
    }
    graph->layer = layer;
    graph->names = value->names;
    const OnnxName factor = onnx_constant(graph, *dims, factors);
    const OnnxName offset = onnx_constant(graph, *dims, factors + count);
    free(factors);
    return onnx_formula(graph, "Add(Mul(x0, x1), x2)", (OnnxName[]){value->name, factor, offset}, 3);
}

static void put_output(OnnxGraph *graph, const Layer *layer, const OnnxValue *value) {
    const char *name = layer->section ? layer->section->name : "output";
    const Dims dims = {value->flat ? 1 : 3, {layer->shape.c, layer->shape.h, layer->shape.w}};
    const OnnxName result = put_units(graph, layer, value, &dims);
    const size_t node = onnx_begin_node(&graph->writer, "Identity", name);
    onnx_node_input(&graph->writer, result.text);
    proto_end(&graph->writer, node);
    onnx_put_output(&graph->writer, name, &dims,
                    !graph->size_steps.h ? ONNX_SIDES_FIXED
                    : value->is_mask     ? ONNX_SIDES_OF_INPUT
                                         : ONNX_SIDES_UNKNOWN);
}

// The outputs are the net's own, and whatever else a loss reads or no layer does.
static void mark_outputs(const Net *net, OnnxValue *values) {
    for (size_t i = net->layer_count; i-- > 1;) {
        const Layer *layer = &net->layers[i];
        values[layer->inputs[0]].is_output |= layer_is(layer, TRAIT_LOSS);
        values[layer->inputs[0]].is_label |= layer_is(layer, TRAIT_LOSS) && layer->head.target != NET_NONE;
        values[layer->inputs[0]].is_mask |= layer_is_head(layer) && layer->head.per_pixel;
        if (layer_is_head(layer))
            continue;
        values[i].is_label |= i == net->output;
        values[i].is_output |= i == net->output || !values[i].read;
        for (size_t k = 0; k < layer->input_count; k++)
            values[layer->inputs[k]].read = true;
    }
}

static bool put_graph(OnnxGraph *graph, Error *error) {
    OnnxValue *values = graph->values;
    const Net *net = graph->model->net;
    mark_outputs(net, values);
    graph->layer = &net->layers[0];
    values[0].name = put_data(graph);
    for (size_t i = 1; i < net->layer_count; i++) {
        graph->layer = &net->layers[i];
        graph->is_output = values[net_find_section(net, graph->layer->section->name)].is_output;
        graph->names = 0;
        if (!layer_is_head(graph->layer) && !put_layer(graph, &values[i], error))
            return false;
        values[i].names = graph->names;
    }
    put_output(graph, &net->layers[net->output], &values[net->output]);
    for (size_t i = 1; i < net->layer_count; i++)
        if (i != net->output && values[i].is_output)
            put_output(graph, &net->layers[i], &values[i]);
    return true;
}

static void put_size(ProtoWriter *writer, const char *key, size_t height, size_t width) {
    char text[64];
    snprintf(text, sizeof text, "%zux%zu", height, width);
    onnx_put_metadata(writer, key, text);
}

// Which sizes a segmenter takes, and how its scores become a mask.
static void put_segmenter_metadata(OnnxGraph *graph, const Layer *head) {
    const Shape own = graph->model->net->layers[0].shape;
    const Pair steps = graph->size_steps;
    char rule[128] = "at each pixel, the class with the highest score";
    if (head->shape.c == 1)
        snprintf(rule, sizeof rule, "1 where the sigmoid of the score is above %.9g, otherwise 0",
                 net_threshold(graph->model->net, head));
    onnx_put_metadata(&graph->writer, "mask", rule);
    if (!steps.h) {
        log_warning("a layer of this net suits only images of %zux%zu, so the export has that height and width", own.h,
                    own.w);
        return;
    }
    put_size(&graph->writer, ONNX_TRAINED_SIZE, own.h, own.w);
    put_size(&graph->writer, "size_multiple", steps.h, steps.w);
    if (own.h % steps.h || own.w % steps.w)
        put_size(&graph->writer, "size_remainder", own.h % steps.h, own.w % steps.w);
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

static bool export(const Model *model, const char *path, Error *error) {
    OnnxValue *values = calloc(model->net->layer_count, sizeof *values);
    OnnxGraph graph = {.model = model, .values = values, .size_steps = onnx_size_steps(model)};
    const size_t start = onnx_begin_graph(&graph.writer, "ctrain");
    bool done = values ? put_graph(&graph, error) : fail_memory(error);
    proto_end(&graph.writer, start);
    put_metadata(&graph.writer, model);
    if (done && net_mask_head(model->net))
        put_segmenter_metadata(&graph, net_mask_head(model->net));
    done = done && (!graph.writer.failed || fail_memory(error));
    if (done && graph.writer.size > INT32_MAX)
        done = fail_input(error, "%s: an ONNX file holds at most 2 GiB; use a smaller net", path);
    done = done && file_write(path, graph.writer.data, graph.writer.size, error);
    free(graph.writer.data);
    free(values);
    return done;
}

const InteropFormat onnx_format = {"onnx", ".onnx", true, .import_model = onnx_import, .export = export};
