// From a config's sections to the array of layers and the parameter block.
#include "layers/conv.h"
#include "net/builder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const tensor_role_names[TENSOR_ROLES] = {"weight", "bias", "running_mean", "running_var", "running_weight"};

bool net_name_is_reserved(const char *name) {
    static const char *const reserved[] = {
        "step",  "epoch", "phase", "loss",   "seconds", "samples_per_second", "learning_rate", "batch_size", "samples",
        "train", "data",  "label", "policy", "winner",  "optimizer",          "memory_bytes",  "averaged",
    };
    for (size_t i = 0; i < LENGTH(reserved); i++)
        if (strcasecmp(name, reserved[i]) == 0)
            return true;
    return strncmp(name, "optimizer.", strlen("optimizer.")) == 0;
}

size_t net_find_section(const Net *net, const char *name) {
    for (size_t i = net->layer_count; i-- > 1;)
        if (strcmp(net->layers[i].section->name, name) == 0)
            return i;
    return strcasecmp(name, "data") == 0 ? 0 : NET_NONE;
}

const NetTensor *net_find_tensor(const Net *net, const char *name) {
    for (size_t i = 0; i < net->tensor_count; i++)
        if (strcmp(net->tensors[i].name, name) == 0)
            return &net->tensors[i];
    return NULL;
}

static size_t last_tensor_layer(const Net *net) {
    size_t layer = net->layer_count - 1;
    while (layer_is_head(&net->layers[layer]))
        layer--;
    return layer;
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
        builder->inputs[builder->input_count++] = last_tensor_layer(builder->net);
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

static bool parse_keys(Builder *builder, void *own) {
    OptionGroup groups[KEYS_COUNT + 1];
    size_t count = 0;
    if (builder->type->options)
        groups[count++] = (OptionGroup){builder->type->options, own};
    for (SharedKeys keys = 0; keys < KEYS_COUNT; keys++)
        if (layer_type_takes(builder->type, keys))
            groups[count++] = (OptionGroup){shared_tables[keys].options, (char *)builder + shared_tables[keys].offset};
    return options_parse(builder->section, groups, count, builder->error) &&
           (!builder->type->takes[KEYS_INIT] || check_init_options(builder));
}

static bool expand_section(Builder *builder) {
    const char *name = builder->section->name;
    if (net_name_is_reserved(name))
        return fail_key(builder, NULL,
                        "cannot name a layer, as metrics.jsonl, the data or checkpoints use that name; rename it");
    builder->type = layer_type_of(builder->section, builder->error);
    if (!builder->type)
        return false;
    void *options = calloc(1, builder->type->options_bytes + 1);
    if (!options)
        return fail_memory(builder->error);
    const bool expanded = parse_keys(builder, options) && find_inputs(builder) &&
                          builder->type->expand(builder, options) && add_section_activation(builder);
    free(options);
    return expanded;
}

static bool expand_sections(Net *net, const Config *config, Shape input, Error *error) {
    if (!shape_size(input) || (double)input.c * (double)input.h * (double)input.w > (double)TENSOR_MAX_ELEMENTS)
        return fail_input(error, "%s: the input's shape is " SHAPE_FORMAT "; it must have 1 to %zu values",
                          config->file, SHAPE_SIDES(input), TENSOR_MAX_ELEMENTS);
    if (!builder_add(&(Builder){.net = net, .error = error}, &data_type, "", NULL, 0, input))
        return false;
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = &config->sections[i];
        if (config_is_layer(section) &&
            !expand_section(&(Builder){.net = net, .config = config, .section = section, .error = error}))
            return false;
    }
    if (net->layer_count == 1)
        return fail_input(error, "%s: there are no layers; add a section for each, with a `type`", config->file);
    return true;
}

