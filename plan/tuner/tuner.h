// Measures a device's convolution algorithms, checks their results against each other, and remembers both.
#pragma once

#include "plan/tuner/problem.h"

// Gives times to the wanted candidates of every problem that has several: from the cache or, with `measure`, by running
// them in device memory of its own, which it gives back. The largest come first, and time may run out before
// the last. It takes no more than `byte_limit` (0 for none), less what the device's overhead grows meanwhile.
bool problems_tune(ConvProblems *problems, Device *device, size_t byte_limit, bool measure, Error *error);

// On a device with a queue, runs each chosen candidate that has not run yet, within the same limit. `sound` becomes
// false if the plan must choose again, since one is refused, is wrong, cannot be recorded, or no longer fits.
bool problems_rehearse(ConvProblems *problems, Device *device, size_t byte_limit, bool *sound, Error *error);
