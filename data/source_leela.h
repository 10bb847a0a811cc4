// What Leela Zero's chunks offer beyond the SourceType.
#pragma once

#include "data/source.h"

typedef struct {
    size_t files, bad_files; // that were read
    uint64_t positions, bad_records;
    size_t all_files; // in the set
} ChunkSurvey;

// Reads a fixed spread of up to `max_files` chunks and names the bad ones. Fails if most of the set is bad.
bool leela_survey(Source *source, size_t max_files, ChunkSurvey *survey, Error *error);
// A test set that was split off may have none.
size_t leela_chunk_count(const Source *source);
// Warns if the two have files in common.
void leela_warn_of_overlap(const Source *train, const Source *test);
