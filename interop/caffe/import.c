#include "interop/caffe/import.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "interop/caffe/phases.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PROTOTXT_BYTES = 16 << 20, MAX_TEST_NETS = 64 };

// A net that a solver names or holds.
typedef struct {
    TextField *message;
    char *path;
    Prototxt parsed;
} SolverNet;

// Caffe takes the path from its working folder, which is seldom ctrain's. Where it is found tells that folder.
static char *locate_net(Translation *t, const TextField *field) {
    const char *path = field_text(t, field);
    char *root = find_root(t, path), *folder = path_folder(t->source);
    char *found = root ? path_join(root, path) : folder ? path_join(folder, path_name(path)) : NULL;
    free(folder);
    if (root) {
        free(t->root);
        t->root = root;
    }
    if (!found)
        refuse_for_memory(t);
    else if (!path_exists(found))
        refuse(t, field, "%s is not in the working folder, beside the solver or in a folder above it; correct `%s`",
               path, field->name);
    return found;
}

static bool read_prototxt(const char *path, Prototxt *parsed, Error *error) {
    FileContent content = {0};
    const bool ok = file_read(path, MAX_PROTOTXT_BYTES, &content, error) &&
                    prototxt_parse(content.data, content.size, path, parsed, error);
    free(content.data);
    const uint64_t own_kinds = KINDS(KIND_PROTOTXT) | KINDS(KIND_TEXT);
    if (!ok)
        (void)fail_file_kind(error, path, own_kinds, "a prototxt");
    return ok;
}

// `field` holds the net or its path. It may be NULL.
static void open_net(Translation *t, TextField *field, SolverNet *net) {
    if (!field || t->failed)
        return;
    if (strstr(field->name, "_param")) {
        if (field->value)
            refuse(t, field, "`%s` holds fields; write them in braces", field->name);
        net->message = field;
        return;
    }
    net->path = locate_net(t, field);
    t->failed = t->failed || !read_prototxt(net->path, &net->parsed, t->error);
    net->message = net->parsed.root;
}

static void close_net(SolverNet *net) {
    prototxt_free(&net->parsed);
    free(net->path);
    *net = (SolverNet){0};
}

// One of a solver's tests. Without a field, its net is the one that trains.
typedef struct {
    TextField *field, *state;
} SolverTest;

// In Caffe's order, in which the nth state belongs to the nth net.
static size_t list_tests(Translation *t, TextField *solver, bool shared, SolverTest tests[MAX_TEST_NETS]) {
    static const char *const names[] = {"test_net_param", "test_net"};
    size_t nets = 0, states = 0;
    for (size_t i = 0; i < LENGTH(names); i++)
        for (TextField *field = NULL; nets < MAX_TEST_NETS && (field = take_next(solver, names[i], field));)
            tests[nets++].field = field;
    for (TextField *state = NULL; states < MAX_TEST_NETS && (state = take_next(solver, "test_state", state));) {
        if (state->value)
            refuse(t, state, "`test_state` holds fields; write them in braces");
        take_idle(state, (const char *[]){"phase", "level", "stage", NULL});
        tests[states++].state = state;
    }
    return shared ? max_size(max_size(nets, states), 1) : nets;
}

static PhaseNet open_test(Translation *t, SolverTest test, PhaseNet train, SolverNet *net) {
    close_net(net);
    open_net(t, test.field, net);
    return (PhaseNet){test.field ? net->message : train.net, test.state};
}

// Of several tests, ctrain keeps the first that is not on the training data.
static PhaseNet take_test(Translation *t, TextField *solver, bool shared, PhaseNet train, SolverNet *net) {
    SolverTest tests[MAX_TEST_NETS] = {{0}};
    const size_t count = list_tests(t, solver, shared, tests);
    if (count == 0)
        return (PhaseNet){0};
    const char *trained = data_source_of(t, train, false);
    size_t chosen = 0;
    while (chosen + 1 < count && strcmp(data_source_of(t, open_test(t, tests[chosen], train, net), true), trained) == 0)
        chosen++;
    for (size_t i = 0; i < count; i++)
        if (i != chosen)
            take_whole(tests[i].field);
    const PhaseNet test = open_test(t, tests[chosen], train, net);
    if (count > 1)
        note(t, "The solver has %zu tests, and ctrain one: it keeps number %zu.", count, chosen + 1);
    return test;
}

static void translate_with_solver(Translation *t, TextField *solver) {
    SolverNet nets[2] = {{0}, {0}};
    t->trains = true;
    t->iter_size = take_integer(t, solver, "iter_size", 1, 1);
    const bool shared = prototxt_next(solver, "net", NULL) || prototxt_next(solver, "net_param", NULL);
    TextField *path = take(t, solver, shared ? "net" : "train_net");
    open_net(t, path ? path : take(t, solver, shared ? "net_param" : "train_net_param"), &nets[0]);
    if (!nets[0].message)
        refuse(t, solver, "the solver names no net; add `net: \"FILE\"`");
    const PhaseNet train = {nets[0].message, take_message(t, solver, "train_state")};
    const PhaseNet test = take_test(t, solver, shared, train, &nets[1]);
    if (!t->failed)
        translate_net(t, solver, train, test);
    for (size_t i = 0; i < LENGTH(nets); i++) {
        refuse_leftovers(t, nets[i].message);
        close_net(&nets[i]);
    }
}

static bool is_solver(TextField *file) {
    static const char *const signs[] = {"net", "net_param", "train_net", "train_net_param", "base_lr", "lr_policy"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (prototxt_next(file, signs[i], NULL))
            return true;
    return false;
}

static void translate_file(Translation *t) {
    Prototxt parsed;
    t->failed = !read_prototxt(t->source, &parsed, t->error);
    if (t->failed)
        return;
    if (is_solver(parsed.root))
        translate_with_solver(t, parsed.root);
    else
        translate_net(t, NULL, (PhaseNet){.net = parsed.root}, (PhaseNet){.net = parsed.root});
    refuse_leftovers(t, parsed.root);
    prototxt_free(&parsed);
}

char *caffe_import(const char *path, const char *folder, Error *error) {
    char *result = NULL, *absolute_folder = path_absolute(folder);
    size_t result_size;
    Translation t = {.notes = open_memstream(&result, &result_size),
                     .source = path,
                     .folder = absolute_folder,
                     .root = path_absolute("."),
                     .iter_size = 1,
                     .error = error};
    if (t.notes && t.folder && t.root) {
        const char *name = path_name(path);
        fprintf(t.notes, "; Imported from Caffe's %.*s.\n", (int)strcspn(name, "\r\n"), name);
        translate_file(&t);
    }
    char *body = t.notes && t.folder && t.root ? config_text(&t.config) : NULL;
    if (!body || fprintf(t.notes, "\n%s", body) < 0)
        refuse_for_memory(&t);
    if (t.notes && fclose(t.notes) != 0)
        refuse_for_memory(&t);
    free(body);
    free(absolute_folder);
    free(t.root);
    config_free(&t.config);
    if (!t.failed)
        return result;
    free(result);
    return NULL;
}
