// Keys that a config lacks are taken from the checkpoint beside it, so that the weights get their input preprocessed as
// it was in training.
#pragma once

#include "cli/flags.h"
#include "config/config.h"

// Whether a resumed run keeps the key when its file lacks it.
bool inheritance_covers(const char *section, const char *key);

// For a resume, and for test, predict and export: adds each such key that `config` lacks. With `with_selection`, also
// the keys that say which records count.
bool inherit_input(Config *config, const Config *stored, bool with_selection, Error *error);
// For a new run from the checkpoint's weights: the order of colours, and the normalisation if `config` gives none.
bool inherit_normalisation(Config *config, const Config *stored, const Flags *flags, Error *error);

// Whether a key of [data] means the same in both sections, whatever its spelling and whether or not it is a default.
bool input_key_agrees(const ConfigSection *a, const ConfigSection *b, const char *key);
