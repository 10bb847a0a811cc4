// What Leela Zero's chunks offer beyond the SourceType.
#pragma once

#include "data/sources/source.h"

typedef struct {
    size_t files, bad_files;          // that were read
    size_t empty_files, broken_files; // of the bad ones; the loss in a broken one cannot be counted
    size_t other_side;                // of a board that is not 19x19, if one was met
    uint64_t positions, bad_records;
    size_t all_files; // in the set
} ChunkSurvey;

// Reads a fixed spread of `max_files` chunks, or more if they are small, and names the bad ones. Fails if most of the
// set is bad, or in a new run more than `max_skipped`.
bool leela_survey(Source *source, size_t max_files, ChunkSurvey *survey, Error *error);
// A test set that was split off may have none.
size_t leela_chunk_count(const Source *source);
