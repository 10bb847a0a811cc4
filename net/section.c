#include "net/section.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const Option common_options[] = {
    {"type", OPTION_TEXT, offsetof(CommonOptions, type), .help = "The kind of layer.", .required = true},
    {"input", OPTION_TEXT, offsetof(CommonOptions, input),
     .help = "Earlier layers or `data`, with commas. Without it, the nearest earlier layer that is no loss or metric."},
    {"fresh", OPTION_BOOL, offsetof(CommonOptions, fresh),
     .help = "`true`: with `--weights`, the layer is initialised anew, whatever the file holds. `false`: a new run "
             "needs `--weights`."},
    {"caffe_name", OPTION_TEXT, offsetof(CommonOptions, caffe_name),
     .help = "The layer's name in `.caffemodel` files, where that differs."},
    {"caffe_scale_name", OPTION_TEXT, offsetof(CommonOptions, caffe_scale_name),
     .help = "The name of the Scale layer that holds a batch norm's gamma and beta in `.caffemodel` files."},
    {0},
};

static const Option activation_options[] = {
    {"activation", OPTION_CHOICE, offsetof(ActivationOptions, kind), "none", .choices = activation_words,
     .help = "Applied to the section's output."},
    {"slope", OPTION_REAL, offsetof(ActivationOptions, slope), "0.01", 0, MAX_REAL,
     .help = "The factor of `leaky_relu` on negative values. For `prelu` it is the initial one, by default 0.25."},
    {"alpha", OPTION_REAL, offsetof(ActivationOptions, alpha), "1", 0, MAX_REAL,
     .help = "The factor of `elu` on negative values. It is 1 in an `lrn` section, whose own key has this name."},
    {0},
};

const SharedKeys common_keys = {.title = "Common", .options = common_options};
const SharedKeys activation_keys = {.title = "Activation", .options = activation_options};

static void refuse_type(const LayerRegistry *registry, const ConfigSection *section, const char *wanted, Error *error) {
    const char *names[256];
    const size_t count = min_size(registry->count, LENGTH(names));
    char list[sizeof error->message] = "";
    for (size_t i = 0; i < count; i++) {
        names[i] = registry->types[i]->name;
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", names[i]);
    }
    const char *close = close_name(wanted, names, count);
    if (close_name(wanted, (const char *const[]){"flatten"}, 1))
        config_error(error, section, "type",
                     "`%s` is not needed, as `dense` and the losses read a map as one vector; remove the section, or "
                     "write `type = reshape` if another layer needs the vector",
                     wanted);
    else if (close)
        config_error(error, section, "type", "unknown type `%s`; did you mean `%s`?", wanted, close);
    else
        config_error(error, section, "type", "unknown type `%s`; the types are %s", wanted, list);
}

const LayerType *section_type(const LayerRegistry *registry, const ConfigSection *section, Error *error) {
    const char *wanted = config_value(section, "type");
    if (!wanted) {
        static const char *const settings[] = {"train", "data"};
        const char *close = close_name(section->name, settings, LENGTH(settings));
        config_error(error, section, NULL,
                     "has no `type`; give it one such as `type = conv`, or if it holds settings name it [%s]",
                     close ? close : "train] or [data");
        return NULL;
    }
    for (size_t i = 0; i < registry->count; i++)
        if (strcasecmp(registry->types[i]->name, wanted) == 0)
            return registry->types[i];
    refuse_type(registry, section, wanted, error);
    return NULL;
}

static bool add_input(Builder *builder, const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (start == end)
        return fail_key(builder, "input", "`input` has an empty name; remove the stray comma, or the key");
    if (builder->input_count == NET_MAX_INPUTS)
        return fail_key(builder, "input", "has over %d inputs; join them in stages", NET_MAX_INPUTS);
    char name[NET_MAX_NAME + 2];
    snprintf(name, sizeof name, "%.*s", (int)min_size((size_t)(end - start), sizeof name), start);
    return builder_find(builder, "input", name, &builder->inputs[builder->input_count++]);
}

