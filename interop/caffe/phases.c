#include "interop/caffe/phases.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TYPES_NAMED = 12, MAX_LAYERS_NAMED = 3 };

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

static void list_net(Translation *t, LayerList *list, TextField *net, TextField *const states[2], unsigned phases) {
    const State train = take_state(t, net, states[0], 0), test = take_state(t, net, states[1], 1);
    take_idle(net, (const char *[]){"name", "force_backward", "debug_info", "engine", NULL});
    for (TextField *layer = NULL; !t->failed && (layer = prototxt_next(net, NULL, layer));) {
        if (strcmp(layer->name, "layer") != 0 && strcmp(layer->name, "layers") != 0)
            continue;
        layer->used = true;
        const unsigned present =
            phases & ((is_included(t, &train, layer) ? IN_TRAIN : 0U) | (is_included(t, &test, layer) ? IN_TEST : 0U));
        if (!present)
            take_whole(layer);
        else if (list->count == NET_MAX_LAYERS)
            refuse(t, layer, "more than %d layers; use a smaller net", NET_MAX_LAYERS);
        else
            list->entries[list->count++] =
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
static void merge_twins(Translation *t, LayerList *list) {
    Entry *end = list->entries + list->count;
    for (Entry *test = list->entries; test < end; test++) {
        for (Entry *train = list->entries; train < end && test->phases == IN_TEST; train++) {
            if (train->phases != IN_TRAIN || train->type->role == ROLE_DATA || strcmp(train->name, test->name) != 0)
                continue;
            if (!compute_alike(train->message, test->message))
                refuse(t, test->message,
                       "layer \"%s\" differs from its training form on line %zu; ctrain has one "
                       "net for both phases, so write them alike",
                       test->name, train->message->line);
            take_whole(test->message);
            train->phases = IN_BOTH;
            test->phases = 0;
        }
    }
}

static const char *unknown_type(const Entry *entry) {
    return entry->type ? NULL : prototxt_next(entry->message, "type", NULL)->value;
}

// As in `Crop ("crop1" on line 40, "crop2" on line 52)`.
static void print_layers_of_type(FILE *out, const Entry *first, const Entry *end) {
    const char *type = unknown_type(first);
    size_t count = 0;
    fprintf(out, "%.40s (", type);
    for (const Entry *entry = first; entry < end; entry++)
        if (!entry->type && strcmp(unknown_type(entry), type) == 0 && count++ < MAX_LAYERS_NAMED)
            fprintf(out, "%s\"%.50s\" on line %zu", entry == first ? "" : ", ", entry->name, entry->message->line);
    if (count > MAX_LAYERS_NAMED)
        fprintf(out, " and %zu more", count - MAX_LAYERS_NAMED);
    fputc(')', out);
}

static void refuse_unknown_types(Translation *t, const LayerList *list) {
    const Entry *end = list->entries + list->count, *first = list->entries;
    while (first < end && first->type)
        first++;
    if (first == end)
        return;
    char *text = NULL;
    size_t size, count = 0;
    FILE *out = open_memstream(&text, &size);
    const char *named[MAX_TYPES_NAMED + 1] = {NULL};
    for (const Entry *entry = first; out && entry < end; entry++) {
        if (entry->type || name_is_among(unknown_type(entry), named))
            continue;
        if (count == MAX_TYPES_NAMED) {
            fputs(", and others", out);
            break;
        }
        fputs(count ? ", " : "", out);
        named[count++] = unknown_type(entry);
        print_layers_of_type(out, entry, end);
    }
    if (!out || fclose(out) != 0)
        refuse_for_memory(t);
    else
        refuse(t, first->message, "ctrain has no layer of type %s; use types that docs/caffe.md lists", text);
    free(text);
}

void list_layers(Translation *t, LayerList *list, PhaseNet train, PhaseNet test) {
    TextField *const states[] = {train.state, test.state};
    list_net(t, list, train.net, states, test.net == train.net ? IN_BOTH : IN_TRAIN);
    if (test.net && test.net != train.net)
        list_net(t, list, test.net, states, IN_TEST);
    for (size_t i = 0; !test.net && i < list->count; i++)
        list->entries[i].phases = IN_BOTH;
    if (!t->failed)
        refuse_unknown_types(t, list);
    if (!t->failed)
        merge_twins(t, list);
}
