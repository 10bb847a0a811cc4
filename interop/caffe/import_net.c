// A net's graph to sections: Caffe's two phases become one net, and its blobs become the sections that yield them.
#include "interop/caffe/translation.h"

#include "net/net.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { IN_TRAIN = 1, IN_TEST = 2, IN_BOTH = 3 };
enum { MAX_BLOBS = 2 * NET_MAX_LAYERS };

typedef struct {
    TextField *message;
    const char *name;
    const CaffeLayerType *type;
    unsigned phases;
} Entry;

typedef struct {
    const char *name;
    const char *section; // or "data" or "label"; NULL once a Scale layer has absorbed it
    size_t width;        // values in a record; 0 if unknown
    bool vector;         // known to have one pixel
    bool flat;           // flattened, which only some readers can ignore
    bool open;           // nothing has read it and it has no activation, so its section may still take one
} Blob;

typedef struct {
    Translation *t;
    Entry entries[NET_MAX_LAYERS];
    size_t entry_count;
    Blob blobs[MAX_BLOBS]; // a name that is written again appears again
    size_t blob_count;
    const char *previous; // the section that a section without `input` reads
    const char *parameters[MAX_BLOBS];
    size_t parameter_count;
} Graph;

// A NetState is the net's own, and over it the solver's.
typedef struct {
    size_t phase;
    TextField *own, *solver;
} State;

static bool has_stage(const State *state, const char *stage) {
    TextField *const messages[] = {state->own, state->solver};
    for (size_t i = 0; i < LENGTH(messages); i++)
        for (TextField *field = NULL; (field = prototxt_next(messages[i], "stage", field));)
            if (field->value && strcmp(field->value, stage) == 0)
                return true;
    return false;
}

static bool meets_rule(Translation *t, const State *state, TextField *rule) {
    static const char *const phases[] = {"TRAIN", "TEST", NULL};
    const int64_t level =
        take_integer(t, state->solver, "level", take_integer(t, state->own, "level", 0, INT32_MIN), INT32_MIN);
    bool met = take_choice(t, rule, "phase", phases, state->phase) == state->phase;
    met &= level >= take_integer(t, rule, "min_level", level, INT32_MIN);
    met &= level <= take_integer(t, rule, "max_level", level, INT32_MIN);
    for (TextField *stage = NULL; (stage = take_next(rule, "stage", stage));)
        met &= has_stage(state, field_text(t, stage));
    for (TextField *stage = NULL; (stage = take_next(rule, "not_stage", stage));)
        met &= !has_stage(state, field_text(t, stage));
    return met;
}

static bool is_included(Translation *t, const State *state, TextField *layer) {
    bool included = !prototxt_next(layer, "include", NULL);
    for (TextField *rule = NULL; (rule = take_next(layer, "include", rule));)
        included |= meets_rule(t, state, rule);
    for (TextField *rule = NULL; (rule = take_next(layer, "exclude", rule));)
        included &= !meets_rule(t, state, rule);
    return included;
}

static State take_state(Translation *t, TextField *net, TextField *solver_state, size_t phase) {
    const State state = {phase, take_message(t, net, "state"), solver_state};
    take_idle(state.own, (const char *[]){"phase", "level", "stage", NULL});
    take_idle(state.solver, (const char *[]){"phase", "level", "stage", NULL});
    return state;
}

const char *data_source_of(Translation *t, PhaseNet net, bool test) {
    const State state = take_state(t, net.net, net.state, test);
    for (TextField *layer = NULL; (layer = prototxt_next(net.net, NULL, layer));) {
        TextField *settings = prototxt_next(layer, "data_param", NULL);
        const TextField *source =
            prototxt_next(settings ? settings : prototxt_next(layer, "image_data_param", NULL), "source", NULL);
        if (source && is_included(t, &state, layer))
            return field_text(t, source);
    }
    return "";
}

static void list_layers(Graph *graph, TextField *net, TextField *const states[2], unsigned phases) {
    Translation *t = graph->t;
    const State train = take_state(t, net, states[0], 0), test = take_state(t, net, states[1], 1);
    take_idle(net, (const char *[]){"name", "force_backward", "debug_info", NULL});
    for (TextField *layer = NULL; !t->failed && (layer = prototxt_next(net, NULL, layer));) {
        if (strcmp(layer->name, "layer") != 0 && strcmp(layer->name, "layers") != 0)
            continue;
        layer->used = true;
        const unsigned present =
            phases & ((is_included(t, &train, layer) ? IN_TRAIN : 0U) | (is_included(t, &test, layer) ? IN_TEST : 0U));
        if (!present)
            take_whole(layer);
        else if (graph->entry_count == NET_MAX_LAYERS)
            refuse(t, layer, "more than %d layers; use a smaller net", NET_MAX_LAYERS);
        else
            graph->entries[graph->entry_count++] =
                (Entry){layer, take_text(t, layer, "name", ""), take_layer_type(t, layer), present};
    }
}

