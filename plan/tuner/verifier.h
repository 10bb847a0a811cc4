// Holds the results of a problem's candidates to each other.
#pragma once

#include "plan/tuner/bench.h"

typedef struct {
    Sample samples[2];
    Sample *standard;  // the first result that was not found wrong; NULL before that
    uint32_t agreeing; // with the standard, itself included
    uint32_t refused;
    bool starved; // one was refused for want of memory
} Verifier;

void verifier_start(Verifier *verifier);
// After a candidate's first run on the bench. If its result differs from the standard, one of them joins
// ConvProblem.wrong.
void verifier_check(Verifier *verifier, Bench *bench, ConvProblem *problem, size_t candidate);
// Gives a candidate its first run on a device with a queue, and checks it. One that is refused counts as wrong.
bool verifier_try(Verifier *verifier, Bench *bench, ConvProblem *problem, size_t candidate, Error *error);
// Names the wrong candidates of a set.
void verifier_warn(const Verifier *verifier, const ConvProblem *problem, uint32_t set);
