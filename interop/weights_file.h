// Telling the formats of weights apart, and opening a file of any of them.
#pragma once

#include "interop/weights.h"

// Judges by content. Any other file is refused with what it seems to be: a solver state, HDF5, a pickle, a config...
bool weights_kind(const char *path, WeightsKind *kind, Error *error);

// Call on the config (zeroed if there is none) before flags are applied. Leela Zero's files imply settings: the whole
// net if the config is empty, and `value_for = black` for version 2. Other kinds change nothing.
bool weights_complete_config(const char *path, Config *config, Error *error);

// The net gives names to the tensors of formats that have none. A Leela Zero file of another size than the net's is
// refused. After a failure there is nothing to close. A checkpoint's checksum is the caller's to verify.
bool weights_open(Weights *weights, const char *path, const Net *net, Error *error);
