// What the libFuzzer targets share. run.sh runs them.
#pragma once

#include "base/common.h"
#include "base/error.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : (fprintf(stderr, "does not hold: %s\n", #condition), abort()))

// Passes a parser's result on. Whatever the bytes, a refusal must blame the input and say something.
static inline bool accepted(bool ok, const Error *error) {
    if (!ok && (error->status != STATUS_INPUT || !error->message[0])) {
        fprintf(stderr, "refused with status %d: %s\n", (int)error->status, error->message);
        abort();
    }
    return ok;
}

// Exactly this many, so that ASan sees a write past them. No parser may ask for more values than its input has bytes.
static inline float *floats_for(size_t count, size_t input_size) {
    require(count <= input_size);
    float *values = malloc(max_size(count * sizeof *values, 1));
    require(values);
    return values;
}
