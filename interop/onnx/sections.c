#include "interop/onnx/sections.h"

#include "interop/onnx/lacking.h"
#include "interop/onnx/names.h"
#include "interop/onnx/patterns.h"

#include <math.h>

static Draft *cut_ending(Draft *output, Sections *sections) {
    Ending *ending = &sections->ending;
    Draft *last = output;
    while (!sections->segments && last->kind == DRAFT_RESHAPE && !last->reorders)
        last = last->inputs[0];
    last = last->function == log ? last->inputs[0] : last;
    *ending = last->kind == DRAFT_SOFTMAX && (sections->segments || shape_pixels(last->shape) == 1) ? ENDS_IN_SOFTMAX
              : last->activation.kind == ACTIVATION_SIGMOID                                         ? ENDS_IN_SIGMOID
                                                                                                    : ENDS_IN_SCORES;
    last = *ending == ENDS_IN_SCORES ? output : last->inputs[0];
    while (last->kind == DRAFT_RESHAPE && !last->reorders &&
           shape_pixels(last->shape) == 1) // a loss flattens its input
        last = last->inputs[0];
    return last;
}

// `scale` has one tensor.
static bool take_tensor(Draft *layer, const Draft *scale) {
    const size_t tensor = scale->tensors[DRAFT_WEIGHT] ? DRAFT_WEIGHT : DRAFT_BIAS;
    const size_t count = constant_count(scale->tensors[tensor]);
    if (layer->tensors[tensor] || layer->tensors[DRAFT_BIAS] || layer->fixed != scale->fixed)
        return false;
    const bool weighs = draft_has_filters(layer);
    if (layer->kind == DRAFT_SCALE
            ? count != constant_count(layer->tensors[DRAFT_WEIGHT]) || has_bare_name(layer) || has_bare_name(scale)
            : count != layer->shape.c || !(weighs || draft_is_norm(layer)))
        return false;
    layer->tensors[tensor] = scale->tensors[tensor];
    return true;
}

// Whether `layer` has taken over the work of `next`, its only reader.
static bool take_in(Draft *layer, const Draft *next) {
    if (layer->kind == DRAFT_DATA || layer->activation.kind != ACTIVATION_NONE)
        return false;
    if (next->kind == DRAFT_ACTIVATION && !(layer->kind == DRAFT_LRN && next->activation.kind == ACTIVATION_ELU)) {
        layer->activation = next->activation; // `lrn` has an `alpha` of its own
        return true;
    }
    if (next->kind == DRAFT_SCALE)
        return take_tensor(layer, next);
    return layer->kind == DRAFT_POWER && next->kind == DRAFT_POWER &&
           powers_compose(layer->power, next->power, &layer->power);
}

static void count_readers(Draft *const *drafts, Draft *output) {
    output->readers = 1;
    for (size_t i = output->number; i > 0; i--)
        for (size_t k = 0; drafts[i]->readers && k < drafts[i]->input_count; k++)
            drafts[i]->inputs[k]->readers++;
}

static bool refuse_functions(Importer *importer, Draft *const *drafts, size_t count) {
    const OnnxNode **nodes = importer_allocate(importer, count, sizeof(OnnxNode *));
    size_t found = 0;
    for (size_t i = 0; nodes && i < count; i++)
        if (drafts[i]->readers && drafts[i]->kind == DRAFT_FUNCTION)
            nodes[found++] = drafts[i]->node;
    return nodes && (!found || refuse_lacking(importer, nodes, found));
}

bool sections_collect(Importer *importer, Draft *output, Sections *sections) {
    size_t count;
    Draft *const *drafts = drafts_of(importer, &count);
    *sections = (Sections){.layers = importer_allocate(importer, count, sizeof(Draft *))};
    sections->segments = draft_has_size_of(output, drafts[0]) && output->shape.h > 1 && output->shape.w > 1;
    count_readers(drafts, cut_ending(output, sections));
    if (!sections->layers || !refuse_functions(importer, drafts, count))
        return false;
    size_t layers = 0;
    for (size_t i = 0; i < count; i++) {
        Draft *draft = drafts[i];
        if (!draft->readers)
            continue;
        layers += draft->kind != DRAFT_SCALE && draft->kind != DRAFT_POWER;
        for (size_t k = 0; k < draft->input_count; k++)
            draft->inputs[k] = draft->inputs[k]->merged ? draft->inputs[k]->merged : draft->inputs[k];
        Draft *input = draft->input_count == 1 ? draft->inputs[0] : NULL;
        if (!input || input->readers > 1 || !take_in(input, draft)) {
            sections->layers[sections->count++] = draft;
            continue;
        }
        draft->merged = input;
        input->readers = draft->readers;
        input->sized |= draft->sized;
    }
    if (sections->count == 1 || max_size(layers, sections->count) > NET_MAX_LAYERS)
        return importer_refuse(importer, "has %zu layers, counting norms and activations; ctrain takes 1 to %d",
                               max_size(layers, sections->count) - 1, NET_MAX_LAYERS);
    return names_assign(importer, sections->layers, sections->count);
}
