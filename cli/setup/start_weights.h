// The weights that a run starts from: those of --weights, or else of the key `weights` in [train].
#pragma once

#include "cli/flags.h"
#include "trainer/session.h"

// Sets session->weights_path, once the config's file is read and before flags change it.
bool start_weights_choose(Session *session, const Flags *flags, Error *error);
// Makes the key, if the config has it, name the file that the run really started from.
bool start_weights_record(Session *session, Error *error);
