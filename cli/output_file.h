// The rule for every file that a command writes where the user asks: never over an input or a checkpoint, and over
// another file only if the same command wrote it and nobody has edited it, or with --force.
#pragma once

#include "base/file.h"
#include "config/config.h"

typedef struct {
    const char *path;
    const char *writer; // such as "export"; a file counts as its own only under the same text
    bool force;
} OutputFile;

// Call before the work starts.
bool output_file_check(const OutputFile *output, Error *error);
// Call for each file that the command reads. Accepts NULL.
bool output_file_spares(const OutputFile *output, const char *input, Error *error);
// The same for each file that the config includes, or that its [data] or `weights` names. They need not exist.
bool output_file_spares_data(const OutputFile *output, const Config *config, Error *error);
// As atomic_file_open, but a symbolic link stays in place, and its target is replaced.
bool output_file_open(AtomicFile *file, const char *path, Error *error);
// Opens, writes and signs it.
bool output_file_write(const OutputFile *output, const char *text, Error *error);
// Call once the file is in place, so that the command recognises it later.
void output_file_sign(const OutputFile *output);
// Signs the file, and tells the user that it was written.
void output_file_announce(const OutputFile *output);
