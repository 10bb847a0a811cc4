// The flags that change a config.
#pragma once

#include "cli/flags.h"

// Applies --set, --data, --test-data, --steps, --epochs, --seed, --batch-size and --learning-rate, in this order.
// `rate_factor` gets what the batch-size rule multiplied the learning rate by.
// Beside a checkpoint, a key that --set removes may be gone already.
bool overrides_apply(Config *config, const Flags *flags, bool beside_checkpoint, double *rate_factor, Error *error);
// Only the --set flags for layers, where `changed` is another config that has them already.
bool overrides_apply_to_layers(Config *config, const Config *changed, const Flags *flags, Error *error);
// The key that this one excludes, and so removes when a flag or an including file sets it; or NULL.
const char *overrides_rival(const char *section, const char *key);
// The value that the last --set gives the key, which is empty if it removes it; or NULL.
const char *overrides_value(const Flags *flags, const char *section, const char *key);
// Whether a --set names the key.
bool overrides_set(const Flags *flags, const char *section, const char *key);