// From `field` on, the first that bears on what the layer computes in a test; `end` if there is none.
static const TextField *next_telling(const TextField *field, const TextField *end) {
    static const char *const silent[] = {"include",          "exclude",       "param",       "blobs_lr",
                                         "weight_decay",     "weight_filler", "bias_filler", "filler",
                                         "batch_norm_param", "dropout_param", "loss_weight"};
    for (size_t i = 0; field < end && i < LENGTH(silent); i++) {
        if (strcmp(field->name, silent[i]) == 0)
            return next_telling(field + field->descendants + 1, end);
    }
    return field;
}

static bool compute_alike(const TextField *first, const TextField *second) {
    const TextField *a_end = first + first->descendants + 1, *b_end = second + second->descendants + 1;
    for (const TextField *a = first + 1, *b = second + 1;; a++, b++) {
        a = next_telling(a, a_end);
        b = next_telling(b, b_end);
        if (a == a_end || b == b_end)
            return a == a_end && b == b_end;
        if (strcmp(a->name, b->name) != 0 || strcmp(a->value ? a->value : "", b->value ? b->value : "") != 0)
            return false;
    }
}

// A layer that is written once for each phase becomes one.
static void merge_twins(Graph *graph) {
    Entry *end = graph->entries + graph->entry_count;
    for (Entry *test = graph->entries; test < end; test++) {
        for (Entry *train = graph->entries; train < end && test->phases == IN_TEST; train++) {
            if (train->phases != IN_TRAIN || train->type->role == ROLE_DATA || strcmp(train->name, test->name) != 0)
                continue;
            if (!compute_alike(train->message, test->message))
                refuse(graph->t, test->message,
                       "layer \"%s\" differs from its training form on line %zu; ctrain has one "
                       "net for both phases, so write them alike",
                       test->name, train->message->line);
            take_whole(test->message);
            train->phases = IN_BOTH;
            test->phases = 0;
        }
    }
}

static Blob *find_blob(Graph *graph, const char *name) {
    for (size_t i = graph->blob_count; i-- > 0;)
        if (strcmp(graph->blobs[i].name, name) == 0)
            return &graph->blobs[i];
    return NULL;
}

static void add_blob(Graph *graph, const TextField *top, Blob blob) {
    blob.name = field_text(graph->t, top);
    if (graph->blob_count == MAX_BLOBS)
        refuse(graph->t, top, "more than %d blobs; use a smaller net", MAX_BLOBS);
    else
        graph->blobs[graph->blob_count++] = blob;
}

static void add_source_blobs(Graph *graph, TextField *message, const char *field) {
    TextField *data = take_next(message, field, NULL), *label = data ? take_next(message, field, data) : NULL;
    if (data)
        add_blob(graph, data, (Blob){.section = "data"});
    if (label)
        add_blob(graph, label, (Blob){.section = "label", .width = 1});
}

static void translate_sources(Graph *graph, TextField *train_net, TextField *test_net) {
    Translation *t = graph->t;
    TextField *layers[2] = {NULL, NULL}, *input = prototxt_next(train_net, "input", NULL) ? train_net : NULL;
    add_source_blobs(graph, train_net, "input");
    for (Entry *entry = graph->entries; entry < graph->entries + graph->entry_count; entry++) {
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
        add_source_blobs(graph, entry->message, "top");
    }
    if (input)
        translate_input(t, input);
    else if (layers[0] || layers[1])
        translate_data(t, layers[0], test_net ? layers[1] : NULL);
    else
        refuse(t, train_net, "no Data, ImageData or Input layer; give a Caffe net or solver prototxt");
}

typedef struct {
    char text[NET_MAX_NAME];
} SectionName;

static bool is_free(const Graph *graph, const char *name) {
    return *name && !net_name_is_reserved(name) && !config_section(&graph->t->config, name);
}

// Caffe's name, unless a config cannot hold it or has it already.
static SectionName name_section(const Graph *graph, const Entry *entry) {
    SectionName stem, name;
    snprintf(stem.text, sizeof stem.text - 16, "%s", *entry->name ? entry->name : entry->type->type);
    for (char *c = stem.text; *c; c++)
        if ((unsigned char)*c < 0x80 && !isalnum((unsigned char)*c) && !strchr("_-./+", *c))
            *c = '_';
    name = stem;
    for (int number = 1; !is_free(graph, name.text); number++) {
        for (char *dot; (dot = strchr(stem.text, '.'));)
            *dot = '_';
        snprintf(name.text, sizeof name.text, "%.*s_%d", NET_MAX_NAME - 16, stem.text, number);
    }
    return name;
}

