// A config beside a checkpoint must compute what the checkpoint was trained to compute, unless --set asks otherwise.
#pragma once

#include "cli/flags.h"
#include "config/config.h"
#include "net/net.h"

// Refuses a key of [data] that would feed the weights other values. Call it once the flags are applied.
bool conflicts_in_input(const Config *config, const Config *stored, const Flags *flags, Error *error);
// Refuses a layer that computes something else. Metrics, dropout and keys for training may differ, and a net may stop
// short of the checkpoint's losses or add layers of its own at the end. `stored` takes the flags' settings.
bool conflicts_in_layers(const Net *net, const Config *config, Config *stored, const Flags *flags, Error *error);
