// A comparison for people. Both fail only if memory ran out.
#pragma once

#include "trainer/compare/comparison.h"

bool comparison_print_text(FILE *out, const RunComparison *comparison, Error *error);
// The same tables, and the curves of up to CHART_MAX_LINES runs.
bool comparison_print_page(FILE *out, const RunComparison *comparison, Error *error);
