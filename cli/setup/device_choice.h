// Which device to compute on.
#pragma once

#include "cli/flags.h"

// By --device, --precision and --threads. NULL on failure. Close it with runtime.close. `choices` is a resumed run's
// plan_choices, or NULL: without --precision, a run on a GPU keeps its precision.
Device *device_choose(const Flags *flags, const char *choices, Error *error);

// --threads, or else this process's share of the cores.
size_t device_threads(const Flags *flags);
