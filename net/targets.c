#include "net/targets.h"

#include "data/sources/registry.h"
#include "net/builder.h"

#include <string.h>
#include <strings.h>

const char *target_lasting_name(const char *name) {
    for (const char *const *known = source_target_names(); *known; known++)
        if (strcasecmp(name, *known) == 0)
            return *known;
    return "";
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
    if (!format->classes && target_floats(format) != shape_size(layer->shape))
        return fail_config(error, layer->section, "target",
                           "reads %zu values a record from [%s], but `%s` has %zu; make that layer yield %zu",
                           shape_size(layer->shape), layer_section_name(&net->layers[layer->inputs[0]]), name,
                           target_floats(format), target_floats(format));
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
                       double counts[MAX_HEADS]) {
    memset(counts, 0, MAX_HEADS * sizeof *counts);
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = &net->layers[net->heads[i]];
        const TargetFormat *format = target_format(net, layer, layout);
        const float *weights = layer->head.link == LINK_SOFTMAX ? layer->head.class_weights : NULL;
        counts[i] = (double)valid;
        if (!(layer->head.ignores || weights) || layer->head.own_mean || !format || !format->classes)
            continue;
        const ClassLabel *labels = (const ClassLabel *)((const char *)batch + format->offset);
        counts[i] = 0;
        for (size_t n = 0; n < valid; n++)
            if (!layer->head.ignores || labels[n].label != layer->head.ignore_label)
                counts[i] += weights ? label_weight(weights, shape_size(layer->shape), labels[n]) : 1;
    }
}

float net_loss_scale(const Net *net, size_t head, double count) {
    return (float)(net->layers[net->heads[head]].head.weight / (count > 0 ? count : 1));
}
