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
    if (format->mask != layer->head.per_pixel)
        return fail_config(error, layer->section, "target", "%s; correct `label_kind` in [data]",
                           format->mask ? "takes one label a record, but the data has masks"
                                        : "works per pixel, but the data has no masks");
    if (format->mask && (format->shape.h != layer->shape.h || format->shape.w != layer->shape.w))
        return fail_config(error, layer->section, "target",
                           "reads %zux%zu pixels, but the masks have %zux%zu; give each image a mask of its own size",
                           layer->shape.h, layer->shape.w, format->shape.h, format->shape.w);
    if (!format->classes && !format->mask && target_floats(format) != shape_size(layer->shape))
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

static const float *counting_weights(const Layer *layer) {
    return layer->head.link == LINK_SOFTMAX ? layer->head.class_weights : NULL;
}

static double count_labels(const Layer *layer, const ClassLabel *labels, size_t valid) {
    const float *weights = counting_weights(layer);
    double count = 0;
    for (size_t n = 0; n < valid; n++)
        if (!layer->head.ignores || labels[n].label != layer->head.ignore_label)
            count += weights ? label_weight(weights, shape_size(layer->shape), labels[n]) : 1;
    return count;
}

enum { PIXEL_LANES = 16 }; // independent sums, which the compiler keeps in vectors

static MaskLabel ignored_pixel(const Layer *layer) {
    return layer->head.ignores ? layer->head.ignore_label : MASK_PADDING;
}

static double count_pixels(const MaskLabel *mask, size_t pixels, MaskLabel ignored) {
    size_t count = 0, i = 0;
    for (; i + PIXEL_LANES <= pixels; i += PIXEL_LANES) {
        uint32_t in_lanes = 0;
        for (size_t k = 0; k < PIXEL_LANES; k++)
            in_lanes += (uint32_t)(mask[i + k] != ignored) & (uint32_t)(mask[i + k] != MASK_PADDING);
        count += in_lanes;
    }
    for (; i < pixels; i++)
        count += mask[i] != ignored && mask[i] != MASK_PADDING;
    return (double)count;
}

static double weigh_pixels(const MaskLabel *mask, size_t pixels, MaskLabel ignored, const float *weights,
                           size_t classes) {
    double lanes[PIXEL_LANES] = {0}, sum = 0;
    for (size_t i = 0; i < pixels; i++)
        if (mask[i] != ignored && (size_t)mask[i] < classes)
            lanes[i % PIXEL_LANES] += weights[mask[i]];
    for (size_t k = 0; k < PIXEL_LANES; k++)
        sum += lanes[k];
    return sum;
}

// The latest plain count of a batch's pixels, which most heads of a net share.
typedef struct {
    bool known;
    MaskLabel ignored;
    double count;
} PixelCount;

static double count_mask(const Layer *layer, const MaskLabel *mask, size_t valid, PixelCount *latest) {
    const size_t pixels = valid * shape_pixels(layer->shape);
    const MaskLabel ignored = ignored_pixel(layer);
    if (layer->head.counts_records || layer->type->set_metric)
        return (double)valid;
    if (layer->head.own_mean)
        return (double)pixels;
    if (counting_weights(layer))
        return weigh_pixels(mask, pixels, ignored, counting_weights(layer), layer->shape.c);
    if (!latest->known || latest->ignored != ignored)
        *latest = (PixelCount){true, ignored, count_pixels(mask, pixels, ignored)};
    return latest->count;
}

void net_count_records(const Net *net, const BatchLayout *layout, const void *batch, size_t valid,
                       double counts[MAX_HEADS]) {
    PixelCount latest = {0};
    memset(counts, 0, MAX_HEADS * sizeof *counts);
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = &net->layers[net->heads[i]];
        const TargetFormat *format = target_format(net, layer, layout);
        const void *labels = format ? (const char *)batch + format->offset : NULL;
        if (format && format->mask)
            counts[i] = count_mask(layer, labels, valid, &latest);
        else if (format && format->classes && !layer->head.own_mean)
            counts[i] = count_labels(layer, labels, valid);
        else
            counts[i] = (double)valid;
    }
}

float net_loss_scale(const Net *net, size_t head, double count) {
    return (float)(net->layers[net->heads[head]].head.weight / (count > 0 ? count : 1));
}
