#include "interop/onnx/lacking.h"

#include "base/file.h"

enum { MAX_LISTED = 32, ROOM_FOR_NODES = 2400, SHOWN_NAME = 100 };

static const struct {
    const char *part; // of an operator's name
    const char *remedy;
} REMEDIES[] = {
    {"Quantize", "export the model without quantisation"},
    {"QLinear", "export the model without quantisation"},
    {"Integer", "export the model without quantisation"},
    {"Random", "export the model after calling eval(), and add `dropout` or `drop_path` layers to the config"},
    {"Bernoulli", "export the model after calling eval(), and add `dropout` or `drop_path` layers to the config"},
    {"Fused", "import the model as it was before a runtime optimised it"},
    {"ArgMax", "export the model up to its scores"},
    {"TopK", "export the model up to its scores"},
    {"GatherND", "export the model at a size that its adaptive pools divide evenly, if it has such pools"},
    {"If", "export the model for one size of input, without dynamic axes"},
};

static const char *remedy_for(const OnnxModel *model, const OnnxNode *const *kinds, size_t count) {
    if (model->has_functions)
        return "first expand its functions with onnx.inliner.inline_local_functions";
    for (size_t i = 0; i < LENGTH(REMEDIES); i++)
        for (size_t k = 0; k < count; k++)
            if (strstr(kinds[k]->operation, REMEDIES[i].part))
                return REMEDIES[i].remedy;
    return "replace or remove those parts of the model, and export it again";
}

static bool same_operator(const OnnxNode *a, const OnnxNode *b) {
    return strcmp(a->operation, b->operation) == 0 && strcmp(a->domain, b->domain) == 0;
}

static void print_operator(FILE *out, const OnnxNode *kind, const OnnxNode *const *nodes, size_t count, size_t room) {
    size_t shown = 0, total = 0, used = 0;
    fprintf(out, "%.20s%s%.30s at ", kind->domain, *kind->domain ? "." : "", kind->operation);
    for (size_t i = 0; i < count; i++) {
        if (!same_operator(nodes[i], kind))
            continue;
        used += strnlen(nodes[i]->name, SHOWN_NAME) + strlen(", \"\"");
        if (total++ == 0 || used <= room)
            fprintf(out, "%s\"%.*s\"", shown++ ? ", " : "", (int)min_size(SHOWN_NAME, room / 2), nodes[i]->name);
    }
    if (shown < total)
        fprintf(out, " and %zu more", total - shown);
}

void *refuse_lacking(Importer *importer, const OnnxNode *const *nodes, size_t count) {
    const OnnxNode *kinds[MAX_LISTED + 1];
    size_t kind_count = 0, length;
    for (size_t i = 0; i < count && kind_count < LENGTH(kinds); i++) {
        size_t k = 0;
        while (k < kind_count && !same_operator(kinds[k], nodes[i]))
            k++;
        if (k == kind_count)
            kinds[kind_count++] = nodes[i];
    }
    char *list = NULL;
    FILE *out = open_memstream(&list, &length);
    for (size_t k = 0; out && k < min_size(kind_count, MAX_LISTED); k++) {
        fputs(k ? "; " : "", out);
        print_operator(out, kinds[k], nodes, count, ROOM_FOR_NODES / kind_count);
    }
    if (importer_check(importer, (out && memstream_finish(out, &list)) || fail_memory(importer->error)))
        importer_refuse(importer, "ctrain lacks %s: %s%s. To import it, %s",
                        kind_count > 1 ? "these operators" : "this operator", list,
                        kind_count > MAX_LISTED ? "; and others" : "", remedy_for(importer->model, kinds, kind_count));
    free(list);
    return NULL;
}
