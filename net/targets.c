// What losses and metrics compare with: the `target` key, the valid labels, and a batch's arrays of targets.
#include "net/targets.h"

#include "net/builder.h"

#include <string.h>
#include <strings.h>

static const char *const source_targets[NET_MAX_TARGETS] = {"label", "policy", "winner"};

const Option head_options[] = {
    {"target", OPTION_TEXT, offsetof(HeadOptions, target), "label",
     .help =
         "`label`, `policy` or `winner` from the data; or `data` or an earlier layer, which is then held constant."},
    {"ignore_label", OPTION_INTEGER, offsetof(HeadOptions, ignore_label), NULL, INT32_MIN, INT32_MAX,
     .help = "Records with this class number do not count."},
    {0},
};

const char *target_lasting_name(const char *name) {
    for (size_t i = 0; i < NET_MAX_TARGETS; i++)
        if (strcasecmp(name, source_targets[i]) == 0)
            return source_targets[i];
    return "";
}

static size_t find_or_add_target(Net *net, const char *name) {
    for (size_t i = 0; i < net->target_count; i++)
        if (strcmp(net->targets[i].name, name) == 0)
            return i;
    net->targets[net->target_count] = (NetTarget){.name = name, .layer = net->layer_count};
    return net->target_count++;
}

// Whether H,W,C order is also C,H,W order.
static bool is_flat(Shape shape) {
    return shape.c == 1 || shape_pixels(shape) == 1;
}

static bool find_target(Builder *builder, Shape shape, HeadSettings *head) {
    const char *name = builder->head.target;
    if (*target_lasting_name(name)) {
        head->target = find_or_add_target(builder->net, target_lasting_name(name));
        return true;
    }
    if (net_find_section(builder->net, name) == NET_NONE && !config_section(builder->config, name)) {
        const char *close = close_name(name, source_targets, NET_MAX_TARGETS);
        if (close)
            return fail_key(builder, "target", "unknown target `%s`; did you mean `%s`?", name, close);
        return fail_key(builder, "target",
                        "unknown target `%s`; name `label`, `policy`, `winner`, `data` or an earlier layer", name);
    }
    if (!builder_find(builder, "target", name, &head->target_layer))
        return false;
    const Shape other = builder_shape(builder, head->target_layer);
    if (!shape_equal(shape, other) && !(shape_size(shape) == shape_size(other) && is_flat(shape) && is_flat(other)))
        return fail_key(builder, "target",
                        "compares " SHAPE_FORMAT " values with the " SHAPE_FORMAT " of `%s`; make them agree",
                        SHAPE_SIDES(shape), SHAPE_SIDES(other), name);
    return true;
}

Layer *add_head(Builder *builder) {
    Net *net = builder->net;
    const Shape shape = builder_shape(builder, builder->inputs[0]);
    HeadSettings head = {.index = net->head_count,
                         .target = NET_NONE,
                         .target_layer = NET_NONE,
                         .ignores = builder_has(builder, "ignore_label"),
                         .ignore_label = (int32_t)builder->head.ignore_label};
    if (net->head_count == MAX_HEADS) {
        (void)fail_key(builder, NULL, "takes the net past %d losses and metrics; use fewer", MAX_HEADS);
        return NULL;
    }
    Layer *layer = find_target(builder, shape, &head) ? builder_add_own(builder, shape) : NULL;
    if (!layer)
        return NULL;
    layer->head = head;
    net->heads[net->head_count++] = builder_last(builder);
    net->loss_count += layer->kind == LAYER_LOSS;
    return layer;
}

// To a loss with one output a class is a number: any for the MSE, 0 or 1 for the sigmoid.
static size_t class_count_of(const Layer *layer) {
    const size_t width = shape_size(layer->shape);
    if (width > 1 || layer->kind != LAYER_LOSS)
        return width;
    return layer->head.loss == LOSS_MSE ? 0 : 2;
}

