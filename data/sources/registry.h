// Every kind of source, and the targets that they supply.
#pragma once

#include "data/sources/source.h"

// The values of `format`, and the type of each. Both end with NULL.
extern const char *const source_formats[];
extern const SourceType *const source_types[];

// The name of each target that some source supplies, once and in the sources' order. Ends with NULL.
const char *const *source_target_names(void);
