#include "trainer/judge/reading.h"

#include "data/data.h"
#include "layers/registry.h"
#include "net/targets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_NAME_BYTES = 12 };

// The function by which a layer has made probabilities; LINK_IDENTITY if it has not.
static Link applied_link(const Layer *layer) {
    if (layer->type == &softmax_type)
        return LINK_SOFTMAX;
    return layer_activation(layer).kind == ACTIVATION_SIGMOID ? LINK_SIGMOID : LINK_IDENTITY;
}

// A loss that reads the same scores, or for a metric of classes any loss on the same target. NULL if there is none.
static const Layer *loss_beside(const Net *net, const Layer *metric) {
    const Layer *found = NULL;
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *loss = &net->layers[net->heads[i]];
        const bool same_target =
            loss->head.target == metric->head.target && loss->head.target_layer == metric->head.target_layer;
        if (!layer_is(loss, TRAIT_LOSS))
            continue;
        if (loss->inputs[0] == metric->inputs[0] && same_target)
            return loss;
        if (loss->inputs[0] == metric->inputs[0] || (!found && same_target && layer_needs_classes(metric)))
            found = loss;
    }
    return found;
}

// What makes predictions of the head's scores. Without a loss to tell, scores for classes are taken as logits.
static Link find_link(const Net *net, const HeadReading *reading) {
    const Layer *head = reading->head;
    if (layer_is(head, TRAIT_LOSS))
        return head->head.link;
    if (applied_link(&net->layers[head->inputs[0]]) != LINK_IDENTITY)
        return LINK_IDENTITY;
    const Layer *loss = loss_beside(net, head);
    const Link guess = reading->class_numbers ? LINK_SOFTMAX : LINK_SIGMOID;
    const Link link = loss ? loss->head.link : layer_needs_numbers(head) ? LINK_IDENTITY : guess;
    return link == LINK_SOFTMAX && reading->scores == 1 ? LINK_SIGMOID : link;
}

static TaskKind find_kind(const Net *net, const HeadReading *reading, LabelKind labels) {
    const Layer *head = reading->head;
    const bool is_loss = layer_is(head, TRAIT_LOSS);
    const Link applied = is_loss ? LINK_IDENTITY : applied_link(&net->layers[head->inputs[0]]);
    const Link link = applied == LINK_IDENTITY ? reading->task.link : applied;
    if (head->head.per_pixel)
        return TASK_ONE_CLASS;
    if (labels == LABELS_NUMBERS || layer_needs_numbers(head))
        return TASK_NUMBERS;
    if (reading->class_numbers)
        return is_loss && link == LINK_IDENTITY && reading->scores == 1 ? TASK_NUMBERS : TASK_ONE_CLASS;
    if (link == LINK_SOFTMAX)
        return TASK_ONE_CLASS;
    if (labels == LABELS_SEVERAL_CLASSES)
        return TASK_SEVERAL_CLASSES;
    if (link == LINK_IDENTITY)
        return TASK_NUMBERS;
    return reading->scores == 1 ? TASK_ONE_CLASS : TASK_SEVERAL_CLASSES;
}

static bool check_task(const HeadReading *reading, Error *error) {
    const Layer *head = reading->head;
    const TaskKind kind = reading->task.kind;
    if (kind == TASK_NUMBERS && layer_needs_classes(head))
        return fail_config(error, head->section, NULL,
                           "`%s` needs classes, but the net predicts numbers; use `mae`, or train with `softmax_loss` "
                           "or `sigmoid_loss`",
                           head->type->name);
    if (kind == TASK_NUMBERS && reading->class_numbers && reading->scores > 1)
        return fail_config(error, head->section, NULL,
                           "`%s` needs numbers, but the net tells %zu classes apart; use `accuracy`, `f1` or `auc`",
                           head->type->name, reading->scores);
    if (kind == TASK_SEVERAL_CLASSES && layer_needs_classes(head) && shape_pixels(head->shape) > 1)
        return fail_config(error, head->section, NULL,
                           "`%s` would take each pixel of a map for a class; use `mae`, or judge by the loss",
                           head->type->name);
    return true;
}

// A single number is named as its target.
static void name_values(HeadReading *reading, const char **names, const Data *data, const char *target,
                        LabelKind labels) {
    const Task *task = &reading->task;
    const bool named = labels == LABELS_ONE_CLASS ? task->kind == TASK_ONE_CLASS : labels != LABELS_UNNAMED;
    for (size_t i = 0; i < task->width; i++) {
        char *number = reading->number_names + i * NUMBER_NAME_BYTES;
        snprintf(number, NUMBER_NAME_BYTES, "%u", (unsigned)i);
        const char *name = named ? data_class_name(data, i) : NULL;
        names[i] = name ? name : task->width == 1 ? target : number;
        reading->units[i] = labels == LABELS_NUMBERS ? data_label_units(data, i) : (LabelUnits){0, 1};
    }
}