// A metric can do nothing with a label that is no class, so it ignores what a loss on its target lets in.
static void inherit_ignored_label(const Net *net, HeadSettings *metric) {
    for (size_t i = 0; i < net->head_count && !metric->ignores; i++) {
        const Layer *loss = &net->layers[net->heads[i]];
        const int32_t label = loss->head.ignore_label;
        if (loss->kind == LAYER_LOSS && loss->head.target == metric->target && loss->head.ignores &&
            (label < 0 || (size_t)label >= class_count_of(loss))) {
            metric->ignores = true;
            metric->ignore_label = label;
        }
    }
}

void settle_targets(Net *net) {
    for (size_t i = 0; i < net->head_count; i++) {
        Layer *layer = &net->layers[net->heads[i]];
        HeadSettings *head = &layer->head;
        if (head->target == NET_NONE)
            continue;
        if (layer->kind != LAYER_LOSS)
            inherit_ignored_label(net, head);
        NetTarget *target = &net->targets[head->target];
        if (target->layer == net->heads[i]) {
            target->width = shape_size(layer->shape);
            target->ignores = head->ignores;
            target->ignore_label = head->ignore_label;
        }
        const size_t classes = class_count_of(layer);
        if (classes && (!target->class_count || classes < target->class_count))
            target->class_count = classes;
        target->ignores &= head->ignores && head->ignore_label == target->ignore_label;
        target->classes |=
            strcmp(target->name, "label") == 0 && (layer->kind != LAYER_LOSS || head->loss == LOSS_SOFTMAX);
    }
}

const TargetFormat *target_format(const Net *net, const Layer *head, const BatchLayout *layout) {
    for (size_t i = 0; head->head.target != NET_NONE && i < layout->target_count; i++)
        if (strcmp(layout->targets[i].name, net->targets[head->head.target].name) == 0)
            return &layout->targets[i];
    return NULL;
}

static bool check_head(const Net *net, const Layer *layer, const BatchLayout *layout, Error *error) {
    const char *name = net->targets[layer->head.target].name;
    const TargetFormat *format = target_format(net, layer, layout);
    if (!format && !layout->target_count)
        return fail_config(error, layer->section, "target", "needs `%s`, but the data has no targets; add labels",
                           name);
    if (!format)
        return fail_config(
            error, layer->section, "target", "needs `%s`, which the data lacks; set `target` to `%s`%s%s%s", name,
            layout->targets[0].name, layout->target_count > 1 ? " or `" : "",
            layout->target_count > 1 ? layout->targets[1].name : "", layout->target_count > 1 ? "`" : "");
    if (!format->classes && format->width != shape_size(layer->shape))
        return fail_config(error, layer->section, "target",
                           "reads %zu values a record from [%s], but `%s` has %zu; make that layer yield %zu",
                           shape_size(layer->shape), layer_section_name(&net->layers[layer->inputs[0]]), name,
                           format->width, format->width);
    return true;
}

bool check_data_shape(const Net *net, const BatchLayout *layout, Error *error) {
    if (shape_equal(layout->data.shape, net->layers[0].shape))
        return true;
    return fail_input(error,
                      "%s: the net takes " SHAPE_FORMAT " but the data is " SHAPE_FORMAT "; correct `shape` in [data]",
                      net->layers[1].section->file, SHAPE_SIDES(net->layers[0].shape), SHAPE_SIDES(layout->data.shape));
}

bool net_check_layout(const Net *net, const BatchLayout *layout, Error *error) {
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = &net->layers[net->heads[i]];
        if (layer->head.target != NET_NONE && !check_head(net, layer, layout, error))
            return false;
    }
    return check_data_shape(net, layout, error);
}

void net_count_records(const Net *net, const BatchLayout *layout, const void *batch, size_t valid,
                       uint64_t counts[MAX_HEADS]) {
    memset(counts, 0, MAX_HEADS * sizeof *counts);
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = &net->layers[net->heads[i]];
        const TargetFormat *format = target_format(net, layer, layout);
        counts[i] = valid;
        if (!layer->head.ignores || layer->head.own_mean || !format || !format->classes)
            continue;
        const ClassLabel *labels = (const ClassLabel *)((const char *)batch + format->offset);
        for (size_t n = 0; n < valid; n++)
            counts[i] -= labels[n].label == layer->head.ignore_label;
    }
}
