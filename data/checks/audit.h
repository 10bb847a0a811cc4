// For `ctrain check`: every record is read and decoded, and every bad one is named.
#pragma once

#include "data/checks/overlap.h"

// Prints the set's line on `out`. Fails if training or testing on the set would fail.
bool audit_source(Source *source, const Pipeline *pipeline, const Overlap *overlap, FILE *out, Error *error);
