// Targets that do not suit the loss or metric that reads them.
#include "trainer/checks/checks.h"

#include "data/labels.h"
#include "data/masks.h"
#include "layers/registry.h"
#include "net/bounds.h"
#include "net/targets.h"

#include <math.h>
#include <string.h>

static const double SLACK = 0.02; // for probabilities that were rounded
enum { FEW_RECORDS = 32 };        // a trial run on this few may have only one class

// What is known of a head's float targets.
typedef struct {
    char name[NET_MAX_NAME + 32];
    double least, greatest;
    double least_sum, greatest_sum; // within a record; NaN if unknown
    bool tied;                      // over a tenth of the records have several largest values
} Values;

static bool is_near(double value, double other) {
    return fabs(value - other) <= SLACK * fmax(fabs(other), 1);
}

// A record of zeros adds nothing to the loss.
static bool are_probabilities(const Values *values) {
    return values->least >= -SLACK && is_near(values->greatest_sum, 1) &&
           (is_near(values->least_sum, 1) || values->least_sum == 0);
}

// Accuracy needs one class a record: probabilities, or one value above the others, which are equal.
static bool check_accuracy_values(const Layer *head, const Values *values, Error *error) {
    if (!values->tied && is_near(values->least_sum, values->greatest_sum) && values->least < values->greatest)
        return true;
    return fail_config(error, head->section, NULL,
                       "needs one class a record, but %s holds several labels, masks or measurements; remove [%s], and "
                       "judge by the loss",
                       values->name, head->name);
}

// The squared error may have targets that lie a little outside of what its input can reach.
static bool check_reach(const Net *net, const Layer *head, const Values *values, Error *error) {
    const Bounds bounds = layer_bounds(net, head->inputs[0]);
    const double margin = (values->greatest - values->least) / 10;
    if (!bounds.cause || (values->least >= bounds.low - margin && values->greatest <= bounds.high + margin))
        return true;
    return fail_config(
        error, head->section, NULL,
        "%s runs from %g to %g, but the `%s` of [%s] yields only %g to %g; remove that, or scale the targets",
        values->name, values->least, values->greatest, bounds.cause->type->name, layer_section_name(bounds.cause),
        bounds.low, bounds.high);
}

static bool check_values(const Net *net, const Layer *head, const Values *values, Error *error) {
    if (head->type == &accuracy_type)
        return check_accuracy_values(head, values, error);
    if (head->head.link == LINK_IDENTITY)
        return check_reach(net, head, values, error);
    if (values->least < -SLACK || values->greatest > 1 + SLACK)
        return fail_config(
            error, head->section, NULL,
            "needs targets from 0 to 1, but %s runs from %g to %g; scale it to that range, or use `mse_loss`",
            values->name, values->least, values->greatest);
    if (head->head.link == LINK_SIGMOID || isnan(values->least_sum) || are_probabilities(values))
        return true;
    return fail_config(error, head->section, NULL,
                       "needs targets that add up to 1 in each record, but those of %s add up to between %g and %g; "
                       "for several labels or "
                       "masks use `sigmoid_loss`, and for measurements `mse_loss`",
                       values->name, values->least_sum, values->greatest_sum);
}

// A CxHxW map of scores is one vector of classes only if the labels reach most of it, as the moves on a board do.
static bool check_class_count(const Session *session, const Layer *loss, size_t labelled, Error *error) {
    const size_t named = data_class_name_count(session->data), classes = max_size(named, labelled);
    const size_t scores = shape_size(loss->shape);
    const char *input = layer_section_name(&session->net.layers[loss->inputs[0]]);
    const bool may_segment = shape_pixels(loss->shape) == shape_pixels(session->net.layers[0].shape);
    if (shape_pixels(loss->shape) > 1 && classes <= scores / 2)
        return fail_config(
            error, loss->section, NULL,
            "reads the %zux%zux%zu map of [%s] as %zu classes, but the labels are 0 to %zu; add a `dense` layer with "
            "%zu units, or pool %zu channels to 1x1 with `global = true`%s",
            loss->shape.c, loss->shape.h, loss->shape.w, input, scores, classes - 1, classes, classes,
            may_segment ? ". For a class in each pixel, name masks with `train_labels` in [data]" : "");
    if (named > 0 && scores > named && loss->head.link == LINK_SOFTMAX)
        config_warning(loss->section, NULL,
                       "reads %zu scores for %zu classes; the net learns all the same, but [%s] needs only %zu", scores,
                       named, input, named);
    return true;
}

