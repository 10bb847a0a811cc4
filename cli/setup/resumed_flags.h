// A run's flags still apply when it resumes, until another flag or an edit of the same key in the file replaces them.
// The checkpoint's config has the flags' values. The replaced keys (REPLACED_KEYS_NAME) are a config that gives, for
// each key that a flag changed, what the user's file said then: "was VALUE", or "absent". If the file still says that,
// the key is unedited. They are stored beside the checkpoints, so that equal runs write equal checkpoints whether a
// setting came from a flag or from the file.
//
// A checkpoint has no blocks. So for the layers of a file with blocks, "now KEY" also gives the flag's value.
#pragma once

#include "cli/flags.h"

// Gives each unedited key of `config` its value in `stored`. An earlier --batch-size goes into `flags` instead, so
// that it scales the rate which the file has now.
bool resumed_flags_apply(Config *config, const Config *stored, const Config *replaced, Flags *flags, Error *error);
// Whether --batch-size derives the run's rate from the file's, now or earlier. `flags` then gets the rule.
bool resumed_flags_derive_rate(const Config *replaced, Flags *flags);
// Turns a checkpoint's config back into the user's file, by undoing the flags.
bool resumed_flags_undo(Config *config, const Config *replaced, Error *error);
// The replaced keys of `config`, which is `file` with flags applied and paths not yet resolved. `text` becomes NULL
// if there are none. The caller frees it. `rule` is that of a derived rate, or NULL. What `carried` says of
// blocks is kept.
bool resumed_flags_record(const Config *file, const Config *config, const Config *carried, const RateScaling *rule,
                          char **text, Error *error);
