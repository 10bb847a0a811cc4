#include "trainer/interop/caffe_import.h"

#include "base/file.h"
#include "trainer/interop/translation.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PROTOTXT_BYTES = 16 << 20 };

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

static void take_net(Translation *t, TextField *solver, const char *path_field, const char *inline_field,
                     SolverNet *net) {
    const TextField *path = take(t, solver, path_field);
    net->message = path ? NULL : take_message(t, solver, inline_field);
    if (!path || t->failed)
        return;
    net->path = locate_net(t, path);
    FileContent content = {0};
    t->failed = t->failed || !file_read(net->path, MAX_PROTOTXT_BYTES, &content, t->error) ||
                !prototxt_parse(content.data, content.size, net->path, &net->parsed, t->error);
    free(content.data);
    net->message = net->parsed.root;
}

static void translate_with_solver(Translation *t, TextField *solver) {
    SolverNet nets[2] = {{0}, {0}};
    t->trains = true;
    t->iter_size = take_integer(t, solver, "iter_size", 1, 1);
    const bool shared = prototxt_next(solver, "net", NULL) || prototxt_next(solver, "net_param", NULL);
    take_net(t, solver, shared ? "net" : "train_net", shared ? "net_param" : "train_net_param", &nets[0]);
    take_net(t, solver, "test_net", "test_net_param", &nets[1]);
    if (!nets[0].message)
        refuse(t, solver, "the solver names no net; add `net: \"FILE\"`");
    if (!t->failed)
        translate_net(t, solver, nets[0].message, !nets[1].message && shared ? nets[0].message : nets[1].message);
    for (size_t i = 0; i < LENGTH(nets); i++) {
        refuse_leftovers(t, nets[i].message);
        prototxt_free(&nets[i].parsed);
        free(nets[i].path);
    }
}

static bool is_solver(TextField *file) {
    static const char *const signs[] = {"net", "net_param", "train_net", "train_net_param", "base_lr", "lr_policy"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (prototxt_next(file, signs[i], NULL))
            return true;
    return false;
}

static void translate_file(Translation *t, const char *text, size_t size) {
    Prototxt parsed;
    t->failed = !prototxt_parse(text, size, t->source, &parsed, t->error);
    if (t->failed)
        return;
    if (is_solver(parsed.root))
        translate_with_solver(t, parsed.root);
    else
        translate_net(t, NULL, parsed.root, parsed.root);
    refuse_leftovers(t, parsed.root);
    prototxt_free(&parsed);
}

static char *import_text(const char *text, size_t size, const char *path, const char *folder, Error *error) {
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
        translate_file(&t, text, size);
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

char *caffe_import(const char *path, const char *folder, Error *error) {
    FileContent content;
    if (!file_read(path, MAX_PROTOTXT_BYTES, &content, error))
        return NULL;
    char *text = import_text(content.data, content.size, path, folder, error);
    free(content.data);
    return text;
}