static bool check_classes(const Session *session, const Layer *head, Error *error) {
    const LabelSummary train = data_label_summary(session->data, SET_TRAIN);
    const LabelSummary test = data_label_summary(session->data, SET_TEST);
    if (!layer_is(head, TRAIT_LOSS))
        return true;
    if (train.complete && train.records > 0 && train.distinct == 0)
        return fail_config(error, head->section, "ignore_label",
                           "ignores every training record; correct `ignore_label` or the labels");
    if (train.complete && train.records > FEW_RECORDS && train.distinct == 1 && !head->head.ignores &&
        !session->weights_path)
        return fail_config(
            error, head->section, NULL,
            "has nothing to tell apart, as all %zu training records have the label %d; give them their labels",
            train.records, (int)train.lowest);
    if (train.distinct == 0)
        return true;
    if (head->head.link == LINK_IDENTITY && data_is_table(session->data) &&
        (shape_size(head->shape) > 1 || data_class_name_count(session->data) > 0))
        return fail_config(error, head->section, NULL,
                           "`%s` needs numbers, but the table's labels are classes; use `softmax_loss` with a score "
                           "for each, or set `label_kind = numbers` in [data] if they are quantities",
                           head->type->name);
    if (head->head.link == LINK_IDENTITY && shape_size(head->shape) == 1)
        return check_reach(&session->net, head, &(Values){"`label`", train.lowest, train.highest, NAN, NAN, false},
                           error);
    const int32_t highest = test.highest > train.highest ? test.highest : train.highest;
    return check_class_count(session, head, (size_t)highest + 1, error);
}

// A table says what its labels are, whatever their values.
static bool check_kind(LabelKind kind, const Layer *head, Error *error) {
    const bool is_loss = layer_is(head, TRAIT_LOSS);
    if (kind == LABELS_NUMBERS && (is_loss ? head->head.link != LINK_IDENTITY : head->type == &accuracy_type))
        return fail_config(error, head->section, NULL,
                           "`%s` needs classes, but the table's labels are numbers; use `%s`, or set `label_kind = "
                           "class` in [data] if they stand for classes",
                           head->type->name, is_loss ? "mse_loss` or `huber_loss" : "mae");
    if (kind == LABELS_SEVERAL_CLASSES && is_loss && head->head.link == LINK_IDENTITY)
        return fail_config(error, head->section, NULL,
                           "`%s` needs numbers, but the table's labels are classes; use `sigmoid_loss`, or set "
                           "`label_kind = numbers` in [data] if they are quantities",
                           head->type->name);
    if (kind == LABELS_SEVERAL_CLASSES && (is_loss ? head->head.link == LINK_SOFTMAX : head->type == &accuracy_type))
        return fail_config(error, head->section, NULL,
                           "`%s` needs one class an image, but the table's may have several; use `%s`, or set "
                           "`label_kind = class` in [data] if each cell is one name",
                           head->type->name, is_loss ? "sigmoid_loss" : "f1` or `auc");
    return true;
}

static bool check_floats(const Session *session, const Layer *head, Error *error) {
    if (!check_kind(data_label_kind(session->data), head, error))
        return false;
    for (DataSet set = 0; set < SET_COUNT; set++) {
        const LabelSummary labels = data_label_summary(session->data, set);
        Values values = {.least = labels.least,
                         .greatest = labels.greatest,
                         .least_sum = labels.least_sum,
                         .greatest_sum = labels.greatest_sum,
                         .tied = labels.tied_records > labels.records / 10};
        snprintf(values.name, sizeof values.name, "the %s set's `label`", set == SET_TRAIN ? "training" : "test");
        if (data_has_set(session->data, set) && !check_values(&session->net, head, &values, error))
            return false;
    }
    return true;
}

