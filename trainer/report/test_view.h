// The part of the page that shows one test: figures for each class or number, confusions, and the surest mistakes.
#pragma once

#include "trainer/judge/findings.h"
#include "trainer/report/pictures.h"

enum {
    SHOWN_MISTAKES = 12,
    FEW_CLASSES = 12, // keep their order; of more, the worst come first
};

// An object of bounded length. `findings` may be NULL. NULL if memory ran out.
json_t *test_view_make(uint64_t step, const Findings *findings, Data *data, bool bgr);
// Accepts NULL. `is_best` if best.safetensors holds the weights that were tested, and `averages` if the run also has
// averaged ones.
void test_view_print(FILE *out, const json_t *view, bool is_best, bool averages);
