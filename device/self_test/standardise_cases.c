// Weight standardisation.
#include "device/self_test/cases.h"

static Filters put_filters(Trial *trial) {
    Filters filters = {.count = trial->large ? draw(trial, 200, 300) : draw_channels(trial)};
    filters.size = draw(trial, 2, trial->large || trial->index % 3 == 0 ? 1500 : 40);
    filters.epsilon = draw_real(trial, 0.01F, 0.1F);
    filters.factor = draw_real(trial, -1, 1);
    describe(trial, "%zu filters of %zu weights", filters.count, filters.size);
    const size_t count = filters.count * filters.size;
    filters.weights = put_input(trial, "weights", TYPE_FLOAT, draw_values(trial, count, 0.5F, 2), count);
    filters.gain = one_in(trial, 3) ? NULL : put_random(trial, "gain", TYPE_FLOAT, filters.count, 1);
    return filters;
}

void case_standardise(Trial *trial) {
    StandardiseOp op = {.filters = put_filters(trial)};
    op.y = put_output(trial, "y", TYPE_FLOAT, NULL, op.filters.count * op.filters.size);
    trial->device->operations.standardise(trial->device, &op);
}

void case_standardise_backward(Trial *trial) {
    StandardiseBackwardOp op = {.filters = put_filters(trial)};
    const size_t count = op.filters.count * op.filters.size;
    op.dy = put_random(trial, "dy", TYPE_FLOAT, count, 2);
    op.accumulate = draw_accumulate(trial);
    op.dweights = put_totals(trial, "dweights", count, 1, op.accumulate);
    if (!one_in(trial, 3))
        op.dgain = put_totals(trial, "dgain", op.filters.count, op.filters.size, op.accumulate);
    trial->device->operations.standardise_backward(trial->device, &op);
}
