// INI text, each value as every kind of option, the shipped files that it includes, its blocks, and the net.
#include "base/file.h"
#include "config/expansion.h"
#include "config/includes.h"
#include "config/options.h"
#include "layers/registry.h"
#include "net/build.h"
#include "net/expand_blocks.h"
#include "net/net.h"
#include "net/section.h"
#include "test/fuzz/fuzz.h"

static const Shape INPUT = {3, 32, 32};

static void parse_as_every_kind(const char *text) {
    static const char *const choices[] = {"same", "relu", NULL};
    Error error;
    for (int kind = OPTION_BOOL; kind <= OPTION_PATH; kind++) {
        Numbers largest_member;
        const Option option = {.name = "key", .kind = kind, .min = -1, .max = 1e18, .choices = choices};
        accepted(option_parse_value(&option, text, &largest_member, &error), &error);
    }
    size_t bytes = 0;
    accepted(bytes_parse(text, &bytes, &error), &error);
}

static void require_round_trip(const Config *config) {
    char *text = config_text(config);
    Config again;
    Error error;
    require(text && config_parse(&again, text, strlen(text), "again", &error));
    require(again.section_count == config->section_count);
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *a = &config->sections[i], *b = &again.sections[i];
        require(strcmp(a->name, b->name) == 0 && a->entry_count == b->entry_count);
        for (size_t j = 0; j < a->entry_count; j++)
            require(strcmp(a->entries[j].key, b->entries[j].key) == 0 &&
                    strcmp(a->entries[j].value, b->entries[j].value) == 0);
    }
    config_free(&again);
    free(text);
}

static bool is_path(const char *section, const char *key) {
    return strcmp(section, "data") == 0 && strcmp(key, "train") == 0;
}

static const char *rival(const char *section, const char *key) {
    return strcmp(section, "train") == 0 && strcmp(key, "steps") == 0 ? "epochs" : NULL;
}

static void build(const Config *config) {
    for (int masks = 0; masks < 2; masks++) {
        Net net;
        Error error;
        if (accepted(net_build_with(&net, &layer_registry, config, INPUT, masks, &error), &error))
            net_free(&net);
    }
}

// An expansion does not know the labels, and so leaves the checks of losses and metrics to the net.
static void remove_heads(Config *config) {
    for (size_t i = config->section_count; i-- > 0;)
        if (section_type(&layer_registry, &config->sections[i], &(Error){0})->traits & (TRAIT_LOSS | TRAIT_METRIC))
            config_remove_section(config, &config->sections[i]);
}

static void expand_and_build(const Config *config) {
    Config flat = {0};
    Error error;
    if (accepted(net_expand_blocks(&flat, config, &layer_registry, INPUT, &error), &error) && flat.section_count) {
        require(!expansion_is_needed(&flat));
        require_round_trip(&flat);
        build(&flat);
        remove_heads(&flat);
        Net net = {0};
        require(!flat.section_count || net_build(&net, &layer_registry, &flat, INPUT, &error));
        net_free(&net);
    }
    config_free(&flat);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Config config;
    Error error;
    if (!accepted(includes_parse(&config, (const char *)data, size, "fuzz.ini", &(KeyRules){is_path, rival}, &error),
                  &error))
        return 0;
    if (!config.included_count) // a removal may leave a section without keys
        require_round_trip(&config);
    const ConfigSection *values = config_section(&config, "train");
    for (size_t i = 0; values && i < values->entry_count; i++)
        parse_as_every_kind(values->entries[i].value);
    (expansion_is_needed(&config) ? expand_and_build : build)(&config);
    config_free(&config);
    return 0;
}
