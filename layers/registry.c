// The list of layer types, and of the keys that they share.
#include "net/builder.h"

#include <strings.h>

#define LIST_TYPE(type) &(type),
const LayerType *const layer_types[] = {LAYER_TYPES(LIST_TYPE)};
const size_t layer_type_count = LENGTH(layer_types);

static const Option common_options[] = {
    {"type", OPTION_TEXT, offsetof(CommonOptions, type), .help = "The kind of layer.", .required = true},
    {"input", OPTION_TEXT, offsetof(CommonOptions, input),
     .help = "Earlier layers or `data`, with commas. Without it, the nearest earlier layer that is no loss or metric."},
    {"fresh", OPTION_BOOL, offsetof(CommonOptions, fresh),
     .help = "`true`: with `--weights`, the layer starts from new values, whatever the file holds. `false`: a new run "
             "needs `--weights`."},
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

static void refuse_type(const ConfigSection *section, const char *wanted, Error *error) {
    const char *names[LENGTH(layer_types)];
    char list[LENGTH(layer_types) * 24] = "";
    for (size_t i = 0, used = 0; i < layer_type_count; i++) {
        names[i] = layer_types[i]->name;
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", names[i]);
    }
    const char *close = close_name(wanted, names, layer_type_count);
    if (close_name(wanted, (const char *const[]){"flatten"}, 1))
        config_error(error, section, "type",
                     "`%s` is not needed, as `dense` and the losses read a map as one vector; remove the section",
                     wanted);
    else if (close)
        config_error(error, section, "type", "unknown type `%s`; did you mean `%s`?", wanted, close);
    else
        config_error(error, section, "type", "unknown type `%s`; the types are %s", wanted, list);
}

const LayerType *layer_type_of(const ConfigSection *section, Error *error) {
    const char *wanted = config_value(section, "type");
    if (!wanted) {
        static const char *const settings[] = {"train", "data"};
        const char *close = close_name(section->name, settings, LENGTH(settings));
        config_error(error, section, NULL,
                     "has no `type`; give it one such as `type = conv`, or if it holds settings name it [%s]",
                     close ? close : "train] or [data");
        return NULL;
    }
    for (size_t i = 0; i < layer_type_count; i++)
        if (strcasecmp(layer_types[i]->name, wanted) == 0)
            return layer_types[i];
    refuse_type(section, wanted, error);
    return NULL;
}
