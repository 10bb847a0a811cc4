#include "net/freeze.h"

#include "config/value_list.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define UP_TO "up to "

// A name or pattern also stands for all that lies below it: `layer1` for `layer1.0.conv1`.
static bool matches(const Layer *layer, const char *pattern) {
    char start[2 * NET_MAX_NAME];
    for (const char *end = layer->name; *end;) {
        end = strchrnul(end + 1, '.');
        snprintf(start, sizeof start, "%.*s", (int)(end - layer->name), layer->name);
        if (strcmp(pattern, start) == 0 || fnmatch(pattern, start, 0) == 0)
            return true;
    }
    return false;
}

static void freeze_layer(Net *net, Layer *layer) {
    layer->traits &= ~(unsigned)TRAIT_BATCH_STATISTICS;
    for (size_t role = 0; role < LAYER_MAX_TENSORS; role++)
        if (layer->tensors[role] != NET_NONE)
            net->tensors[layer->tensors[role]].lr_mult = 0;
}

static bool fail_unmatched(const Config *config, const char *name, Error *error) {
    const ConfigSection *train = config_section(config, "train");
    const char *close = config_close_section(config, name);
    if (close && config_is_layer(config_section(config, close)))
        return fail_config(error, train, "freeze", "`freeze` names no layer with `%s`; did you mean `%s`?", name,
                           close);
    return fail_config(error, train, "freeze",
                       "`freeze` names no layer with `%s`; write names or patterns with commas, such as `conv1, "
                       "layer1.*`, or `" UP_TO "layer2`. `ctrain expand` shows the layers",
                       name);
}

static bool freeze_item(Net *net, const Config *config, const char *item, Error *error) {
    const bool up_to = strncasecmp(item, UP_TO, strlen(UP_TO)) == 0;
    const char *name = up_to ? item + strlen(UP_TO) + value_blank_length(item + strlen(UP_TO)) : item;
    bool found = false;
    for (size_t i = net->layer_count; i-- > 1;) {
        const bool named = matches(&net->layers[i], name);
        found |= named;
        if (named || (up_to && found))
            freeze_layer(net, &net->layers[i]);
    }
    return found || fail_unmatched(config, name, error);
}

bool net_freeze(Net *net, const Config *config, Error *error) {
    bool ok = true;
    for (const char *list = config_value(config_section(config, "train"), "freeze"); ok && list;) {
        char *item = allocated_or_fail(value_list_next(&list, false), error);
        ok = item && (!*item || freeze_item(net, config, item, error));
        free(item);
    }
    return ok;
}
