#include "cli/setup/final_config.h"

#include "base/file.h"
#include "cli/setup/checkpoint_conflicts.h"
#include "cli/setup/inheritance.h"
#include "cli/setup/overrides.h"
#include "cli/setup/resumed_flags.h"
#include "cli/setup/section_checks.h"
#include "cli/setup/start_weights.h"
#include "config/expansion.h"
#include "config/includes.h"
#include "interop/weights.h"
#include "interop/weights_file.h"
#include "trainer/config_changes.h"
#include "trainer/folder/run_folder.h"

#include <stdlib.h>
#include <string.h>

static bool open_weights_checkpoint(Session *session, const char *path, Error *error) {
    WeightsKind kind;
    if (path_is_folder(path))
        return fail_input(error, "%s: is a folder; name a file in it, such as last.safetensors or best.safetensors",
                          path);
    if (!weights_kind(path, &kind, error))
        return false;
    if (kind != WEIGHTS_SAFETENSORS)
        return true;
    const Verdict verdict = checkpoint_open(&session->checkpoint, path, error);
    return verdict == CHECKPOINT_SOUND || verdict == CHECKPOINT_FOREIGN;
}

// A new run gets the current defaults, and drops `fresh`, since the checkpoint's run has trained those layers.
static bool take_checkpoint_config(Session *session, Error *error) {
    const Checkpoint *checkpoint = &session->checkpoint;
    Config *config = &session->config;
    if (!session->starts_run)
        return checkpoint_config(checkpoint, config, error);
    if (!config_parse(config, checkpoint->notes.config, strlen(checkpoint->notes.config), checkpoint->path, error))
        return false;
    for (size_t i = 0; i < config->section_count; i++)
        config_remove(config, config->sections[i].name, "fresh");
    const char *mean_order = config_value(config_section(&session->stored, "data"), "mean_order");
    return !mean_order || config_set(config, "data", "mean_order", mean_order, error);
}

static bool is_path(const char *section, const char *key) {
    const Option *table = strcmp(section, "data") == 0    ? data_options
                          : strcmp(section, "train") == 0 ? train_options
                                                          : NULL;
    const Option *option = option_find(table, key);
    return option && option->kind == OPTION_PATH;
}

const KeyRules config_key_rules = {is_path, overrides_rival};

static bool spare_included_files(const Config *config, const char *folder, Error *error) {
    static const char *const rewritten[] = {CONFIG_NAME, REPLACED_KEYS_NAME};
    for (size_t i = 0; i < config->included_count; i++)
        for (size_t k = 0; k < LENGTH(rewritten); k++)
            if (path_is_same(config->included[i], run_folder_path(folder, rewritten[k]).text))
                return fail_input(error, "%s: includes %s, which this run would write over; include a copy of it",
                                  config->file, config->included[i]);
    return true;
}

static bool open_checkpoint(Session *session, Error *error) {
    if (session->weights_path && !session->resuming && !open_weights_checkpoint(session, session->weights_path, error))
        return false;
    if (session->resuming && session->checkpoint.exported)
        return fail_input(error, "%s: is an export, which holds no run; move it away, or start from it with --weights",
                          session->checkpoint.path);
    return !session->checkpoint.path || checkpoint_config(&session->checkpoint, &session->stored, error);
}

static bool read_config(Session *session, const Flags *flags, Error *error) {
    Config *config = &session->config;
    if (flags->config && !includes_read(config, flags->config, &config_key_rules, error))
        return false;
    if (session->trains && flags->out && !spare_included_files(config, flags->out, error))
        return false;
    if (!start_weights_choose(session, flags, error) || !open_checkpoint(session, error))
        return false;
    const char *weights = session->weights_path;
    session->order_given =
        config_entry(config_section(config, "data"), "channel_order") || overrides_set(flags, "data", "channel_order");
    if (session->checkpoint.path && !flags->config && !take_checkpoint_config(session, error))
        return false;
    if (!session->checkpoint.path && weights && !weights_complete_config(weights, config, error))
        return false;
    if (flags->config || config->section_count > 0)
        return true;
    if (weights)
        return fail_input(error, "%s: these weights hold no config; add --config NET.ini", weights);
    if (flags->resume)
        return fail_input(error, "%s: no checkpoint to take the config from; add --config NET.ini", flags->out);
    return fail_input(error, "no config given. Usage: ctrain %s %s", flags->command->name, flags->command->usage);
}

static bool copy_config(Config *copy, const Config *config, Error *error) {
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = &config->sections[i];
        for (size_t k = 0; k < section->entry_count; k++)
            if (!config_set(copy, section->name, section->entries[k].key, section->entries[k].value, error))
                return false;
    }
    return true;
}

// What the user asks for, now and through the run's earlier commands.
typedef struct {
    Config file;       // the user's config file, as far as it is known
    Flags flags;       // with an earlier --batch-size and --lr-scaling
    Config carried;    // an earlier command's replaced keys, if it is the checkpoint's config that resumes
    bool derives_rate; // --batch-size scales the file's learning rate
} Request;

