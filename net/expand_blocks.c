#include "net/expand_blocks.h"

#include "config/expansion.h"
#include "net/section.h"

#include <stdlib.h>

typedef struct {
    Net net;
    const LayerRegistry *registry;
    const Config *written;
    ConfigSection *sections; // copies that do not move, for the layers to point to
    size_t section_count;
} Trial;

static bool add_section(void *context, const ConfigSection *section, Shape *output, Error *error) {
    Trial *trial = context;
    ConfigSection *copy = &trial->sections[trial->section_count++];
    *copy = *section;
    copy->silent = true;
    Builder builder = {
        .net = &trial->net, .registry = trial->registry, .config = trial->written, .section = copy, .error = error};
    if (!section_expand(&builder))
        return false;
    const Layer *last = &trial->net.layers[builder_last(&builder)];
    *output = layer_is_head(last) ? (Shape){0} : last->shape;
    return true;
}

bool net_expand_blocks(Config *flat, const Config *written, const LayerRegistry *registry, Shape input, Error *error) {
    Trial trial = {.net = {.layers = calloc(NET_MAX_LAYERS, sizeof(Layer)),
                           .tensors = calloc((size_t)NET_MAX_LAYERS * LAYER_MAX_TENSORS, sizeof(NetTensor))},
                   .registry = registry,
                   .written = written,
                   .sections = calloc(CONFIG_MAX_SECTIONS, sizeof(ConfigSection))};
    const bool ok = ((trial.net.layers && trial.net.tensors && trial.sections) || fail_memory(error)) &&
                    builder_add(&(Builder){.net = &trial.net, .error = error}, registry->data, "", NULL, 0, input) &&
                    expansion_append(flat, written, input, (ShapeFinder){add_section, &trial}, error);
    net_free(&trial.net);
    free(trial.sections);
    return ok;
}
