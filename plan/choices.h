// A plan's algorithms and micro-batches as text, which lets a resumed run round as its first part did. A line each:
//   device IDENTITY
//   train BATCH: MICRO_BATCHES
//   train RECORDS PASS LAYER: ALGORITHM
// and the same for `test`.
#pragma once

#include "plan/state.h"

typedef struct {
    const char *text; // NULL if there are none
    const char *next; // lines are asked for in their order, so a search starts where the last one ended
} Choices;

// None if the text is NULL or another device's.
Choices choices_open(const char *text, const Device *device);
// 0 if the text has no such phase and batch size.
size_t choices_micro_batches(Choices *choices, const Program *program);
// The set that holds the call's stored candidate; empty if there is none.
uint32_t choices_candidate(Choices *choices, const Program *program, const ConvCall *call);
