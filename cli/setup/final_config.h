// Merges --config, the checkpoint's config and the flags into the one config that a command runs.
#pragma once

#include "cli/flags.h"
#include "config/includes.h"
#include "trainer/session.h"

extern const KeyRules config_key_rules; // for includes_read

// Opens the checkpoint of --weights or `weights`, if any. Fills the session's configs, and its notes on how they came
// about. Layers that need expanding are left in `unexpanded` alone, since that takes the data's shape.
bool final_config_make(Session *session, const Flags *flags, Error *error);
