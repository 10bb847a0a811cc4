// Comparing configs, chiefly a resumed run's with its checkpoint's.
#pragma once

#include "config/config.h"

// Refuses another net by naming the first difference. Tells of changed settings, which are allowed.
bool config_check_changes(const Config *stored, const Config *current, Error *error);

bool config_same_layers(const Config *a, const Config *b);

// The next key, of either section, whose values differ; NULL after the last. `cursor` starts at 0.
const char *config_next_change(const ConfigSection *before, const ConfigSection *after, size_t *cursor);
// Whether two values of the key mean the same, or both are NULL.
bool config_same_text(const char *key, const char *a, const char *b);
// Whether the key's values mean the same, or it is absent from both.
bool config_same_value(const Config *a, const Config *b, const char *section, const char *key);
// For sorting: if the section has the key, moves it behind the first `placed` entries and counts it among them.
void config_place_key(const ConfigSection *section, const char *key, size_t *placed);
// Sorts the keys of each section as `model` has them.
void config_order_keys_as(Config *config, const Config *model);

// A hash of all but [data] and `weights`, whose paths may differ between machines.
uint64_t config_fingerprint(const Config *config);
