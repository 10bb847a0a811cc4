#include "trainer/compare/differences.h"

#include "base/file.h"
#include "layers/registry.h"
#include "net/section.h"
#include "trainer/config_changes.h"

#include <string.h>

// Room for what any kind of option fills.
typedef union {
    bool flag;
    int choice;
    Sides sides;
    Shape shape;
    Interval interval;
    Numbers numbers;
} OptionValue;

// 0 for the kinds that stay text.
static size_t value_bytes(OptionKind kind) {
    switch (kind) {
    case OPTION_BOOL:
        return sizeof(bool);
    case OPTION_CHOICE:
        return sizeof(int);
    case OPTION_SIZE:
        return sizeof(size_t);
    case OPTION_INTEGER:
        return sizeof(int64_t);
    case OPTION_REAL:
        return sizeof(double);
    case OPTION_PAIR:
        return sizeof(Pair);
    case OPTION_SIDES:
        return sizeof(Sides);
    case OPTION_SHAPE:
        return sizeof(Shape);
    case OPTION_NUMBERS:
        return sizeof(Numbers);
    case OPTION_INTERVAL:
        return sizeof(Interval);
    default:
        return 0;
    }
}

static const ConfigSection *section_of(const RunSummary *run, ConfigKey key) {
    return config_section(&run->session.config, key.section);
}

// NULL if the section is absent, or does not take the key.
static const Option *find_option(const ConfigSection *section, const char *key) {
    if (!section)
        return NULL;
    if (!config_is_layer(section))
        return option_find(strcmp(section->name, "train") == 0 ? train_options : data_options, key);
    const LayerType *type = section_type(&layer_registry, section, &(Error){0}); // the net was built, so it has one
    const Option *option = option_find(type->options, key);
    for (size_t i = 0; !option && i < LAYER_MAX_SHARED_KEYS && type->shared_keys[i]; i++)
        option = option_find(type->shared_keys[i]->options, key);
    option = option ? option : option_find(common_keys.options, key);
    return option ? option : option_find(activation_keys.options, key);
}

// Those defaults of a layer that depend on the rest of the net.
static const char *layer_default(const Net *net, const ConfigSection *section, const char *key) {
    const Layer *layer = net->layers;
    while (layer < net->layers + net->layer_count && layer->section != section)
        layer++;
    if (layer == net->layers + net->layer_count)
        return NULL;
    if (strcmp(key, "input") == 0)
        return layer->input_count ? layer_section_name(&net->layers[layer->inputs[0]]) : NULL;
    if (strcmp(key, "bias") == 0)
        return layer_tensor(net, layer, TENSOR_BIAS) ? "true" : "false";
    return strcmp(key, "stride") == 0 ? config_value(section, "kernel") : NULL;
}

const char *differences_value(const RunSummary *run, ConfigKey key) {
    const ConfigSection *section = section_of(run, key);
    const char *text = config_value(section, key.key);
    const Option *option = find_option(section, key.key);
    if (text && *text)
        return text;
    if (!option || option->preset)
        return option ? option->preset : NULL;
    if (config_is_layer(section))
        return layer_default(&run->session.net, section, key.key);
    // A run writes the size that all its images have under one of these two.
    if (strcmp(key.key, "stretch") == 0 || strcmp(key.key, "image_size") == 0)
        return config_value(section, config_entry(section, "stretch") ? "stretch" : "image_size");
    return strcmp(key.key, "monitor") == 0 ? run->monitor.name : NULL;
}

// The value that the run goes by. [train] and [data] were parsed whole, with the defaults that depend on other keys.
static void read_value(const RunSummary *run, ConfigKey key, const Option *option, OptionValue *value) {
    const char *text = differences_value(run, key);
    const void *parsed = strcmp(key.section, "train") == 0 ? (const void *)&run->session.train : &run->data;
    Option alone = *option;
    alone.offset = 0;
    memset(value, 0, sizeof *value);
    if (!config_is_layer(section_of(run, key)))
        memcpy(value, (const char *)parsed + option->offset, value_bytes(option->kind));
    else if (text)
        option_parse_value(&alone, text, value, &(Error){0});
}

// Such a key has no line, since it was added as the checkpoint was read. The user did not choose it.
static bool is_former_default(const RunSummary *run, ConfigKey key) {
    const ConfigEntry *entry = config_entry(section_of(run, key), key.key);
    return entry && !entry->line;
}

static bool same_value(const RunSummary *a, const RunSummary *b, ConfigKey key) {
    const char *one = differences_value(a, key), *other = differences_value(b, key);
    const Option *option = find_option(section_of(a, key), key.key);
    if (option && option->kind == OPTION_PATH && one && other)
        return strcmp(one, other) == 0 || path_is_same(one, other);
    if (config_same_text(key.key, one, other) || is_former_default(a, key) || is_former_default(b, key))
        return true;
    if (!option || option != find_option(section_of(b, key), key.key) || !value_bytes(option->kind) ||
        strcmp(key.key, "resize") == 0) // whose `N` is not `NxN`
        return false;
    OptionValue values[2];
    read_value(a, key, option, &values[0]);
    read_value(b, key, option, &values[1]);
    return memcmp(&values[0], &values[1], value_bytes(option->kind)) == 0;
}

// Only the runs whose section has the type of `model`'s have a say, but for `type` itself.
static bool differs(const RunSummary *runs, size_t count, const RunSummary *model, ConfigKey key) {
    const ConfigKey type = {key.section, "type"};
    for (const RunSummary *run = runs; run < runs + count; run++)
        if ((strcmp(key.key, type.key) == 0 || same_value(model, run, type)) && !same_value(model, run, key))
            return true;
    return false;
}

static bool add_section(const RunSummary *runs, size_t count, const char *name, Bytes *keys) {
    const size_t first = keys->size / sizeof(ConfigKey);
    for (const RunSummary *run = runs; run < runs + count; run++) {
        const ConfigSection *section = config_section(&run->session.config, name);
        for (size_t i = 0; section && i < section->entry_count; i++) {
            const ConfigKey key = {section->name, section->entries[i].key};
            bool listed = false;
            for (size_t k = first; k < keys->size / sizeof key; k++)
                listed |= strcmp(((const ConfigKey *)keys->data)[k].key, key.key) == 0;
            if (!listed && differs(runs, count, run, key) && !bytes_append(keys, &key, sizeof key))
                return false;
        }
    }
    return true;
}

bool differences_find(const RunSummary *runs, size_t count, Bytes *keys, Error *error) {
    bool ok = add_section(runs, count, "train", keys) && add_section(runs, count, "data", keys);
    for (size_t i = 0; i < count; i++) {
        const Config *config = &runs[i].session.config;
        for (const ConfigSection *section = config->sections; ok && section < config->sections + config->section_count;
             section++) {
            bool done = !config_is_layer(section);
            for (size_t earlier = 0; !done && earlier < i; earlier++)
                done = config_section(&runs[earlier].session.config, section->name) != NULL;
            ok = done || add_section(runs, count, section->name, keys);
        }
    }
    return ok || fail_memory(error);
}

bool differences_same_test_data(const RunSummary *a, const RunSummary *b) {
    if (a->records && b->records)
        return json_equal(a->records, b->records);
    const bool split = !a->data.test || !*a->data.test;
    const char *const keys[] = {
        split ? "train" : "test", "test", "test_labels", "test_root", "root", "test_limit", "test_share"};
    for (size_t i = 0; i < LENGTH(keys); i++)
        if (!same_value(a, b, (ConfigKey){"data", keys[i]}))
            return false;
    return true;
}
