// How a config differs from that of the checkpoint which it is to resume.
#pragma once

#include "base/config.h"

// Refuses another net by naming the first difference. Tells of changed settings, which are allowed.
bool config_check_changes(const Config *stored, const Config *current, Error *error);

// Whether the key's values mean the same, or it is absent from both.
bool config_same_value(const ConfigSection *a, const ConfigSection *b, const char *key);

// Of all but [data], whose paths may differ between machines.
uint64_t config_fingerprint(const Config *config);
