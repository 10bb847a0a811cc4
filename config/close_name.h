#pragma once

#include "base/common.h"

// For "did you mean": the candidate that `word` is a typo, a prefix, a plural, another spelling or another trainer's
// name of. NULL if none is that close.
const char *close_name(const char *word, const char *const *candidates, size_t count);