bool reading_open(HeadReading *reading, const Net *net, const Layer *head, const Data *data, Error *error) {
    const BatchLayout layout = data_layout(data, 1);
    const TargetFormat *format = target_format(net, head, &layout);
    const char *target = format ? net->targets[head->head.target].name : net->layers[head->head.target_layer].name;
    const LabelKind labels = format && strcmp(target, "label") == 0 ? data_label_kind(data) : LABELS_UNNAMED;
    *reading = (HeadReading){.head = head,
                             .scores = head_width(head),
                             .class_numbers = format && (format->classes || format->mask),
                             .threshold = head->head.threshold};
    Task *task = &reading->task;
    task->link = find_link(net, reading);
    task->kind = find_kind(net, reading, labels);
    task->width = task->kind == TASK_ONE_CLASS ? max_size(reading->scores, 2) : reading->scores;
    if (!check_task(reading, error))
        return false;
    const char **names = calloc(task->width, sizeof *names);
    task->names = names;
    reading->number_names = calloc(task->width, NUMBER_NAME_BYTES);
    task->units = reading->units = calloc(task->width, sizeof *reading->units);
    reading->predicted = calloc(task->width, sizeof *reading->predicted);
    reading->actual = calloc(task->width, sizeof *reading->actual);
    reading->labelled = calloc(task->width, sizeof *reading->labelled);
    reading->chosen = calloc(task->width, sizeof *reading->chosen);
    if (!names || !reading->number_names || !reading->units || !reading->predicted || !reading->actual ||
        !reading->labelled || !reading->chosen)
        return fail_memory(error);
    name_values(reading, names, data, target, labels);
    return true;
}

void reading_close(HeadReading *reading) {
    free((void *)reading->task.names);
    free(reading->number_names);
    free(reading->units);
    free(reading->predicted);
    free(reading->actual);
    free(reading->labelled);
    free(reading->chosen);
}

static size_t first_largest(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

static void predict(Link link, const float *scores, size_t count, double *predicted) {
    const double largest = scores[first_largest(scores, count)];
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double score = scores[i];
        predicted[i] = link == LINK_SOFTMAX   ? exp(score - largest)
                       : link == LINK_SIGMOID ? 1 / (1 + exp(-score))
                                              : score;
        sum += predicted[i];
    }
    for (size_t i = 0; link == LINK_SOFTMAX && i < count; i++)
        predicted[i] /= sum;
}

static void read_one_class(HeadReading *reading, int32_t label, const float *targets, TestAnswer *answer) {
    if (reading->scores == 1) {
        const double probability = reading->predicted[0];
        reading->pair[0] = -answer->scores[0];
        reading->pair[1] = answer->scores[0];
        reading->predicted[0] = 1 - probability;
        reading->predicted[1] = probability;
        answer->scores = reading->pair;
        answer->prediction = probability > reading->threshold;
        answer->label = targets ? targets[0] >= 0.5F : (size_t)label;
    } else {
        answer->prediction = first_largest(answer->scores, reading->scores);
        answer->label = targets ? first_largest(targets, reading->scores) : (size_t)label;
    }
    for (size_t i = 0; i < reading->task.width; i++) {
        reading->labelled[i] = i == answer->label;
        reading->chosen[i] = i == answer->prediction;
    }
}

TestAnswer reading_answer(HeadReading *reading, const float *scores, int32_t label, const float *targets) {
    TestAnswer answer = {scores, reading->predicted, reading->actual, .labelled = reading->labelled,
                         .chosen = reading->chosen};
    const TaskKind kind = reading->task.kind;
    predict(reading->task.link, scores, reading->scores, reading->predicted);
    if (kind == TASK_ONE_CLASS)
        read_one_class(reading, label, targets, &answer);
    for (size_t i = 0; kind == TASK_SEVERAL_CLASSES && i < reading->scores; i++) {
        reading->labelled[i] = targets[i] >= 0.5F;
        reading->chosen[i] = reading->predicted[i] >= reading->threshold;
    }
    for (size_t i = 0; kind == TASK_NUMBERS && i < reading->scores; i++) {
        const LabelUnits units = reading->units[i];
        reading->predicted[i] = in_own_units(units, reading->predicted[i]);
        reading->actual[i] = in_own_units(units, targets ? (double)targets[i] : label);
    }
    return answer;
}