static bool restore_earlier_flags(Session *session, Request *request, Error *error) {
    Flags *flags = &request->flags;
    const Checkpoint *checkpoint = &session->checkpoint;
    const RunPath path = run_folder_path(flags->out, REPLACED_KEYS_NAME);
    Config replaced = {0};
    if (path_exists(path.text) && !config_read(&replaced, path.text, error))
        return false;
    request->derives_rate = resumed_flags_derive_rate(&replaced, flags);
    bool ok = false;
    // The run's own config.ini already has the flags in it, so it is taken as it is.
    if (flags->config && !path_is_same(flags->config, run_folder_path(flags->out, CONFIG_NAME).text)) {
        ok = resumed_flags_apply(&session->config, &session->stored, &replaced, flags, error);
    } else {
        config_free(&request->file);
        const char *written = checkpoint->notes.config; // without the keys of a migration, which count as flags
        ok = config_parse(&request->file, written, strlen(written), checkpoint->path, error) &&
             resumed_flags_undo(&request->file, &replaced, error) && copy_config(&request->carried, &replaced, error);
    }
    config_free(&replaced);
    return ok;
}

// A key that --set removes must stay away, so inheritance comes before the flags. But a new run takes the checkpoint's
// normalisation only if the flags give none either.
static bool merge(Session *session, Request *request, Error *error) {
    const Flags *flags = &request->flags;
    Config *config = &session->config;
    const bool beside = session->checkpoint.path && flags->config;
    const bool fine_tunes = beside && session->starts_run;
    if (session->resuming && !restore_earlier_flags(session, request, error))
        return false;
    session->rate_rule = rate_scaling_names[flags->lr_scaling];
    // On a resume, a missing selection key was removed by the user, unless only the migration had added it.
    const bool with_selection = !session->resuming || session->checkpoint.first_defaults;
    if (beside && !fine_tunes && !inherit_input(config, &session->stored, with_selection, error))
        return false;
    if (!overrides_apply(config, flags, session->checkpoint.path != NULL, &session->rate_factor, error))
        return false;
    if (session->resuming) // so that it writes the config that an undisturbed run would
        config_order_keys_as(config, &session->stored);
    if (fine_tunes)
        return inherit_normalisation(config, &session->stored, flags, error);
    return !beside || !flags->command->evaluates || conflicts_in_input(config, &session->stored, flags, error);
}

// If a flag names the IDX images that `former` had, their labels stay. The paths of `former` start from `folder`.
static bool keep_labels(Config *config, const char *config_folder, const Config *former, const char *folder,
                        Error *error) {
    static const char *const keys[][2] = {{"train", "train_labels"}, {"test", "test_labels"}};
    const ConfigSection *before = config_section(former, "data");
    bool ok = true;
    for (size_t i = 0; ok && i < LENGTH(keys); i++) {
        const ConfigEntry *images = config_entry(config_section(config, "data"), keys[i][0]);
        const ConfigEntry *labels = config_entry(config_section(config, "data"), keys[i][1]);
        if (!images || images->line || !labels || !labels->line || !config_entry(before, keys[i][0]))
            continue;
        char *old_images = path_join(folder, config_value(before, keys[i][0]));
        char *path = path_join(config_folder, labels->value);
        ok = (old_images && path) || fail_memory(error);
        if (ok && path_is_same(old_images, images->value))
            ok = config_set(config, "data", keys[i][1], path, error);
        free(old_images);
        free(path);
    }
    return ok;
}

static bool follow_labels(Session *session, const Config *file, Error *error) {
    Config *config = &session->config;
    char *folder = path_folder(config->file ? config->file : "");
    const bool ok = (folder || fail_memory(error)) && keep_labels(config, folder, file, folder, error) &&
                    (!session->resuming || keep_labels(config, folder, &session->stored, "/", error)) &&
                    data_follow_labels(config, error);
    free(folder);
    return ok;
}

// `mean = 0,5` and `milestones = 7,500` parse as two numbers.
static bool check_lists(const Config *config, Error *error) {
    const ConfigSection *data = config_section(config, "data");
    return option_check_list(config_section(config, "train"), "milestones", true, error) &&
           option_check_list(data, "mean", false, error) && option_check_list(data, "std", false, error) &&
           option_check_list(data, "jitter", false, error);
}

bool final_config_make(Session *session, const Flags *flags, Error *error) {
    Config *config = &session->config;
    Request request = {.flags = *flags};
    request.derives_rate = resumed_flags_derive_rate(&(Config){0}, &request.flags);
    const bool ok =
        read_config(session, flags, error) && copy_config(&request.file, config, error) &&
        merge(session, &request, error) && sections_check(config, error) &&
        (!session->starts_run || check_lists(config, error)) && follow_labels(session, &request.file, error) &&
        resumed_flags_record(&request.file, config, &request.carried,
                             request.derives_rate ? &request.flags.lr_scaling : NULL, &session->replaced_keys, error) &&
        (flags->command->evaluates || start_weights_record(session, error)) &&
        options_resolve_paths(config, "data", data_options, error) &&
        (!expansion_is_needed(config) || config_split(config, &session->unexpanded, error));
    config_free(&request.file);
    config_free(&request.carried);
    return ok;
}
