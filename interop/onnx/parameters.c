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

bool names_follow_modules(const OnnxModel *model) {
    return strcmp(model->producer, "pytorch") == 0 || strcmp(model->producer, "ctrain") == 0;
}

bool parameter_is_learnt(const Importer *importer, const Constant *constant, const Draft *layer) {
    if (constant->literal)
        return false;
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
    return names_follow_modules(importer->model) && !name_is_made_up(constant->name) && last &&
           isalpha((unsigned char)last[1]);
}

const Constant *parameter_of_norm(Importer *importer, const Constant *constant, double neutral) {
    const bool stands_in = constant && (constant->literal || name_is_made_up(constant->name));
    return stands_in && constant_is_all(importer, constant, neutral) ? NULL : constant;
}
