// The mean absolute error over a whole test set, in the labels' own units.
#include "net/heads.h"
#include "net/set_metric.h"

#include <math.h>

typedef struct {
    size_t width;
    uint64_t values;
    double sum;
} Mae;

static bool open_mae(void *state, const Layer *layer, const Task *task, Error *error) {
    (void)layer;
    (void)error;
    ((Mae *)state)->width = task->width;
    return true;
}

static bool add(void *state, const TestAnswer *answer) {
    Mae *mae = state;
    for (size_t i = 0; i < mae->width; i++)
        mae->sum += fabs(answer->predicted[i] - answer->actual[i]);
    mae->values += mae->width;
    return true;
}

static double figure(void *state) {
    const Mae *mae = state;
    return mae->sum / (double)mae->values;
}

const LayerType mae_type = {
    .name = "mae",
    .help = "The mean of abs(prediction − target) over all values of the whole test set, in the labels' own units; see "
            "[judging](judging.md).",
    .traits = TRAIT_METRIC,
    .shared_keys = {&head_keys},
    .expand = expand_plain_head,
    .set_metric = &(const SetMetric){.state_bytes = sizeof(Mae), .open = open_mae, .add = add, .figure = figure},
};
