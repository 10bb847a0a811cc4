// What a look at a set's records finds before step 1: at all of them where that is cheap, and else at a spread.
#pragma once

#include "data/sources/source.h"

// The records that have one label, as it is stored.
typedef struct {
    int32_t label;
    uint64_t first;  // the number of one of them
    uint64_t digest; // a sum over them
} LabelTally;

// Zeroed, it has seen nothing.
typedef struct {
    KeyTable labels;
    Bytes tallies;        // LabelTally, for each of those
    LabelSummary summary; // all but the class numbers
    size_t label_changes; // from one record to the next
    size_t tried, shared; // records; the latter are in the test set too
    // A fault waits for data_expect_labels, so that `ctrain check` can go on to name the others.
    bool failed;
    Error fault;
} Census;

// Fills in the set's census. The test set's comes first, since the training set is compared with it.
bool census_take(Data *data, DataSet set, Error *error);
void census_free(Census *census);
// The same for the same records with the same labels after `map`, which may be NULL.
uint64_t census_fingerprint(const Census *census, const Source *source, const LabelMap *map);

static inline const LabelTally *census_tally(const Census *census, size_t index) {
    return (const LabelTally *)census->tallies.data + index;
}
