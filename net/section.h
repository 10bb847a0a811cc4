// One section of a config to its layers: its type, its keys, its inputs and its activation.
#pragma once

#include "net/builder.h"

// Every type takes the first, and every type but a loss or metric the second.
extern const SharedKeys common_keys, activation_keys;

// The section's `type`, or NULL and an error that names the nearest.
const LayerType *section_type(const LayerRegistry *registry, const ConfigSection *section, Error *error);
// Refuses a reserved name.
bool section_check_name(const ConfigSection *section, Error *error);
bool section_expand(Builder *builder);
