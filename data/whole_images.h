// Images for a segmenter's tests and predictions, which are neither padded nor cropped.
#pragma once

#include "data/data.h"

// Its pointers last until the workspace is used again.
typedef struct {
    uint64_t number;       // of a test record, in its set
    Pair own_size;         // of the picture in its file, turned upright
    DataFormat format;     // bytes or floats, as in batches. `stored` and `shape` are its size after `resize`
    const void *values;    // before the normalisation
    const MaskLabel *mask; // of a test record, at own_size
} WholeImage;

// An image file, for `predict`. Threads with a workspace each may call it at once. The message names the file.
bool data_read_whole_file(const Data *data, const char *path, Workspace *workspace, WholeImage *image, Error *error);

// The records of one test, as `test_limit` and `test_share` choose them.
typedef struct WholeTest WholeTest;

// NULL on failure.
WholeTest *whole_test_open(Data *data, Error *error);
size_t whole_test_count(const WholeTest *test);
// Threads with a workspace each may call it at once. READ_SKIPPED has been named in a warning, and counts against
// `max_skipped`.
ReadResult whole_test_read(WholeTest *test, size_t index, Workspace *workspace, WholeImage *image, Error *error);
// Accepts NULL.
void whole_test_close(WholeTest *test);
