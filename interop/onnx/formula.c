#include "interop/onnx/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_LISTED = PERMUTE_MAX_AXES + 1 };

typedef struct {
    size_t count;
    int64_t integers[MAX_LISTED];
    float floats[MAX_LISTED]; // the same numbers
} List;

typedef struct {
    OnnxGraph *graph;
    const char *next;
    const OnnxName *inputs;
    size_t input_count;
    OnnxName previous; // the last step's result
} Parser;

// No section's name holds a bracket, so these differ from the outputs' names.
static OnnxName new_name(OnnxGraph *graph) {
    OnnxName name;
    snprintf(name.text, sizeof name.text, "%s[%zu]", graph->layer->name, graph->names++);
    return name;
}

OnnxName onnx_constant(OnnxGraph *graph, Dims dims, const float *values) {
    const OnnxName name = new_name(graph);
    onnx_put_floats(&graph->writer, name.text, &dims, values);
    return name;
}

static bool accept(Parser *parser, const char *text) {
    const bool found = strncmp(parser->next, text, strlen(text)) == 0;
    parser->next += found ? strlen(text) : 0;
    return found;
}

static size_t word_length(const char *text) {
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
}

static OnnxName take_word(Parser *parser) {
    OnnxName word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)word_length(parser->next), parser->next);
    parser->next += strlen(word.text);
    return word;
}

static double take_number(Parser *parser) {
    char *end = NULL;
    const double number = strtod(parser->next, &end);
    parser->graph->malformed |= end == parser->next;
    parser->next = end;
    return number;
}

// After the opening bracket.
static List take_list(Parser *parser) {
    List list = {0};
    do {
        const double number = take_number(parser);
        list.integers[list.count] = (int64_t)number;
        list.floats[list.count++] = (float)number;
    } while (list.count < MAX_LISTED && accept(parser, ", "));
    parser->graph->malformed |= !accept(parser, "]");
    return list;
}

static bool float_is_next(const Parser *parser) {
    return parser->next[strspn(parser->next, "-0123456789")] == '.';
}

static void put_attribute(Parser *parser) {
    ProtoWriter *writer = &parser->graph->writer;
    const OnnxName name = take_word(parser);
    parser->graph->malformed |= !accept(parser, "=");
    if (accept(parser, "[")) {
        const List list = take_list(parser);
        onnx_node_integers(writer, name.text, list.count, list.integers);
    } else if (isalpha((unsigned char)*parser->next))
        onnx_node_text(writer, name.text, take_word(parser).text);
    else if (float_is_next(parser))
        onnx_node_float(writer, name.text, (float)take_number(parser));
    else
        onnx_node_integer(writer, name.text, (int64_t)take_number(parser));
}

static OnnxName put_copies(OnnxGraph *graph, float value, size_t count) {
    float *values = malloc(count * sizeof *values);
    graph->writer.failed |= !values;
    if (!values)
        return (OnnxName){""};
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    const OnnxName name = onnx_constant(graph, (Dims){1, {count}}, values);
    free(values);
    return name;
}

static OnnxName put_tensor(Parser *parser, const char *word) {
    OnnxGraph *graph = parser->graph;
    const Layer *layer = graph->layer;
    const bool spreads = accept(parser, "[c]") && !graph->flat;
    const float absent = accept(parser, "|") ? (float)take_number(parser) : NAN;
    size_t role = 0;
    while (role < LAYER_MAX_TENSORS && (!layer->type->tensors[role] || strcmp(layer->type->tensors[role], word) != 0))
        role++;
    graph->malformed |= role == LAYER_MAX_TENSORS;
    const NetTensor *tensor = graph->malformed ? NULL : layer_tensor(graph->model->net, layer, role);
    if (!tensor)
        return isnan(absent) ? (OnnxName){""} : put_copies(graph, absent, layer->shape.c);
    OnnxName name;
    snprintf(name.text, sizeof name.text, "%s", tensor->name);
    if (graph->is_output && strcmp(tensor->name, layer->name) == 0)
        name = new_name(graph);
    const Dims dims = spreads ? (Dims){3, {tensor->count, 1, 1}} : tensor_dims(tensor);
    onnx_put_floats(&graph->writer, name.text, &dims, graph->model->values + tensor->offset);
    return name;
}

static OnnxName put_term(Parser *parser);

// After the opening parenthesis.
static OnnxName put_node(Parser *parser, const char *operation) {
    OnnxGraph *graph = parser->graph;
    OnnxName inputs[NET_MAX_INPUTS];
    size_t count = 0;
    bool more = true;
    for (; more && count < LENGTH(inputs) && parser->next[word_length(parser->next)] != '=';
         more = accept(parser, ", ")) {
        const bool skipped = accept(parser, "_");
        inputs[count] = skipped ? (OnnxName){""} : put_term(parser);
        count += skipped || inputs[count].text[0] != '\0';
    }
    const OnnxName output = new_name(graph);
    const size_t node = onnx_begin_node(&graph->writer, operation, output.text);
    for (size_t i = 0; i < count; i++)
        onnx_node_input(&graph->writer, inputs[i].text);
    for (; more; more = accept(parser, ", "))
        put_attribute(parser);
    graph->malformed |= !accept(parser, ")");
    proto_end(&graph->writer, node);
    return output;
}

// After the opening bracket.
static OnnxName put_list(Parser *parser) {
    const bool floats = float_is_next(parser);
    const List list = take_list(parser);
    if (floats)
        return onnx_constant(parser->graph, (Dims){1, {list.count}}, list.floats);
    const OnnxName name = new_name(parser->graph);
    onnx_put_integers(&parser->graph->writer, name.text, list.count, list.integers);
    return name;
}

// After the @.
static OnnxName put_earlier_layer(Parser *parser) {
    OnnxGraph *graph = parser->graph;
    const size_t layer = (size_t)take_number(parser);
    graph->malformed |= layer >= (size_t)(graph->layer - graph->model->net->layers);
    if (graph->malformed)
        return (OnnxName){""};
    const OnnxValue *value = &graph->values[layer];
    return onnx_formula(graph, value->flat ? "Unsqueeze(x, [2, 3])" : "x", &value->name, 1);
}

static OnnxName put_term(Parser *parser) {
    if (accept(parser, "["))
        return put_list(parser);
    if (accept(parser, "@"))
        return put_earlier_layer(parser);
    if (accept(parser, "sides(")) {
        const OnnxName image = put_term(parser);
        parser->graph->malformed |= !accept(parser, ")");
        return onnx_formula(parser->graph, "Slice(Shape(x), [2], [4])", &image, 1);
    }
    if (!isalpha((unsigned char)*parser->next)) {
        const float value = (float)take_number(parser);
        return accept(parser, "*") ? put_copies(parser->graph, value, (size_t)take_number(parser))
                                   : onnx_constant(parser->graph, (Dims){0}, &value);
    }
    const OnnxName word = take_word(parser);
    if (accept(parser, "("))
        return put_node(parser, word.text);
    if (strcmp(word.text, "y") == 0)
        return parser->previous;
    char *end = NULL;
    const size_t input = strtoul(word.text + 1, &end, 10);
    return word.text[0] == 'x' && !*end && input < parser->input_count ? parser->inputs[input]
                                                                       : put_tensor(parser, word.text);
}

OnnxName onnx_formula(OnnxGraph *graph, const char *formula, const OnnxName *inputs, size_t input_count) {
    Parser parser = {graph, formula, inputs, input_count, {""}};
    do
        parser.previous = put_term(&parser);
    while (accept(&parser, "; "));
    graph->malformed |= *parser.next != '\0';
    return parser.previous;
}
