// Which device to compute on, and how much of its memory a plan may take.
#pragma once

#include "cli/flags.h"
#include "plan/plan.h"

// By --device, --precision and --threads. NULL on failure. Close it with runtime.close.
// `choices` is a resumed run's plan_choices, or NULL: without --precision, a run on a card keeps its precision.
Device *device_choose(const Flags *flags, const char *choices, Error *error);

// --threads, or else this process's share of the cores.
size_t device_threads(const Flags *flags);

// On all that the process takes of the device. SIZE_MAX if the flags set none.
size_t device_cap(const Device *device, const Flags *flags);

typedef struct {
    size_t plan_bytes;    // never 0
    size_t outside_bytes; // the rest of the cap: the device's overhead and, on a host, the batches
    size_t cap_bytes;     // less than the sum of those two if the rest alone is too much
    const char *remedy;   // for PlanRequest.cap_remedy
} MemoryBudget;

// `host_bytes` is the host memory that batches will take.
MemoryBudget device_budget(Device *device, const Flags *flags, size_t host_bytes);
