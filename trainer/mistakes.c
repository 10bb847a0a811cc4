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

bool mistakes_in_net(const Session *session, Error *error) {
    (void)session, (void)error;
    return true;
}

bool mistakes_in_labels(const Session *session, Error *error) {
    (void)error;
    warn_of_class_count(session);
    return true;
}
