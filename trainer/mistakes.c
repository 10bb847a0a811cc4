#include "trainer/mistakes.h"

static void warn_of_class_count(const Session *session) {
    const Net *net = &session->net;
    size_t count = 0;
    while (data_class_name(session->data, count))
        count++;
    if (count == 0 || net->classifier == NET_NONE)
        return;
    const Layer *loss = &net->layers[net->classifier];
    if (loss->head.target == NET_NONE || loss->head.ignores || shape_size(loss->shape) == count)
        return;
    config_warning(loss->section, NULL,
                   "reads %zu scores, but the data has %zu class%s (`%s` to `%s`); make [%s] yield %zu",
                   shape_size(loss->shape), count, count == 1 ? "" : "es", data_class_name(session->data, 0),
                   data_class_name(session->data, count - 1), layer_section_name(&net->layers[net->output]), count);
}

// Without `scale` and `std`, the bytes may well be zeros and ones.
static void warn_of_mean(const Session *session) {
    const BatchLayout layout = data_layout(session->data, 1);
    bool fractions = layout.data.encoding == ENCODING_BYTES;
    for (size_t c = 0; fractions && c < layout.data.shape.c; c++)
        fractions = layout.mean[c] > 0 && layout.mean[c] < 1 && layout.scale[c] != 1;
    if (!fractions)
        return;
    config_warning(config_section(&session->config, "data"), "mean",
                   "`mean` is below 1, but is taken from bytes of 0 to 255; multiply torchvision's `mean` and `std` by "
                   "255, and leave `scale` out");
}

static void warn_of_schedule(const Session *session) {
    const TrainOptions *options = &session->train;
    const Numbers *milestones = &options->milestones;
    const bool listed = options->schedule == SCHEDULE_MULTISTEP && milestones->count > 0;
    if (!listed && options->schedule != SCHEDULE_STEP)
        return;
    if ((listed ? milestones->values[milestones->count - 1] : (double)options->step_size) >= options->epochs)
        return;
    const char *key = listed ? "milestones" : "step_size";
    config_warning(config_section(&session->config, "train"), key,
                   "`%s` counts steps; if you mean epochs, multiply by the records and divide by `batch_size`", key);
}

bool mistakes_in_net(const Session *session, Error *error) {
    (void)error;
    warn_of_schedule(session);
    return true;
}

bool mistakes_in_labels(const Session *session, Error *error) {
    (void)error;
    warn_of_class_count(session);
    warn_of_mean(session);
    return true;
}
