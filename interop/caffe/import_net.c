// A net to sections: its source of data, and then each layer.
#include "interop/caffe/connect.h"

#include <stdlib.h>
#include <string.h>

static void add_source_blobs(Graph *graph, TextField *message, const char *field) {
    TextField *data = take_next(message, field, NULL), *label = data ? take_next(message, field, data) : NULL;
    if (data)
        add_blob(graph, data, (Blob){.section = "data", .shape = graph->t->input, .rank = graph->t->input_rank});
    const Shape input = graph->t->input;
    if (label && graph->t->masks)
        add_blob(graph, label, (Blob){.section = "label", .shape = {1, input.h, input.w}, .rank = 4});
    else if (label)
        add_blob(graph, label, (Blob){.section = "label", .shape = {1, 1, 1}, .rank = 2});
}

static bool has_layer(const Graph *graph, const char *type) {
    for (const Entry *entry = graph->layers.entries; entry < graph->layers.entries + graph->layers.count; entry++)
        if (strcmp(entry->type->type, type) == 0)
            return true;
    return false;
}

// Python code may yield anything. Only a net that enlarges its maps and scores their classes shows what that is.
static void translate_data_layers(const Graph *graph, TextField *train, TextField *test) {
    Translation *t = graph->t;
    TextField *const layers[] = {train ? train : test, test ? test : train};
    size_t coded = 0;
    for (size_t i = 0; i < LENGTH(layers); i++)
        coded += strcmp(take_layer_type(t, layers[i])->type, "Python") == 0;
    if (coded == 0)
        translate_data(t, train, test);
    else if (coded == LENGTH(layers) && has_layer(graph, "Deconvolution") && has_layer(graph, "SoftmaxWithLoss"))
        translate_python_data(t, train, test);
    else
        refuse(t, layers[strcmp(take_layer_type(t, layers[0])->type, "Python") != 0],
               "ctrain cannot run a Python layer; read the data with a Data, ImageData or Input layer");
}

static void translate_sources(Graph *graph, TextField *train_net, TextField *test_net) {
    Translation *t = graph->t;
    TextField *layers[2] = {NULL, NULL}, *input = NULL;
    // Caffe ignores an `input` that has no shape.
    if (prototxt_next(train_net, "input_dim", NULL) || prototxt_next(train_net, "input_shape", NULL))
        input = train_net;
    take_idle(train_net, (const char *[]){"input", NULL});
    for (Entry *entry = graph->layers.entries; entry < graph->layers.entries + graph->layers.count; entry++) {
        if (entry->type->role != ROLE_DATA)
            continue;
        const bool is_input = strcmp(entry->type->type, "Input") == 0;
        if (input || (is_input && (layers[0] || layers[1])) || (entry->phases & IN_TRAIN && layers[0]) ||
            (entry->phases & IN_TEST && layers[1]))
            refuse(t, entry->message,
                   "layer \"%s\" is a second source of data; ctrain has one, with a label, in each phase", entry->name);
        if (is_input && !(input = take_message(t, entry->message, "input_param")))
            refuse(t, entry->message, "the Input layer has no `input_param`; give it a shape");
        for (size_t phase = 0; phase < 2; phase++)
            if (entry->phases & 1U << phase)
                layers[phase] = entry->message;
    }
    if (input)
        translate_input(t, input, has_layer(graph, "SoftmaxWithLoss"));
    else if (layers[0] || layers[1])
        translate_data_layers(graph, layers[0], test_net ? layers[1] : NULL);
    else
        refuse(t, train_net, "no Data, ImageData or Input layer; give a Caffe net or solver prototxt");
    if (input == train_net)
        add_source_blobs(graph, train_net, "input");
    for (const Entry *entry = graph->layers.entries; entry < graph->layers.entries + graph->layers.count; entry++)
        if (entry->type->role == ROLE_DATA)
            add_source_blobs(graph, entry->message, "top");
}

typedef struct {
    const char *names[MAX_BLOBS];
    size_t count;
} ParameterNames;

static void refuse_shared_weights(Translation *t, ParameterNames *seen, const Entry *entry) {
    for (TextField *param = NULL; (param = prototxt_next(entry->message, "param", param));) {
        const char *name = param->value ? param->value : take_text(t, param, "name", "");
        for (size_t i = 0; i < seen->count; i++)
            if (strcmp(seen->names[i], name) == 0)
                refuse(t, param,
                       "layer \"%s\" shares the `param` \"%s\", and ctrain has no shared weights; another name would "
                       "give the layer weights of its own, and so another net",
                       entry->name, name);
        if (*name && seen->count < MAX_BLOBS)
            seen->names[seen->count++] = name;
    }
}

void translate_net(Translation *t, TextField *solver, PhaseNet train, PhaseNet test) {
    Graph *graph = calloc(1, sizeof *graph);
    if (!graph) {
        refuse_for_memory(t);
        return;
    }
    graph->t = t;
    graph->previous = "data";
    list_layers(t, &graph->layers, train, test);
    if (!t->failed) {
        list_mentions(graph);
        translate_sources(graph, train.net, test.net);
        translate_solver(t, solver);
    }
    ParameterNames parameters = {0};
    for (size_t i = 0; i < graph->layers.count && !t->failed; i++) {
        const Entry *entry = &graph->layers.entries[i];
        if (entry->phases && entry->type->role != ROLE_DATA) {
            refuse_shared_weights(t, &parameters, entry);
            connect_layer(graph, entry);
        }
        refuse_leftovers(t, entry->message);
    }
    free(graph);
}
