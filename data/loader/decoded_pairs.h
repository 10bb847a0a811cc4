// Training images and their masks, decoded and resized. A crop takes little of its image, so decoding the files anew
// for each would take longer than the step. The pairs that come first are kept, up to a number of bytes; whether one is
// kept changes nothing in a batch.
#pragma once

#include "data/transforms/prepare.h"

typedef struct DecodedPairs DecodedPairs;

// Whether training records are decoded whole before they are cropped.
bool decodes_whole_pairs(const Pipeline *pipeline);
// For records with numbers below `count`. NULL if memory ran out.
DecodedPairs *decoded_pairs_open(size_t count, size_t most_bytes);
// Accepts NULL.
void decoded_pairs_close(DecodedPairs *pairs);

// Threads with a `mask` buffer each may call these two at once. The record lasts until that buffer or the workspace is
// used again.
// False if the record is not kept.
bool decoded_pairs_find(const DecodedPairs *pairs, uint64_t number, Bytes *mask, Record *record);
// Decodes a record that was read from its files, and keeps it if there is room. The message names no place.
ReadResult decoded_pairs_add(DecodedPairs *pairs, const Pipeline *pipeline, Workspace *workspace, Bytes *mask,
                             Record *record, Error *error);
