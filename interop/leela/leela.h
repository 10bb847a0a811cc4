// A net's tensors from and to the Leela Zero engine's weights, matched by the net's structure, not by names.
#pragma once

#include "formats/leelaz.h"
#include "interop/model.h"
#include "interop/weights_source.h"

// Changes the file's values to the net's conventions. The listed tensors point into them.
bool leela_list_weights(Weights *weights, LeelazNet *file, const Net *net, Error *error);
bool leela_export(const Model *model, const char *path, Error *error);

// A config for the net in a weights file. The caller frees it. NULL on failure.
char *leela_import(const char *path, Error *error);
