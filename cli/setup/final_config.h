// Merges --config, the checkpoint's config and the flags into the one config that a command runs.
#pragma once

#include "cli/flags.h"
#include "trainer/session.h"

// Opens the checkpoint that --weights names, if any. Fills the session's configs, and its notes on how they came about.
// Layers that need expanding are left in `unexpanded` alone, since that takes the data's shape.
bool final_config_make(Session *session, const Flags *flags, Error *error);
