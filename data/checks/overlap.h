// Test records that lie in the training set too, known by their stored bytes, and kept out of training.
#pragma once

#include "data/checks/scan.h"

// Zeroed but for its lock, it leaves nothing out.
typedef struct {
    Source *train, *test; // NULL unless the sets are to be compared
    KeyTable tested;      // both digests of each test record
    // Either the training records to leave out are known, as a bit for each number, or the loader watches for them.
    uint8_t *left_out;
    size_t left_out_count;
    bool watching;
    pthread_mutex_t lock;
    KeyTable met; // the numbers of those that the loader has found
} Overlap;

// False if memory ran out.
bool overlap_add(Overlap *overlap, RecordDigest digest);
bool overlap_has(const Overlap *overlap, RecordDigest digest);
// After the census of the test set: adds the records that it did not read.
bool overlap_read_tests(Overlap *overlap, const Pipeline *pipeline, Error *error);
// After the census of the training set, in which `shared` of `tried` records were test records too.
bool overlap_settle(Overlap *overlap, const Pipeline *pipeline, size_t shared, size_t tried, Error *error);
void overlap_close(Overlap *overlap);

// For the loader's threads.
bool overlap_leaves_out(const Overlap *overlap, uint64_t number);
bool overlap_catches(Overlap *overlap, const Record *record);
