#include "net/builder.h"

#include <stdlib.h>
#include <string.h>

const char *const pad_words[] = {"same", NULL};

void builder_warn(const Builder *builder, const char *key, const char *text) {
    config_warning(builder->section, key, "%s", text);
}

Pair builder_pad(const Builder *builder, Pair pad, Pair span, Pair stride) {
    if (pad.h != OPTION_PAIR_WORD)
        return pad;
    if ((span.h % 2 == 0 && stride.h == 1) || (span.w % 2 == 0 && stride.w == 1))
        builder_warn(builder, "pad", "with an even kernel, `same` makes the output one smaller; use an odd kernel");
    return (Pair){(span.h - 1) / 2, (span.w - 1) / 2};
}

void builder_warn_unused(const Builder *builder, const char *key, const char *needs) {
    if (builder_has(builder, key))
        config_warning(builder->section, key, "`%s` has no effect without %s", key, needs);
}

static bool refuse_unknown_name(Builder *builder, const char *key, const char *name) {
    const Net *net = builder->net;
    const char **names = malloc(net->layer_count * sizeof *names);
    if (!names)
        return fail_memory(builder->error);
    size_t count = 0;
    names[count++] = "data";
    for (size_t i = 1; i < net->layer_count; i++)
        if (!layer_is_head(&net->layers[i]))
            names[count++] = layer_section_name(&net->layers[i]);
    const char *close = close_name(name, names, count);
    config_error(builder->error, builder->section, key,
                 close ? "`%s` names `%s`, which is no earlier layer; did you mean `%s`?"
                       : "`%s` names `%s`, which is no earlier layer; name a section above this one, such as `%s`",
                 key, name, close ? close : names[count - 1]);
    free(names);
    return false;
}

bool builder_find(Builder *builder, const char *key, const char *name, size_t *layer) {
    *layer = net_find_section(builder->net, name);
    if (*layer != NET_NONE && layer_is_head(&builder->net->layers[*layer]))
        return fail_key(builder, key, "`%s` is a loss or a metric and yields no tensor; name the layer that it reads",
                        name);
    if (*layer != NET_NONE)
        return true;
    if (config_value(config_section(builder->config, name), "type"))
        return fail_key(builder, key, "`%s` names `%s`, which does not come before this layer; move it up", key, name);
    return refuse_unknown_name(builder, key, name);
}

static bool check_new_layer(Builder *builder, const char *name, Shape shape) {
    const Net *net = builder->net;
    if (net->layer_count == NET_MAX_LAYERS)
        return fail_key(builder, NULL, "takes the net past %d layers, counting norms and activations; use fewer",
                        NET_MAX_LAYERS);
    if ((double)shape.c * (double)shape.h * (double)shape.w > (double)TENSOR_MAX_ELEMENTS)
        return fail_key(builder, NULL,
                        "yields " SHAPE_FORMAT " values a record, over the limit of %zu; make it smaller",
                        SHAPE_SIDES(shape), TENSOR_MAX_ELEMENTS);
    for (size_t i = 1; i < net->layer_count; i++)
        if (strcmp(net->layers[i].name, name) == 0)
            return fail_key(builder, NULL, "and [%s] both make a layer named `%s`; rename one of them",
                            net->layers[i].section->name, name);
    return true;
}

Layer *builder_add(Builder *builder, const LayerType *type, const char *suffix, const size_t *inputs, size_t count,
                   Shape shape) {
    char name[NET_MAX_NAME + 64];
    snprintf(name, sizeof name, "%s%s", builder->section ? builder->section->name : "data", suffix);
    if (!check_new_layer(builder, name, shape))
        return NULL;
    Layer *layer = &builder->net->layers[builder->net->layer_count++];
    const Freshness stated = builder->common.fresh ? FRESH_TRUE : FRESH_FALSE;
    *layer = (Layer){.kind = type->kind,
                     .type = type,
                     .type_name = type->name,
                     .name = strdup(name),
                     .section = builder->section,
                     .fresh = config_entry(builder->section, "fresh") ? stated : FRESH_UNSTATED,
                     .inputs = calloc(count + 1, sizeof(size_t)),
                     .input_count = count,
                     .shape = shape};
    if (!layer->name || !layer->inputs) {
        (void)fail_memory(builder->error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        layer->inputs[i] = inputs[i];
    for (size_t role = 0; role < TENSOR_ROLES; role++)
        layer->tensors[role] = NET_NONE;
    return layer;
}

Layer *builder_add_own(Builder *builder, Shape shape) {
    return builder_add(builder, builder->type, "", builder->inputs, builder->input_count, shape);
}

bool builder_expand_plain(Builder *builder, const void *options) {
    (void)options;
    return builder_add_own(builder, builder_shape(builder, builder->inputs[0])) != NULL;
}

bool builder_add_tensor(Builder *builder, NetTensor tensor) {
    Net *net = builder->net;
    double count = 1;
    for (size_t i = 0; i < tensor.rank; i++)
        count *= (double)tensor.dims[i];
    if (count > (double)TENSOR_MAX_ELEMENTS)
        return fail_key(builder, NULL, "needs %.0f weights in one tensor, over the limit of %zu; make it smaller",
                        count, TENSOR_MAX_ELEMENTS);
    tensor.count = (size_t)count;
    tensor.layer = builder_last(builder);
    tensor.pixels = max_size(tensor.pixels, 1);
    Layer *layer = &net->layers[tensor.layer];
    if (asprintf(&tensor.name, "%s.%s", layer->name, tensor_role_names[tensor.role]) < 0)
        return fail_memory(builder->error);
    layer->tensors[tensor.role] = net->tensor_count;
    net->tensors[net->tensor_count++] = tensor;
    return true;
}
