#include "interop/onnx/free_sides.h"

#include "base/file.h"
#include "base/log.h"
#include "layers/registry.h"
#include "net/build.h"
#include "net/reach.h"

#include <stdlib.h>

char *onnx_formula_of(const Layer *layer) {
    char *formula = NULL;
    size_t length;
    FILE *out = open_memstream(&formula, &length);
    if (out && layer->type->onnx)
        layer->type->onnx(layer, out);
    return out && memstream_finish(out, &formula) ? formula : NULL;
}

static bool export_alike(const Net *net, const Net *other) {
    bool alike = net->layer_count == other->layer_count && net->block_floats == other->block_floats;
    for (size_t i = 1; alike && i < net->layer_count; i++) {
        char *a = onnx_formula_of(&net->layers[i]), *b = onnx_formula_of(&other->layers[i]);
        alike = a && b && strcmp(a, b) == 0;
        free(a);
        free(b);
    }
    return alike;
}

// Whether the net takes an image that is larger by this much, and has the same export then.
static bool takes_larger(const Model *model, Pair more) {
    const Shape own = model->net->layers[0].shape;
    Net other;
    Error refusal;
    if (!net_build_with(&other, &layer_registry, model->config, (Shape){own.c, own.h + more.h, own.w + more.w}, true,
                        &refusal))
        return false;
    const bool alike = export_alike(model->net, &other);
    net_free(&other);
    return alike;
}

// The layers' roundings repeat with the net's stride, so sizes beyond it need no trial.
static size_t least_step(const Model *model, size_t stride, Pair axis) {
    for (size_t step = 1; step <= stride; step++) {
        size_t more = step;
        while (stride % step == 0 && more <= stride && takes_larger(model, (Pair){more * axis.h, more * axis.w}))
            more += step;
        if (more > stride)
            return step;
    }
    return 0;
}

Pair onnx_size_steps(const Model *model) {
    const Layer *head = net_mask_head(model->net);
    if (!head)
        return (Pair){0, 0};
    const Pair stride = net_reach(model->net, head->inputs[0]).stride;
    log_mute(true); // the net has given its warnings
    const Pair steps = {least_step(model, stride.h, (Pair){1, 0}), least_step(model, stride.w, (Pair){0, 1})};
    log_mute(false);
    return steps.h && steps.w ? steps : (Pair){0, 0};
}
