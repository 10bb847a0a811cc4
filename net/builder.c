#include "net/builder.h"

#include "base/random.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *const pad_words[] = {"same", NULL};
const char *const activation_words[] = {"none", ACTIVATIONS(ACTIVATION_NAME) "prelu", NULL};

void *builder_keys(const Builder *builder, const SharedKeys *table) {
    for (size_t i = 0; i < LAYER_MAX_SHARED_KEYS; i++)
        if (builder->type->shared_keys[i] == table)
            return builder->shared_keys[i];
    return NULL;
}

Sides builder_pad(const Builder *builder, Sides pad, Pair span, Pair stride) {
    if (pad.start.h != OPTION_PAIR_WORD)
        return pad;
    if ((span.h % 2 == 0 && stride.h == 1) || (span.w % 2 == 0 && stride.w == 1))
        config_warning(builder->section, "pad",
                       "with an even kernel, `same` makes the output one smaller; use an odd kernel");
    const Pair half = {(span.h - 1) / 2, (span.w - 1) / 2};
    return (Sides){half, half};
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

bool builder_find_size(Builder *builder, const char *text, Pair *size, size_t *from) {
    static const Option sides = {"size", OPTION_PAIR, .min = 1, .max = TENSOR_MAX_ELEMENTS};
    Error cause;
    *from = NET_NONE;
    if (option_parse_value(&sides, text, size, &cause))
        return true;
    if (isdigit((unsigned char)*text) && net_find_section(builder->net, text) == NET_NONE)
        return fail_key(builder, "size", "size: %s, or name an earlier layer", cause.message);
    if (!builder_find(builder, "size", text, from))
        return false;
    *size = (Pair){builder_shape(builder, *from).h, builder_shape(builder, *from).w};
    return true;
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
    *layer = (Layer){.type = type,
                     .traits = type->traits,
                     .name = strdup(name),
                     .section = builder->section,
                     .fresh = config_entry(builder->section, "fresh") ? stated : FRESH_UNSTATED,
                     .inputs = calloc(count + 1, sizeof(size_t)),
                     .input_count = count,
                     .size_from = NET_NONE,
                     .shape = shape};
    if (!layer->name || !layer->inputs) {
        (void)fail_memory(builder->error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        layer->inputs[i] = inputs[i];
    for (size_t role = 0; role < LAYER_MAX_TENSORS; role++)
        layer->tensors[role] = NET_NONE;
    return layer;
}

bool builder_set_settings(Builder *builder, const void *settings, size_t bytes) {
    Layer *layer = &builder->net->layers[builder_last(builder)];
    free(layer->settings);
    layer->settings = malloc(bytes + 1);
    if (!layer->settings)
        return fail_memory(builder->error);
    memcpy(layer->settings, settings, bytes);
    return true;
}

void builder_fingerprint(Builder *builder, const void *data, size_t bytes) {
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++)
        hash = random_bits(hash, ((const uint8_t *)data)[i]);
    builder->net->layers[builder_last(builder)].fingerprint = hash;
}

Layer *builder_add_own(Builder *builder, Shape shape) {
    const LayerType *type = builder->type;
    Layer *layer = builder_add(builder, type, "", builder->inputs, builder->input_count, shape);
    if (!layer || !builder_set_settings(builder, builder->own_keys, type->options_bytes))
        return NULL;
    for (const Option *option = type->options; option && option->name; option++) {
        void *value = (char *)layer->settings + option->offset;
        if (option->kind == OPTION_TEXT || option->kind == OPTION_PATH) // its address says nothing
            *(const char **)value = NULL;
        if (option->kind == OPTION_LIST)
            ((NumberList *)value)->text = NULL;
        if (option->kind == OPTION_REAL) // devices compute with floats
            *(double *)value = (float)*(double *)value;
    }
    builder_fingerprint(builder, layer->settings, type->options_bytes);
    memcpy(layer->settings, builder->own_keys, type->options_bytes);
    return layer;
}

bool builder_add_activation(Builder *builder, const char *suffix, size_t input, ActivationKind kind) {
    if (kind == ACTIVATION_NONE)
        return true;
    const LayerType *const *type = builder->registry->types;
    while (strcmp((*type)->name, activation_words[kind]) != 0)
        type++;
    return (*type)->append(builder, *type, suffix, input);
}

bool builder_expand_appending(Builder *builder, const void *options) {
    (void)options;
    return builder->type->append(builder, builder->type, "", builder->inputs[0]);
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
    assert(layer->type->tensors[tensor.role] && "LayerType.tensors has no name at this role's place");
    if (asprintf(&tensor.name, "%s.%s", layer->name, layer->type->tensors[tensor.role]) < 0)
        return fail_memory(builder->error);
    layer->tensors[tensor.role] = net->tensor_count;
    net->tensors[net->tensor_count++] = tensor;
    return true;
}
