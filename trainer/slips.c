#include "trainer/slips.h"

#include "net/type.h"

#include <string.h>

static bool fail_made_by_flag(const Config *config, const ConfigSection *section, Error *error) {
    const char *close = close_name(section->name, (const char *const[]){"train"}, 1);
    for (const ConfigSection *other = config->sections; other < section; other++)
        close = close_name(section->name, (const char *const[]){close ? close : other->name, other->name}, 2);
    char hint[CONFIG_MAX_NAME + 32] = "check its name.";
    if (close)
        snprintf(hint, sizeof hint, "did you mean [%s]?", close);
    return fail_input(error, "--set: %s has no section [%s]; %s To add a layer, also set %s.type", config->file,
                      section->name, hint, section->name);
}

bool slips_check_sections(const Config *config, Error *error) {
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = &config->sections[i];
        if (strcmp(section->name, "train") == 0 || strcmp(section->name, "data") == 0)
            continue;
        if (section->line == 0 && !config_entry(section, "type"))
            return fail_made_by_flag(config, section, error);
        if (!layer_type_of(section, error))
            return false;
    }
    return true;
}
