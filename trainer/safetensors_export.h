// A trained net to give to others: its weights and all that `predict` needs, with no paths and no optimiser state.
#pragma once

#include "interop/model.h"

bool safetensors_export(const Model *model, const char *path, Error *error);
