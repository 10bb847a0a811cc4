// Test records that lie in the training set too, known by their stored bytes, and kept out of training.
#pragma once

#include "data/sources/source.h"

typedef struct {
    uint64_t quick; // of a few pieces, to rule most records out cheaply; 0 if so small that two may agree by chance
    uint64_t whole;
} RecordDigest;

// Zeroed but for its lock, it leaves nothing out.
typedef struct {
    KeyTable tested; // both digests of each test record
    // Either the training records to leave out are known, as a bit for each number, or the loader watches for them.
    uint8_t *left_out;
    size_t left_out_count;
    bool watching;
    pthread_mutex_t lock;
    KeyTable met; // the numbers of those that the loader has found
} Overlap;

RecordDigest record_digest(const Record *record);
// Whether there are two sets of records to keep apart.
bool overlap_is_sought(const Data *data);
// False if memory ran out.
bool overlap_add(Overlap *overlap, RecordDigest digest);
bool overlap_has(const Overlap *overlap, RecordDigest digest);
// The one follows the census of the test set, the other that of the training set.
bool overlap_read_tests(Data *data, Error *error);
bool overlap_settle(Data *data, Error *error);
void overlap_close(Overlap *overlap);

// For the loader's threads.
bool overlap_is_left_out(const Overlap *overlap, const Source *source, const Round *round, size_t item);
bool overlap_catches(Overlap *overlap, const Record *record);
