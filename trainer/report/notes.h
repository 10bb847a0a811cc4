// What a run's logs do not hold, kept in its folder for its resumes and for `ctrain compare`. One JSON object:
//   process  the ProcessName of the process that wrote it
//   weights  the file that the run started from, if any
//   batch    as batch_view.h makes it
//   tests    as test_view.h makes them, the newest last. A test is noted before its checkpoint is written, and beside
//            that of best.safetensors, so a kill at any moment leaves the latter here.
#pragma once

#include "base/error.h"

#include <jansson.h>

// An empty object if the file is missing or damaged. NULL if memory ran out.
json_t *notes_read(const char *folder);
bool notes_write(const char *folder, const json_t *notes, Error *error);

// These three give borrowed values, or NULL. The best test is that of best.safetensors.
json_t *notes_test_at(const json_t *notes, uint64_t step);
json_t *notes_best_test(const json_t *notes, const char *folder);
json_t *notes_newest_test(const json_t *notes);
// Takes over the test, and drops all others but the best.
void notes_add_test(json_t *notes, const char *folder, json_t *test);
// Drops the tests that came after this step.
void notes_rewind(json_t *notes, uint64_t step);
