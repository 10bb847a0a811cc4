#include "cli/commands/predict_answer.h"

#include "base/finite.h"
#include "config/blocks.h"
#include "data/labels.h"
#include "layers/registry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// "NAME.TYPE", as in conv1.conv, reaches a layer whose name also stands for its section's output.
static bool is_name_and_type(const Layer *layer, const char *name) {
    return name_is_below(name, layer->name) && strcmp(name + strlen(layer->name) + 1, layer->type->name) == 0;
}

// A section's name gives its output, as in the key `input`. A block's gives the last layer that it made.
static size_t find_layer(const Net *net, const char *name) {
    const size_t section = net_find_section(net, name);
    if (section != NET_NONE)
        return section;
    size_t found = NET_NONE;
    for (size_t i = 1; i < net->layer_count; i++) {
        const Layer *const layer = &net->layers[i];
        if (strcmp(layer->name, name) == 0)
            return i;
        if (is_name_and_type(layer, name) || (name_is_below(layer->name, name) && !layer_is_head(layer)))
            found = i;
    }
    return found;
}

static bool fail_unknown_layer(const Net *net, const char *name, Error *error) {
    const char **const names = (const char **)calloc(2 * net->layer_count, sizeof *names);
    if (!names)
        return fail_memory(error);
    size_t count = 0;
    for (const Layer *layer = net->layers; layer < net->layers + net->layer_count; layer++) {
        if (layer_is_head(layer))
            continue;
        names[count++] = layer_section_name(layer);
        names[count++] = layer->name;
    }
    const char *const meant = close_name(name, names, count);
    free((void *)names);
    return fail_input(error, "--layer: the net has no layer `%s`; %s%s%s`ctrain check --no-data` lists the layers",
                      name, meant ? "did you mean `" : "", meant ? meant : "", meant ? "`? " : "");
}

static bool choose_layer(const Net *net, const char *name, size_t *index, Error *error) {
    *index = find_layer(net, name);
    if (*index == NET_NONE)
        return fail_unknown_layer(net, name, error);
    const Layer *const layer = &net->layers[*index];
    return !layer_is_head(layer) ||
           fail_input(error, "--layer: `%s` is a %s, which needs labels; name a layer before it, such as `%s`", name,
                      layer_is(layer, TRAIT_LOSS) ? "loss" : "metric", net->layers[layer->inputs[0]].name);
}

// The loss that reads the layer, or NULL.
static const Layer *loss_of(const Net *net, size_t layer) {
    for (size_t i = net->head_count; i-- > 0;) {
        const Layer *head = &net->layers[net->heads[i]];
        if (layer_is(head, TRAIT_LOSS) && head->inputs[0] == layer)
            return head;
    }
    return NULL;
}

// Outputs are known to be logits only if a loss reads them. A sigmoid layer on those logits gives probabilities.
static void find_meaning(Prediction *answer, const Net *net) {
    const Layer *const output = &net->layers[net->output];
    if (net->classifier != NET_NONE || (output->type == &softmax_type && shape_pixels(output->shape) == 1)) {
        answer->kind = ANSWER_ONE_CLASS;
        answer->link = net->classifier != NET_NONE ? LINK_SOFTMAX : LINK_IDENTITY;
        return;
    }
    const Layer *const own_loss = loss_of(net, net->output);
    const bool sigmoid = !own_loss && layer_activation(output).kind == ACTIVATION_SIGMOID;
    const Layer *const loss = sigmoid ? loss_of(net, output->inputs[0]) : own_loss;
    const LabelKind labels = data_label_kind(answer->data);
    if (!loss || loss->head.link != LINK_SIGMOID) {
        if (labels == LABELS_NUMBERS && answer->layer_width == data_class_name_count(answer->data))
            answer->kind = ANSWER_NUMBERS;
        return;
    }
    answer->threshold = net_threshold(net, loss);
    answer->binary = answer->layer_width == 1 && labels != LABELS_SEVERAL_CLASSES;
    answer->kind = answer->binary || labels == LABELS_ONE_CLASS ? ANSWER_ONE_CLASS : ANSWER_SEVERAL_CLASSES;
    // The softmax of 0 and x is 1 − sigmoid and sigmoid.
    answer->link = sigmoid ? LINK_IDENTITY : answer->binary ? LINK_SOFTMAX : LINK_SIGMOID;
}

bool answer_open(Prediction *answer, const Session *session, const char *layer_name, Error *error) {
    const Net *const net = &session->net;
    *answer = (Prediction){.data = session->data, .layer = net->output, .kind = ANSWER_VALUES, .link = LINK_IDENTITY};
    if (layer_name && !choose_layer(net, layer_name, &answer->layer, error))
        return false;
    answer->layer_width = shape_size(net->layers[answer->layer].shape);
    if (!layer_name)
        find_meaning(answer, net);
    answer->width = answer->binary ? 2 : answer->layer_width;
    answer->scores = calloc(answer->width, sizeof *answer->scores);
    answer->ranking = calloc(answer->width, sizeof *answer->ranking);
    return (answer->scores && answer->ranking) || fail_memory(error);
}

static int compare_scores(const void *a, const void *b, void *scores) {
    const size_t first = *(const size_t *)a;
    const size_t second = *(const size_t *)b;
    const double *const values = scores;
    if (values[first] != values[second])
        return values[first] > values[second] ? -1 : 1;
    return first < second ? -1 : 1;
}

// Ranks before the link, which may round different scores to one probability. Probabilities are floats.
static void rank_classes(const Prediction *answer) {
    double *const scores = answer->scores;
    const size_t width = answer->width;
    for (size_t i = 0; i < width; i++)
        answer->ranking[i] = i;
    qsort_r(answer->ranking, width, sizeof(size_t), compare_scores, scores);
    if (answer->link == LINK_SOFTMAX) {
        const float largest = (float)scores[answer->ranking[0]];
        double sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += scores[i] = expf((float)scores[i] - largest);
        for (size_t i = 0; i < width; i++)
            scores[i] = (float)(scores[i] / sum);
    }
    for (size_t i = 0; answer->link == LINK_SIGMOID && i < width; i++)
        scores[i] = 1 / (1 + expf(-(float)scores[i]));
}

bool answer_take(Prediction *answer, const float *values) {
    if (!all_finite(values, answer->layer_width))
        return false;
    for (size_t i = 0; i < answer->layer_width; i++)
        answer->scores[answer->binary + i] = values[i];
    if (answer->binary)
        answer->scores[0] = answer->link == LINK_SOFTMAX ? 0 : 1 - values[0];
    if (answer_has_classes(answer))
        rank_classes(answer);
    for (size_t i = 0; answer->kind == ANSWER_NUMBERS && i < answer->width; i++)
        answer->scores[i] = in_own_units(data_label_units(answer->data, i), answer->scores[i]);
    return true;
}

bool answer_chooses(const Prediction *answer, size_t label) {
    if (answer->kind == ANSWER_SEVERAL_CLASSES)
        return answer->scores[label] >= answer->threshold;
    return label == (answer->binary ? answer->scores[1] > answer->threshold : answer->ranking[0]);
}

void answer_free(Prediction *answer) {
    free(answer->scores);
    free(answer->ranking);
}
