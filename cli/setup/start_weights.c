#include "cli/setup/start_weights.h"

#include "base/file.h"
#include "cli/setup/overrides.h"

#include <stdlib.h>
#include <string.h>

// A test, a prediction or an export is about what a run has learnt, so it never falls back on what that started from.
static bool take_key(Session *session, const Flags *flags, Error *error) {
    const char *set = overrides_value(flags, "train", "weights");
    const ConfigSection *train = config_section(&session->config, "train");
    if (flags->command->evaluates || (set ? !*set : !config_entry(train, "weights")))
        return true;
    if (!set && !options_resolve_paths(&session->config, "train", train_options, error))
        return false;
    const char *path = set ? set : config_value(train, "weights");
    if (!*path)
        return true;
    if (!session->resuming && !path_exists(path))
        return fail_config(error, train, set ? NULL : "weights",
                           "the `weights` %s do not exist; correct the path, which starts from %s", path,
                           set ? "the working folder" : "the config's folder");
    return (session->weights_path = strdup(path)) || fail_memory(error);
}

bool start_weights_choose(Session *session, const Flags *flags, Error *error) {
    if (flags->weights)
        return (session->weights_path = strdup(flags->weights)) || fail_memory(error);
    if (!take_key(session, flags, error))
        return false;
    if (session->weights_path)
        return true;
    if (flags->weights_order != WEIGHTS_ORDER_UNSET)
        return fail_input(error, "--weights-order describes a file of weights; add --weights FILE");
    return !flags->average || fail_input(error, "--average picks weights from a checkpoint; add --weights FILE, or to "
                                                "train with an average use --set train.average=ema");
}

bool start_weights_record(Session *session, Error *error) {
    Config *config = &session->config;
    if (!config_entry(config_section(config, "train"), "weights") && !session->resuming)
        return true;
    const char *path =
        session->resuming ? config_value(config_section(&session->stored, "train"), "weights") : session->weights_path;
    if (!path) {
        config_remove(config, "train", "weights");
        return true;
    }
    char *absolute = allocated_or_fail(path_absolute(path), error);
    const bool ok = absolute && config_set(config, "train", "weights", absolute, error);
    free(absolute);
    return ok;
}
