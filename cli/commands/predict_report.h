// How a `predict` that did not get through all its files ends. Each returns what the command should.
#pragma once

#include "base/error.h"

// After a signal. `outcome` says what became of `out`.
bool predict_report_stop(const char *out, const char *outcome, Error *error);
// True if there were none.
bool predict_report_unreadable(size_t unreadable, size_t count, Error *error);
bool predict_report_not_finite(const char *file, const char *weights, Error *error);
