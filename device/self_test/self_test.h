// Holds a device to the reference: every operation and convolution algorithm, on seeded random shapes.
#pragma once

#include "device/device.h"

#include <stdio.h>

typedef struct {
    const char *filter; // only operations whose name holds this, such as "conv" or "pool_backward"; NULL for all
    uint64_t seed;
    size_t cases; // per operation; 0 means the usual number, which reaches every family of shapes
    bool small;   // leaves out the large shapes, for a slow device
    bool brief;   // a few cases of each operation, and of algorithms that differ only in their engine, the first
    FILE *out;    // gets a line per operation, algorithm family and failure; may be NULL
} SelfTestOptions;

typedef struct {
    size_t checks, failures; // a check is one case on one algorithm
    char first_fault[320];
} SelfTestResult;

// True if the test ran to its end, whatever it found: look at result->failures. False if the device or the machine
// failed, or the filter matches nothing.
bool self_test(Device *device, const SelfTestOptions *options, SelfTestResult *result, Error *error);
