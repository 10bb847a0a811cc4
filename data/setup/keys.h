// The option table of [data].
#pragma once

#include "data/settings.h"

extern const Option data_options[]; // for options_resolve_paths, which must run before data_open
// The keys that decide what a trained net sees of a record, and so belong to its checkpoint. Ends with NULL.
extern const char *const data_input_keys[];

extern const char *const channel_order_names[], *const alpha_names[], *const label_kind_names[];

// Refuses keys that do not suit the format or each other. The paths point into the section.
bool settings_parse(const ConfigSection *section, DataSettings *settings, Error *error);
