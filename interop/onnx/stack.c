#include "interop/onnx/stack.h"

static bool give_stack(Importer *importer, const Value *parts, size_t count) {
    Slot *slot = parts ? slot_of(importer, importer->node->outputs[0]) : NULL;
    if (slot) {
        slot->sequence = parts;
        slot->length = count;
        slot->is_stack = true;
    }
    return importer->batch > 1;
}

bool stack_start(Importer *importer, Value part) {
    Value *parts = importer_allocate(importer, 1, sizeof *parts);
    if (parts)
        *parts = part;
    return give_stack(importer, parts, 1);
}

Stack stack_of(Importer *importer, size_t input) {
    const Slot *slot = input < importer->node->input_count ? slot_of(importer, importer->node->inputs[input]) : NULL;
    return slot && slot->is_stack ? (Stack){slot->sequence, slot->length} : (Stack){0};
}

bool stack_join(Importer *importer) {
    const size_t inputs = importer->node->input_count;
    const Stack first = stack_of(importer, 0);
    size_t count = 0;
    for (size_t i = 0; i < inputs; i++) {
        const Stack stack = stack_of(importer, i);
        if (!first.count || !stack.count || !dims_equal(&stack.parts->view->dims, &first.parts->view->dims))
            return false;
        count += stack.count;
    }
    Value *parts = count ? importer_allocate(importer, count, sizeof *parts) : NULL;
    for (size_t i = 0, filled = 0; parts && i < inputs; i++) {
        const Stack stack = stack_of(importer, i);
        for (size_t k = 0; k < stack.count; k++)
            parts[filled++] = stack.parts[k];
    }
    return parts && give_stack(importer, parts, count);
}