// NULL after a refusal.
static Blob *take_bottom(Graph *graph, const Entry *entry, const TextField *bottom, bool is_target) {
    Blob *blob = find_blob(graph, field_text(graph->t, bottom));
    const LayerRole role = entry->type->role;
    if (!blob)
        refuse(graph->t, bottom, "no earlier layer yields \"%s\"; correct the name", field_text(graph->t, bottom));
    else if (!blob->section)
        refuse(graph->t, bottom,
               "ctrain joins BatchNorm and Scale, so \"%s\" between them cannot be read; read the Scale layer's top",
               blob->name);
    else if (is_target && strcmp(blob->section, "label") != 0 && strcmp(blob->section, "data") != 0)
        refuse(graph->t, bottom, "layer \"%s\" compares with \"%s\"; ctrain imports only the label or the data there",
               entry->name, blob->name);
    else if (!is_target && role != ROLE_ALIAS && strcmp(blob->section, "label") == 0)
        refuse(graph->t, bottom,
               "layer \"%s\" reads the label, which in ctrain only losses and accuracies do, as their second `bottom`",
               entry->name);
    else if (blob->flat && role == ROLE_TENSOR && strcmp(entry->type->type, "InnerProduct") != 0)
        refuse(graph->t, bottom,
               "ctrain has no %s of a flattened map; remove the Flatten only if the map is 1x1, as the net is "
               "otherwise another",
               entry->type->type);
    return graph->t->failed ? NULL : blob;
}

static void translate_settings(Graph *graph, const Entry *entry, LayerSite site) {
    site.layer = entry->message;
    site.settings = take_message(graph->t, entry->message, entry->type->settings);
    take(graph->t, site.settings, "engine");
    if (entry->type->translate)
        entry->type->translate(graph->t, &site);
}

// Opens a section whose `type` comes first and `input` next. The result lives as long as the config.
static const char *open_section(Graph *graph, const Entry *entry) {
    const SectionName name = name_section(graph, entry);
    put(graph->t, name.text, "type", "%s", entry->type->type);
    const ConfigSection *section = config_section(&graph->t->config, name.text);
    return section ? section->name : "";
}

static void translate_head(Graph *graph, const Entry *entry, TextField *bottom, Blob *scores) {
    Translation *t = graph->t;
    const TextField *second = take_next(entry->message, "bottom", bottom);
    const Blob *target = second ? take_bottom(graph, entry, second, true) : NULL;
    if (!target) {
        refuse(t, entry->message, "layer \"%s\" needs a second `bottom`, such as the label; add it", entry->name);
        return;
    }
    const char *section = open_section(graph, entry);
    if (strcmp(scores->section, graph->previous) != 0)
        put(t, section, "input", "%s", scores->section);
    if (strcmp(target->section, "label") != 0)
        put(t, section, "target", "%s", target->section);
    translate_settings(graph, entry,
                       (LayerSite){.section = section, .width = target->width ? target->width : scores->width});
    if (entry->phases == IN_TEST && strcmp(entry->type->type, "Accuracy") != 0)
        put(t, section, "weight", "0");
    take_next(entry->message, "top", NULL);
    scores->open = false;
}

static void translate_alias(Graph *graph, const Entry *entry, Blob *input) {
    translate_settings(graph, entry, (LayerSite){0});
    input->open = false;
    Blob output = *input;
    output.flat |= !output.vector && strcmp(entry->type->type, "Flatten") == 0;
    for (TextField *top = NULL; (top = take_next(entry->message, "top", top));)
        add_blob(graph, top, output);
    if (strcmp(entry->type->type, "Silence") == 0)
        take_idle(entry->message, (const char *[]){"bottom", NULL});
}

static void translate_scale_layer(Graph *graph, const Entry *entry, const TextField *top, Blob *input) {
    const Blob output = *input;
    const ConfigSection *norm = config_section(&graph->t->config, input->section);
    const char *affine = config_value(norm, "affine");
    if (!input->open || !affine || strcmp(affine, "none") != 0)
        refuse(graph->t, entry->message,
               "layer \"%s\": ctrain has Scale only directly after a BatchNorm that nothing else reads; for the same "
               "net, put in its place a Convolution with kernel 1 and a `group` for each channel",
               entry->name);
    translate_settings(graph, entry, (LayerSite){.section = input->section, .fused = true});
    put(graph->t, input->section, "caffe_scale_name", "%s", entry->name);
    input->section = NULL;
    add_blob(graph, top, output);
}

