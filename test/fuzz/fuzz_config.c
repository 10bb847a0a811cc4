// INI text, each value as every kind of option, and the net that it describes.
#include "base/file.h"
#include "config/options.h"
#include "layers/registry.h"
#include "net/build.h"
#include "net/net.h"
#include "test/fuzz/fuzz.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Config config;
    Error error;
    if (!accepted(config_parse(&config, (const char *)data, size, "fuzz.ini", &error), &error))
        return 0;
    require_round_trip(&config);
    const ConfigSection *values = config_section(&config, "train");
    for (size_t i = 0; values && i < values->entry_count; i++)
        parse_as_every_kind(values->entries[i].value);
    Net net;
    if (accepted(net_build(&net, &layer_registry, &config, (Shape){3, 19, 19}, &error), &error))
        net_free(&net);
    config_free(&config);
    return 0;
}
