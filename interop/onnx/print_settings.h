// The start of an imported config: a comment on what differs from the model, then [train] and [data].
#pragma once

#include "interop/onnx/sections.h"

// It also logs what the user must not miss.
void print_settings(Importer *importer, const Sections *sections, FILE *out);
