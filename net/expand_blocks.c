#include "net/expand_blocks.h"

#include "config/expansion.h"
#include "net/heads.h"
#include "net/section.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Net net;
    const LayerRegistry *registry;
    const Config *written;
    ConfigSection *sections; // copies that do not move, for the layers to point to
    size_t section_count;
} Trial;

// Appends a loss or metric without its type's own checks.
static bool expand_unchecked(Builder builder, const LayerType *type) {
    LayerType unchecked = *type;
    unchecked.expand = expand_plain_head;
    const LayerRegistry alone = {(const LayerType *const[]){&unchecked}, 1, builder.registry->data};
    builder.registry = &alone;
    if (!section_expand(&builder))
        return false;
    builder.net->layers[builder_last(&builder)].type = type;
    return true;
}

static bool add_section(void *context, const ConfigSection *section, Shape *output, Error *error) {
    Trial *trial = context;
    ConfigSection *copy = &trial->sections[trial->section_count++];
    *copy = *section;
    copy->silent = true;
    Builder builder = {
        .net = &trial->net, .registry = trial->registry, .config = trial->written, .section = copy, .error = error};
    const LayerType *type = section_type(trial->registry, copy, error);
    const bool is_head = type && type->traits & (TRAIT_LOSS | TRAIT_METRIC);
    if (is_head ? !expand_unchecked(builder, type) : !section_expand(&builder))
        return false;
    const Layer *last = &trial->net.layers[builder_last(&builder)];
    *output = layer_is_head(last) ? (Shape){0} : last->shape;
    return true;
}

// Free it with close_trial whatever happens.
static bool run_trial(Trial *trial, Config *flat, const Config *written, const LayerRegistry *registry, Shape input,
                      Error *error) {
    *trial = (Trial){.net = {.layers = calloc(NET_MAX_LAYERS, sizeof(Layer)),
                             .tensors = calloc((size_t)NET_MAX_LAYERS * LAYER_MAX_TENSORS, sizeof(NetTensor))},
                     .registry = registry,
                     .written = written,
                     .sections = calloc(CONFIG_MAX_SECTIONS, sizeof(ConfigSection))};
    return ((trial->net.layers && trial->net.tensors && trial->sections) || fail_memory(error)) &&
           builder_add(&(Builder){.net = &trial->net, .error = error}, registry->data, "", NULL, 0, input) &&
           expansion_append(flat, written, input, (ShapeFinder){add_section, trial}, error);
}

static void close_trial(Trial *trial) {
    net_free(&trial->net);
    free(trial->sections);
}

bool net_expand_blocks(Config *flat, const Config *written, const LayerRegistry *registry, Shape input, Error *error) {
    Trial trial;
    const bool ok = run_trial(&trial, flat, written, registry, input, error);
    close_trial(&trial);
    return ok;
}

size_t net_find_label_readers(const Config *written, const LayerRegistry *registry, Shape input,
                              LabelReader readers[MAX_HEADS]) {
    Trial trial;
    Config flat = {0};
    Error told_later;
    (void)run_trial(&trial, &flat, written, registry, input, &told_later);
    const Net *net = &trial.net;
    size_t count = 0;
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (head->head.target != NET_NONE && strcmp(net->targets[head->head.target].name, "label") == 0)
            readers[count++] = (LabelReader){head->type, head->shape};
    }
    close_trial(&trial);
    config_free(&flat);
    return count;
}
