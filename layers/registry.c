// The list of layer types, and of the keys that they share.
#include "layers/builder.h"

#include <strings.h>

#define LIST_TYPE(type) &(type),
const LayerType *const layer_types[] = {LAYER_TYPES(LIST_TYPE)};
const size_t layer_type_count = LENGTH(layer_types);

static const Option common_options[] = {
    {"type", OPTION_TEXT, offsetof(CommonOptions, type), .help = "The kind of layer.", .required = true},
    {"input", OPTION_TEXT, offsetof(CommonOptions, input),
     .help = "Earlier layers or `data`, with commas. Without it, the nearest earlier layer that is no loss or metric."},
    {"fresh", OPTION_BOOL, offsetof(CommonOptions, fresh), "false",
     .help = "With `--weights`, the layer starts from new values, whatever the file holds."},
    {"caffe_name", OPTION_TEXT, offsetof(CommonOptions, caffe_name),
     .help = "The layer's name in `.caffemodel` files, where that differs."},
    {"caffe_scale_name", OPTION_TEXT, offsetof(CommonOptions, caffe_scale_name),
     .help = "The name of the Scale layer that holds a batch norm's gamma and beta in `.caffemodel` files."},
    {0},
};

const SharedTable shared_tables[KEYS_COUNT] = {
    [KEYS_COMMON] = {"Common", common_options, offsetof(Builder, common)},
    [KEYS_ACTIVATION] = {"Activation", activation_options, offsetof(Builder, activation)},
    [KEYS_INIT] = {"Start values", init_options, offsetof(Builder, init)},
    [KEYS_RATES] = {"Multipliers", rate_options, offsetof(Builder, rates)},
    [KEYS_NORM] = {"Batch norm", norm_options, offsetof(Builder, norm)},
    [KEYS_HEAD] = {"Target", head_options, offsetof(Builder, head)},
};

bool layer_type_takes(const LayerType *type, SharedKeys keys) {
    if (keys == KEYS_ACTIVATION)
        return !type->takes[KEYS_HEAD];
    return keys == KEYS_COMMON || type->takes[keys];
}

const LayerType *layer_type_of(const ConfigSection *section, Error *error) {
    const char *wanted = config_value(section, "type");
    if (!wanted) {
        static const char *const settings[] = {"train", "data"};
        config_error(error, section, NULL,
                     "has no `type`; give it one such as `type = conv`, or if it holds settings name it [%s]",
                     nearest_name(section->name, settings, LENGTH(settings)));
        return NULL;
    }
    const char *names[LENGTH(layer_types)];
    for (size_t i = 0; i < layer_type_count; i++) {
        names[i] = layer_types[i]->name;
        if (strcasecmp(names[i], wanted) == 0)
            return layer_types[i];
    }
    config_error(error, section, "type", "unknown type `%s`; did you mean `%s`?", wanted,
                 nearest_name(wanted, names, layer_type_count));
    return NULL;
}
