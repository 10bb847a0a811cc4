// The flags that change a config.
#pragma once

#include "trainer/flags.h"

// Applies --set, --data, --test-data, --steps, --epochs, --seed, --batch-size and --learning-rate, in this order.
// `rate_factor` gets what the batch-size rule multiplied the learning rate by.
// When `resuming`, the config may already have had these flags applied.
bool overrides_apply(Config *config, const Flags *flags, bool resuming, double *rate_factor, Error *error);
