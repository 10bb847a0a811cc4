// Fills batches with the inputs' images, on several threads.
#pragma once

#include "base/threads.h"
#include "cli/commands/predict_inputs.h"
#include "data/data.h"

// Start with the first five members and the rest zeroed.
typedef struct {
    Inputs *inputs;
    const Data *data;
    const BatchLayout *layout;
    void *batch;
    size_t threads;
    size_t taken, unreadable; // files so far
    Workspace workspaces[MAX_DATA_THREADS];
} Decoder;

// The files of a batch's records.
typedef struct {
    char **paths; // room for the layout's capacity
    size_t count;
} BatchFiles;

// Replaces the batch by the next readable files; there are none after the last, or after a signal to stop. An
// unreadable file is named in a warning, or in the error if it is the only input.
bool decoder_fill(Decoder *decoder, BatchFiles *files, Error *error);
void decoder_free(Decoder *decoder);
// Frees the paths, and leaves the room for them.
void batch_files_clear(BatchFiles *files);
