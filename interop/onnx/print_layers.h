// The sections of an imported config, after [train] and [data].
#pragma once

#include "interop/onnx/sections.h"

void print_layers(Importer *importer, const Sections *sections, FILE *out);
