// A run's flags hold on a resume, until another flag or an edit of that key in the file replaces them.
//
// The checkpoint's config has the flags' values. The replaced keys are a config that gives, for each key that a flag
// changed, what the file said then: "was VALUE", or "absent". A key of which the file still says so is unedited. They
// lie beside the checkpoints and not in them, so that equal runs write equal files however they were asked for.
#pragma once

#include "cli/flags.h"

// Gives each unedited key of `config` its value in `stored`. An earlier --batch-size goes into `flags` instead, so
// that it scales the rate which the file has now.
bool resumed_flags_apply(Config *config, const Config *stored, const Config *replaced, Flags *flags, Error *error);
// Whether --batch-size derives the run's rate from the file's, now or earlier. `flags` then gets the rule.
bool resumed_flags_derive_rate(const Config *replaced, Flags *flags);
// Makes a checkpoint's config what its file was.
bool resumed_flags_undo(Config *config, const Config *replaced, Error *error);
// The replaced keys of `config`, which is `file` with flags applied and paths not yet resolved. `text` becomes NULL
// if there are none. The caller frees it. `rule` is that of a derived rate, or NULL.
bool resumed_flags_record(const Config *file, const Config *config, const RateScaling *rule, char **text, Error *error);
