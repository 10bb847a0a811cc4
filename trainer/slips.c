#include "trainer/slips.h"

#include "base/file.h"
#include "base/log.h"
#include "layers/type.h"
#include "trainer/config_changes.h"
#include "trainer/interop/weights.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool slips_explain_config(const char *path, Error *error) {
    WeightsKind kind;
    Error not_weights;
    struct stat status;
    // Opening a pipe for a second time could wait for ever.
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    if (path_ends_with(path, ".prototxt"))
        return fail_input(error, "%s: a prototxt is no config; make one of it with `ctrain import`", path);
    if (weights_kind(path, &kind, &not_weights))
        return fail_input(error, "%s: holds weights, not a config; give it with --weights", path);
    return false;
}

static bool fail_made_by_flag(const Config *config, const ConfigSection *section, Error *error) {
    const char *nearest = "train";
    for (const ConfigSection *other = config->sections; other < section; other++)
        nearest = nearest_name(section->name, (const char *const[]){nearest, other->name}, 2);
    return fail_input(error, "--set: %s has no section [%s]; did you mean [%s]? To add a layer, also set %s.type",
                      config->file, section->name, nearest, section->name);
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

static void warn_if_other_order(const Session *session, const char *expected, const char *reason) {
    const char *order = config_value(config_section(&session->config, "data"), "channel_order");
    if (order && expected && strcasecmp(order, expected) != 0)
        log_warning("%s: %s %s images, but these arrive as %s; set `channel_order` in [data] to the one that you mean",
                    session->flags->weights, reason, expected, order);
}

void slips_warn_of_channel_order(const Session *session) {
    Config stored;
    WeightsKind kind;
    Error ignored;
    if (session->checkpoint.path && checkpoint_config(&session->checkpoint, &stored, &ignored)) {
        warn_if_other_order(session, config_value(config_section(&stored, "data"), "channel_order"), "was trained on");
        config_free(&stored);
    } else if (weights_kind(session->flags->weights, &kind, &ignored)) {
        warn_if_other_order(session, kind == WEIGHTS_CAFFE ? "bgr" : "rgb", "weights of this kind usually take");
    }
}

void slips_warn_of_normalisation(const Session *session) {
    static const char *const keys[] = {"mean", "scale", "std"};
    Config stored;
    Error ignored;
    if (!checkpoint_config(&session->checkpoint, &stored, &ignored))
        return;
    const ConfigSection *before = config_section(&stored, "data");
    const ConfigSection *now = config_section(&session->config, "data");
    for (const char *const *key = keys; key < keys + LENGTH(keys); key++)
        if (!config_same_value(before, now, *key))
            config_warning(now, *key, "`%s` was %s when %s was trained; drop --config to use the checkpoint's own",
                           *key, config_entry(before, *key) ? config_value(before, *key) : "not set",
                           session->flags->weights);
    config_free(&stored);
}

void slips_warn_of_edited_config(const Session *session) {
    char *path = path_join(session->flags->out, "config.ini");
    Config saved;
    Error ignored;
    if (path && config_read(&saved, path, &ignored)) {
        char *texts[] = {config_text(&saved), config_text(&session->config)};
        if (texts[0] && texts[1] && strcmp(texts[0], texts[1]) != 0)
            log_warning("%s: differs from the checkpoint's config, which is used and will replace it; to resume with "
                        "an edited file, give it with --config",
                        path);
        free(texts[0]);
        free(texts[1]);
        config_free(&saved);
    }
    free(path);
}
