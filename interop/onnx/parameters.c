#include "interop/onnx/parameters.h"

#include "base/file.h"

#include <ctype.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool name_is_made_up(const char *name) {
    return !name[strspn(name, "0123456789")] || *name == '/' || starts_with(name, "val_") ||
           starts_with(name, "onnx::") || starts_with(name, "const_fold") || path_ends_with(name, "]");
}

// The parameters of these are named after their modules, and their Constant nodes come from the model's code.
static bool names_follow_modules(const OnnxModel *model) {
    return strcmp(model->producer, "pytorch") == 0 || strcmp(model->producer, "ctrain") == 0;
}

// What PyTorch's newer exporter says of a tensor.
typedef struct {
    enum { ROLE_UNSTATED, ROLE_PARAMETER, ROLE_BUFFER } role;
    const char *folded_from; // "['gamma', 'val_12']", or NULL
} Origin;

static Origin *origin_of(Importer *importer, const char *name, size_t length) {
    return importer_entry(importer, &importer->origins, name, length, sizeof(Origin));
}

// An item reads "p_conv_weight: PARAMETER target='conv.weight'".
static void read_signature(Importer *importer) {
    static const char start[] = "target='", kind[] = "PARAMETER";
    const char *item = importer->model->signature, *const last = strchr(item, '\0');
    for (const char *name, *end; (name = memmem(item, (size_t)(last - item), start, strlen(start))) &&
                                 (end = strchr(name += strlen(start), '\''));
         item = end) {
        Origin *origin = origin_of(importer, name, (size_t)(end - name));
        if (origin)
            origin->role = memmem(item, (size_t)(name - item), kind, strlen(kind)) ? ROLE_PARAMETER : ROLE_BUFFER;
    }
}

static bool has_weights_in_nodes(const OnnxModel *model) {
    size_t in_nodes = 0, in_initializers = 0;
    for (const OnnxNode *node = model->nodes; node < model->nodes + model->node_count; node++)
        if (node->attribute_count && node->attributes->tensor)
            in_nodes += dims_count(&node->attributes->tensor->dims);
    for (size_t i = 0; i < model->initializer_count; i++)
        in_initializers += dims_count(&model->initializers[i].dims);
    return !model->initializer_count || (!names_follow_modules(model) && in_nodes > in_initializers);
}

void parameters_survey(Importer *importer) {
    const OnnxModel *model = importer->model;
    importer->weights_in_nodes = has_weights_in_nodes(model);
    read_signature(importer);
    for (size_t i = 0; *model->signature && i < model->folded_count; i++) {
        Origin *origin = origin_of(importer, model->folded[i].key, strlen(model->folded[i].key));
        if (origin)
            origin->folded_from = model->folded[i].value;
    }
}

// The exporter's optimiser also makes parameters, such as "conv.weight_bias", that its signature does not list.
static void trace_sources(Importer *importer, Constant *constant, const char *list) {
    size_t parameters = 0;
    const char *name = strchr(list, '\'');
    for (const char *end; name && (end = strchr(++name, '\'')); name = strchr(end + 1, '\'')) {
        const size_t length = (size_t)(end - name);
        const Origin *origin = origin_of(importer, name, length);
        if (origin &&
            (origin->role == ROLE_UNSTATED ? memchr(name, '.', length) != NULL : origin->role == ROLE_PARAMETER) &&
            parameters++ == 0)
            constant->name = importer_print(importer, "%.*s", (int)length, name);
    }
    constant->literal |= !parameters && !name; // a list that ends within a name was shortened
    constant->declared = parameters > 0;
    constant->computed = parameters > 1;
}

const Constant *parameter_stored(Importer *importer, const OnnxTensor *tensor) {
    Constant *constant = constant_stored(importer, tensor, tensor->name, false);
    const Origin *origin = constant ? origin_of(importer, tensor->name, strlen(tensor->name)) : NULL;
    if (!origin)
        return NULL;
    constant->literal |= origin->role == ROLE_BUFFER;
    constant->declared = origin->role == ROLE_PARAMETER;
    if (origin->role == ROLE_UNSTATED && origin->folded_from)
        trace_sources(importer, constant, origin->folded_from);
    return importer->failed ? NULL : constant;
}

// PyTorch's older exporter, whose nodes have paths for names, leaves the model's own parameters without a dot.
bool parameter_is_named(const Importer *importer, const Constant *constant) {
    const char *last = strrchr(constant->name, '.');
    const bool plausible = last ? isalpha((unsigned char)last[1])
                                : *importer->node->name == '/' && isalpha((unsigned char)*constant->name);
    return !constant->literal && (constant->declared || (plausible && names_follow_modules(importer->model) &&
                                                         !name_is_made_up(constant->name)));
}

bool parameter_is_learnt(const Importer *importer, const Constant *constant, const Draft *layer) {
    if (constant->literal || constant->declared)
        return !constant->literal;
    // Before the first weights, a constant normalises the input.
    const char *last = strrchr(constant->name, '.');
    if (!layer->follows_weights)
        return last && (strcmp(last, ".weight") == 0 || strcmp(last, ".bias") == 0);
    if (constant_count(constant) > 1)
        return true;
    // One number is mostly a part of a formula, unless it is a single output's bias or a module's own.
    if (layer->shape.c == 1 && draft_has_filters(layer) && !layer->tensors[DRAFT_BIAS] &&
        strcmp(importer->node->operation, "Add") == 0)
        return true;
    return parameter_is_named(importer, constant);
}

const Constant *parameter_of_norm(Importer *importer, const Constant *constant, double neutral) {
    const bool stands_in = constant && (constant->literal || name_is_made_up(constant->name));
    return stands_in && constant_is_all(importer, constant, neutral) ? NULL : constant;
}
