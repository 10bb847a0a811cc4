// Masks that do not suit the loss that reads them.
#include "trainer/checks/checks.h"

#include "data/labels.h"

static bool ignores(const Layer *loss, int32_t label) {
    return loss->head.ignores && loss->head.ignore_label == label;
}

// Whether the loss leaves nothing to tell apart. The summary may still hold its ignored label.
static bool check_classes_differ(const Session *session, const Layer *loss, Error *error) {
    const LabelSummary train = data_label_summary(session->data, SET_TRAIN);
    if (!train.complete || train.records == 0)
        return true;
    const bool drops_one = train.distinct > 0 && (ignores(loss, train.lowest) || ignores(loss, train.highest));
    const size_t counted = train.distinct - drops_one;
    const int32_t label = ignores(loss, train.lowest) ? train.highest : train.lowest;
    if (counted > 1)
        return true;
    if (counted == 0)
        return fail_config(error, loss->section, "ignore_label",
                           "ignores every pixel of the training masks; correct `ignore_label` or the masks");
    if (loss->head.ignores)
        return fail_config(error, loss->section, "ignore_label",
                           "has nothing to tell apart, as without the ignored %d the training masks hold only class "
                           "%d; remove `ignore_label`, since the background must be learnt too",
                           (int)loss->head.ignore_label, (int)label);
    return fail_config(error, loss->section, NULL,
                       "has nothing to tell apart, as every pixel of the training masks is class %d; see that "
                       "`train_labels` names the right masks, and that they were saved with their marks",
                       (int)label);
}

static void warn_of_spare_channels(const Session *session, const Layer *loss) {
    const LabelSummary train = data_label_summary(session->data, SET_TRAIN);
    const size_t classes = data_label_count(session->data);
    if ((train.complete || data_class_name_count(session->data) > 0) && classes > 0 && loss->shape.c > classes)
        config_warning(loss->section, NULL,
                       "reads %zu channels for %zu classes; the net learns all the same, but [%s] needs only %zu, "
                       "which `filters = classes` gives",
                       loss->shape.c, classes, layer_section_name(&session->net.layers[loss->inputs[0]]), classes);
}

// Only a label that is no class passes from one head to the others.
static void warn_of_counted_class(const Net *net, const Layer *loss) {
    const Layer *counting = NULL;
    for (size_t i = net->head_count; i-- > 0;) {
        const Layer *head = &net->layers[net->heads[i]];
        if (head->head.per_pixel && !head->head.ignores)
            counting = head;
    }
    if (loss->head.ignores && counting)
        config_warning(
            counting->section, NULL,
            "counts the pixels of class %d, which [%s] ignores; to leave them out everywhere, give each loss "
            "and metric `ignore_label = %d`",
            (int)loss->head.ignore_label, layer_section_name(loss), (int)loss->head.ignore_label);
}

bool mistakes_in_masks(const Session *session, const Layer *loss, Error *error) {
    if (!check_classes_differ(session, loss, error))
        return false;
    warn_of_counted_class(&session->net, loss);
    if (loss == net_mask_head(&session->net))
        warn_of_spare_channels(session, loss);
    return true;
}
