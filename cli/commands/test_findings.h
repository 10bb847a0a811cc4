// A test's findings for people, for programs and for spreadsheets.
#pragma once

#include "trainer/judge/findings.h"

#include "data/types.h"

#include <jansson.h>

// A table among the messages: the classes with the lowest F1 first, or the numbers.
bool findings_log(const Findings *findings, Error *error);
// Adds `classes` or `targets`, and `one_answer`, to a test's line. False if memory ran out.
bool findings_add_to_line(const Findings *findings, json_t *line);
// The listed wrong records of the test set, or with masks all images, as CSV with a header. False if memory ran out.
bool findings_write_wrong(const Findings *findings, Data *data, FILE *out);