// A gradient is needed between a tensor that learns and a loss.
static void mark_gradients(Net *net) {
    for (size_t i = net->layer_count; i-- > 0;) { // first: whether it leads to a loss
        Layer *layer = &net->layers[i];
        layer->needs_gradient |= layer->kind == LAYER_LOSS;
        for (size_t k = 0; layer->needs_gradient && k < layer->input_count; k++)
            net->layers[layer->inputs[k]].needs_gradient = true;
    }
    for (size_t i = 0; i < net->tensor_count; i++) {
        NetTensor *tensor = &net->tensors[i];
        tensor->trainable = tensor->lr_mult > 0 && net->layers[tensor->layer].needs_gradient;
    }
    for (size_t i = 0; i < net->layer_count; i++) {
        Layer *layer = &net->layers[i];
        bool learns = layer_learns(net, layer);
        for (size_t k = 0; k < layer->input_count; k++)
            learns |= net->layers[layer->inputs[k]].needs_gradient;
        layer->needs_gradient &= learns;
    }
}

static void place_tensors(Net *net, bool trainable) {
    for (size_t i = 0; i < net->tensor_count; i++) {
        NetTensor *tensor = &net->tensors[i];
        if (tensor->trainable != trainable)
            continue;
        const size_t floats = round_up(tensor->count, PARAMETER_ALIGNMENT);
        tensor->offset = net->block_floats;
        net->block_floats += floats;
        net->parameter_count += tensor->role <= TENSOR_BIAS ? tensor->count : 0;
        if (!trainable)
            continue;
        Segment *last = &net->segments[net->segment_count ? net->segment_count - 1 : 0];
        if (net->segment_count && last->lr_mult == tensor->lr_mult && last->decay_mult == tensor->decay_mult)
            last->count += floats;
        else
            net->segments[net->segment_count++] =
                (Segment){tensor->offset, floats, tensor->lr_mult, tensor->decay_mult};
        net->trainable_floats = net->block_floats;
    }
}

static void summarise(Net *net) {
    net->classifier = NET_NONE;
    for (size_t i = 0; i < net->layer_count; i++) {
        const Layer *layer = &net->layers[i];
        net->flops += layer->flops;
        for (ConvPass pass = 0; pass < PASS_COUNT; pass++)
            net->training_flops += conv_runs_pass(net, layer, pass) ? layer->flops : 0;
        net->has_batch_statistics |= layer->kind == LAYER_BATCH_NORM && !layer->norm.frozen;
        if (layer->type == &softmax_loss_type &&
            (net->classifier == NET_NONE || layer->head.weight >= net->layers[net->classifier].head.weight))
            net->classifier = i;
    }
    net->output = net->classifier == NET_NONE ? last_tensor_layer(net) : net->layers[net->classifier].inputs[0];
}

bool net_build(Net *net, const Config *config, Shape input, Error *error) {
    // Sized for the largest net, so that pointers stay good while it grows; pages that are not reached cost nothing.
    *net = (Net){.layers = calloc(NET_MAX_LAYERS, sizeof(Layer)),
                 .tensors = calloc((size_t)NET_MAX_LAYERS * TENSOR_ROLES, sizeof(NetTensor)),
                 .segments = calloc((size_t)NET_MAX_LAYERS * 2, sizeof(Segment))};
    const bool allocated = (net->layers && net->tensors && net->segments) || fail_memory(error);
    if (!allocated || !expand_sections(net, config, input, error)) {
        net_free(net);
        return false;
    }
    settle_targets(net);
    mark_gradients(net);
    place_tensors(net, true);
    place_tensors(net, false);
    summarise(net);
    return true;
}

void net_free(Net *net) {
    for (size_t i = 0; i < net->layer_count; i++) {
        free(net->layers[i].name);
        free(net->layers[i].inputs);
    }
    for (size_t i = 0; i < net->tensor_count; i++)
        free(net->tensors[i].name);
    free(net->layers);
    free(net->tensors);
    free(net->segments);
    *net = (Net){0};
}