static void translate_section(Graph *graph, const Entry *entry, const TextField *top, TextField *bottom, Blob *input) {
    Translation *t = graph->t;
    Blob output = entry->type->role == ROLE_TENSOR ? (Blob){0} : *input;
    const char *section = output.section = open_section(graph, entry);
    const bool joins = strcmp(entry->type->type, "Eltwise") == 0 || strcmp(entry->type->type, "Concat") == 0;
    const bool vector = input->vector;
    const bool listed = joins || strcmp(input->section, graph->previous) != 0;
    while (input) {
        input->open = false;
        if (listed)
            put_more(t, section, "input", "%s", input->section);
        bottom = joins ? take_next(entry->message, "bottom", bottom) : NULL;
        input = bottom ? take_bottom(graph, entry, bottom, false) : NULL;
    }
    translate_settings(graph, entry, (LayerSite){.section = section});
    const ConfigSection *made = config_section(&t->config, section);
    const char *units = config_value(made, "units");
    if (units)
        output.width = strtoul(units, NULL, 10);
    output.vector = units || config_value(made, "global") || (vector && !config_value(made, "pad"));
    const bool has_weights = units || config_value(made, "filters") || config_value(made, "affine");
    if (has_weights && strcmp(section, entry->name) != 0)
        put(t, section, "caffe_name", "%s", entry->name);
    output.open = entry->type->role != ROLE_ACTIVATION;
    add_blob(graph, top, output);
    graph->previous = section;
}

static void refuse_shared_weights(Graph *graph, const Entry *entry) {
    for (TextField *param = NULL; (param = prototxt_next(entry->message, "param", param));) {
        const char *name = param->value ? param->value : take_text(graph->t, param, "name", "");
        for (size_t i = 0; i < graph->parameter_count; i++)
            if (strcmp(graph->parameters[i], name) == 0)
                refuse(graph->t, param,
                       "layer \"%s\" shares the `param` \"%s\", and ctrain has no shared weights; another name would "
                       "give the layer weights of its own, and so another net",
                       entry->name, name);
        if (*name && graph->parameter_count < MAX_BLOBS)
            graph->parameters[graph->parameter_count++] = name;
    }
}

static void translate_layer(Graph *graph, const Entry *entry) {
    Translation *t = graph->t;
    const LayerRole role = entry->type->role;
    refuse_shared_weights(graph, entry);
    TextField *bottom = take_next(entry->message, "bottom", NULL), *top = take_next(entry->message, "top", NULL);
    if (!bottom || (!top && role != ROLE_HEAD && role != ROLE_ALIAS)) {
        refuse(t, entry->message, "layer \"%s\" needs a `bottom` and a `top`; add them", entry->name);
        return;
    }
    Blob *input = take_bottom(graph, entry, bottom, false);
    if (!input)
        return;
    const Blob *replaced = top && role != ROLE_HEAD ? find_blob(graph, field_text(t, top)) : NULL;
    if (replaced && entry->phases != IN_BOTH && role != ROLE_ELEMENTWISE)
        refuse(t, entry->message,
               "layer \"%s\" changes \"%s\" in one phase only; ctrain has one net for both, so give the layer to both "
               "phases or to neither, which changes one of them",
               entry->name, replaced->name);
    if (role == ROLE_HEAD) {
        translate_head(graph, entry, bottom, input);
    } else if (role == ROLE_ALIAS) {
        translate_alias(graph, entry, input);
    } else if (role == ROLE_SCALE) {
        translate_scale_layer(graph, entry, top, input);
    } else if (role == ROLE_ACTIVATION && replaced == input && input->open) {
        translate_settings(graph, entry, (LayerSite){.section = input->section, .fused = true});
        input->open = false;
    } else {
        translate_section(graph, entry, top, bottom, input);
    }
}

void translate_net(Translation *t, TextField *solver, PhaseNet train, PhaseNet test) {
    TextField *train_net = train.net, *test_net = test.net, *const states[] = {train.state, test.state};
    Graph *graph = calloc(1, sizeof *graph);
    if (!graph) {
        refuse_for_memory(t);
        return;
    }
    graph->t = t;
    graph->previous = "data";
    const bool two_nets = test_net && test_net != train_net;
    list_layers(graph, train_net, states, test_net == train_net ? IN_BOTH : IN_TRAIN);
    if (two_nets)
        list_layers(graph, test_net, states, IN_TEST);
    for (size_t i = 0; !test_net && i < graph->entry_count; i++)
        graph->entries[i].phases = IN_BOTH;
    if (!t->failed) {
        merge_twins(graph);
        translate_sources(graph, train_net, test_net);
        translate_solver(t, solver);
    }
    for (const Entry *entry = graph->entries; entry < graph->entries + graph->entry_count && !t->failed; entry++) {
        if (entry->phases && entry->type->role != ROLE_DATA)
            translate_layer(graph, entry);
        refuse_leftovers(t, entry->message);
    }
    free(graph);
}
