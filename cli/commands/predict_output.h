// Where the answers go: standard output, or the files of --out, which appear only once they are whole.
#pragma once

#include "base/file.h"
#include "cli/commands/predict_formats.h"
#include "cli/commands/predict_inputs.h"
#include "cli/output_file.h"

// Start from a zeroed one, do not move it, and call destination_close whatever happened.
typedef struct {
    const SheetFormat *format;
    Sheet sheet;
    size_t file_count; // 0 for standard output; 2 with an index
    OutputFile outputs[2];
    AtomicFile files[2];
    PathText index_path;
} Destination;

// The format that the ending of a path asks for, or NULL.
const SheetFormat *destination_format(const char *path);
// Refuses what the flags alone show to be wrong, and a place that cannot be written.
bool destination_choose(Destination *destination, const Flags *flags, Error *error);
// Refuses to replace a file that the config names, or one of the inputs.
bool destination_spares(const Destination *destination, const Config *config, Inputs *inputs, Error *error);

bool destination_begin(Destination *destination, const Prediction *answer, Error *error);
// Writes the answer as it now stands.
bool destination_add(Destination *destination, const char *file, Error *error);
// Whether a write has failed, so that further work is in vain. destination_finish, or else main, reports it.
bool destination_has_failed(const Destination *destination);
bool destination_finish(Destination *destination, Error *error);
// Files that were not finished vanish.
void destination_close(Destination *destination);