// The range of the input after normalisation.
static Values data_values(const Data *data, const BatchLayout *layout) {
    const LabelSummary stored = data_label_summary(data, SET_TRAIN);
    Values values = {"`data`, after `mean` and `scale`,", INFINITY, -INFINITY, NAN, NAN, false};
    const size_t pixels = layout->mean_image ? shape_pixels(layout->data.stored) : 1;
    for (size_t i = 0; i < layout->data.shape.c * pixels; i++) {
        const double mean = layout->mean[i / pixels] + (layout->mean_image ? layout->mean_image[i] : 0);
        const double ends[] = {(stored.least_value - mean) * layout->scale[i / pixels],
                               (stored.greatest_value - mean) * layout->scale[i / pixels]};
        values.least = fmin(values.least, fmin(ends[0], ends[1]));
        values.greatest = fmax(values.greatest, fmax(ends[0], ends[1]));
    }
    return values;
}

// The target is another layer's output, or the input. The argmax of a layer can be a class, but that of pixels cannot.
static bool check_layer_target(const Session *session, const Layer *head, const BatchLayout *layout, Error *error) {
    const Net *net = &session->net;
    const size_t target = head->head.target_layer;
    if (target == 0) {
        const Values values = data_values(session->data, layout);
        const bool known = data_label_summary(session->data, SET_TRAIN).greatest_value != 0;
        return (!known && layer_is(head, TRAIT_LOSS)) || check_values(net, head, &values, error);
    }
    const Bounds bounds = layer_bounds(net, target);
    if (layer_is(head, TRAIT_METRIC) || head->head.link == LINK_IDENTITY || (bounds.low >= 0 && bounds.high <= 1))
        return true;
    return fail_config(
        error, head->section, "target",
        "needs probabilities as its target, but [%s] yields free scores; compare with a `%s` layer after it",
        layer_section_name(&net->layers[target]), head->head.link == LINK_SOFTMAX ? "softmax" : "sigmoid");
}

static bool check_targets(const Session *session, const Layer *head, const BatchLayout *layout, Error *error) {
    const TargetFormat *format = target_format(&session->net, head, layout);
    if (format && format->mask)
        return !layer_is(head, TRAIT_LOSS) || mistakes_in_masks(session, head, error);
    if (format && format->classes)
        return check_classes(session, head, error);
    if (config_entry(head->section, "ignore_label"))
        return fail_config(error, head->section, "ignore_label",
                           "`ignore_label` needs class numbers, so these targets would all count; take those records "
                           "out of the data, and remove the key");
    if (!format)
        return check_layer_target(session, head, layout, error);
    if (strcmp(format->name, "winner") == 0)
        return check_values(&session->net, head, &(Values){"`winner`", -1, 1, NAN, NAN, false}, error);
    return strcmp(format->name, "label") != 0 || check_floats(session, head, error);
}

static bool check_all_heads(const Session *session, Error *error) {
    const Net *net = &session->net;
    const BatchLayout layout = data_layout(session->data, 1);
    const bool may_be_maps = layout.target_count == 1 && data_label_kind(session->data) == LABELS_UNNAMED;
    for (size_t i = 0; may_be_maps && i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (layer_is(head, TRAIT_LOSS) && head->head.target != NET_NONE &&
            !data_expect_maps(session->data, config_section(&session->config, "data"), head->shape, error))
            return false;
    }
    // A loss's fault is the likelier cause, so losses come first.
    for (unsigned trait = TRAIT_LOSS; trait <= TRAIT_METRIC; trait *= 2)
        for (size_t i = 0; i < net->head_count; i++)
            if (layer_is(&net->layers[net->heads[i]], trait) &&
                !check_targets(session, &net->layers[net->heads[i]], &layout, error))
                return false;
    return true;
}

bool mistakes_in_labels(const Session *session, Error *error) {
    if (check_all_heads(session, error))
        return true;
    const size_t used = strlen(error->message);
    if (data_mask_offer(session->data).h)
        snprintf(error->message + used, sizeof error->message - used,
                 ". If the labels are a class for each pixel, set `label_kind = mask` in [data]");
    return false;
}