static bool find_inputs(Builder *builder) {
    const char *next = builder->common.input;
    if (!next)
        builder->inputs[builder->input_count++] = net_last_tensor_layer(builder->net);
    while (next) {
        const char *end = strchrnul(next, ',');
        if (!add_input(builder, next, end))
            return false;
        next = *end ? end + 1 : NULL;
    }
    if (builder->type->many_inputs && builder->input_count < 2)
        return fail_key(builder, "input", "`%s` needs two or more inputs; name them, as in `input = a, b`",
                        builder->type->name);
    if (!builder->type->many_inputs && builder->input_count > 1)
        return fail_key(builder, "input", "`%s` takes one input, not %zu; join them first with `add` or `concat`",
                        builder->type->name, builder->input_count);
    return true;
}

static bool parse_keys(Builder *builder) {
    const LayerType *type = builder->type;
    OptionGroup groups[3 + LAYER_MAX_SHARED_KEYS];
    size_t count = 0;
    if (!(builder->own_keys = calloc(1, type->options_bytes + 1)))
        return fail_memory(builder->error);
    if (type->options)
        groups[count++] = (OptionGroup){type->options, builder->own_keys};
    groups[count++] = (OptionGroup){common_options, &builder->common};
    if (!(type->traits & (TRAIT_LOSS | TRAIT_METRIC)))
        groups[count++] = (OptionGroup){activation_options, &builder->activation};
    for (size_t i = 0; i < LAYER_MAX_SHARED_KEYS && type->shared_keys[i]; i++) {
        if (!(builder->shared_keys[i] = calloc(1, type->shared_keys[i]->bytes)))
            return fail_memory(builder->error);
        groups[count++] = (OptionGroup){type->shared_keys[i]->options, builder->shared_keys[i]};
    }
    bool ok = options_parse(builder->section, groups, count, builder->error);
    if (option_find(type->options, "alpha"))
        builder->activation.alpha = 1;
    for (size_t i = 0; ok && i < LAYER_MAX_SHARED_KEYS && type->shared_keys[i]; i++)
        ok = !type->shared_keys[i]->check || type->shared_keys[i]->check(builder);
    return ok;
}

// Whether the section has made a layer of this activation.
static bool has_activation(const Builder *builder, ActivationKind kind) {
    const Layer *layers = builder->net->layers;
    for (size_t i = builder_last(builder); layers[i].section == builder->section; i--)
        if (strcmp(layers[i].type->name, activation_words[kind]) == 0)
            return true;
    return false;
}

static bool add_section_activation(Builder *builder) {
    const ActivationKind kind = builder->activation.kind;
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".%s", activation_words[kind]);
    if (!builder_add_activation(builder, suffix, builder_last(builder), kind))
        return false;
    if (!has_activation(builder, ACTIVATION_LEAKY_RELU) && !has_activation(builder, ACTIVATION_PRELU))
        builder_warn_unused(builder, "slope", "`activation = leaky_relu` or `prelu`");
    if (!has_activation(builder, ACTIVATION_ELU) && !option_find(builder->type->options, "alpha"))
        builder_warn_unused(builder, "alpha", "`activation = elu`");
    return true;
}

bool section_check_name(const ConfigSection *section, Error *error) {
    return !net_name_is_reserved(section->name) ||
           fail_config(error, section, NULL,
                       "cannot name a layer, as metrics.jsonl, the data or checkpoints use that name; rename it");
}

bool section_expand(Builder *builder) {
    if (!section_check_name(builder->section, builder->error))
        return false;
    builder->type = section_type(builder->registry, builder->section, builder->error);
    const bool expanded = builder->type && parse_keys(builder) && find_inputs(builder) &&
                          builder->type->expand(builder, builder->own_keys) && add_section_activation(builder);
    free(builder->own_keys);
    for (size_t i = 0; i < LAYER_MAX_SHARED_KEYS; i++)
        free(builder->shared_keys[i]);
    return expanded;
}
