// Keys of [data] that would ruin a new run on these records.
#pragma once

#include "data/transforms/pipeline.h"

// What records span, and their mean, in the units that `mean` is taken from.
typedef struct {
    double least, most, mean;
} ValueSpan;

// Refuses a `mean`, `scale` or `std` that was meant for other units.
bool check_normalisation(const Pipeline *pipeline, const ConfigSection *section, ValueSpan span, Error *error);
// Refuses what would move a record, which has `size` as stored, but not its map of float targets.
bool check_target_maps(const Pipeline *pipeline, const ConfigSection *section, Pair size, Shape targets, Error *error);
