// A pass over a source's records outside training, on several threads and in the stored order.
#pragma once

#include "data/setup/state.h"

enum { SPREAD_RECORDS = 1024 };

typedef struct {
    float least, greatest;
} Range;

// What was seen of one record.
typedef struct {
    uint64_t number;
    ReadResult result;
    bool readable; // if not, the members below are zero
    bool drawn;    // by chance, to be decoded
    int32_t label;
    RecordDigest digest;
    Range targets;
    float target_sum;
    bool tied; // the greatest target, above 0, is there more than once
    uint64_t target_digest;
    bool has_values; // for a spread of the records
    Range values;
} ScannedRecord;

typedef struct {
    size_t stride;         // one record is drawn from each run of this many
    uint64_t test_limit;   // if not 0, only records that such a test takes
    double decoded_pixels; // about this many are decoded, and all images that look cut short; 0 decodes none
    const char *task;      // for a progress bar; may be NULL
    // Is called for one record at a time. `fault` says why one is not READ_OK. False ends the pass.
    bool (*see)(void *context, const ScannedRecord *seen, const Error *fault);
    void *context;
} ScanRequest;

// Names skipped images, but leaves it to the caller to refuse too many. Fails only if the source cannot be listed.
bool scan_source(Data *data, Source *source, const ScanRequest *request, Error *error);
