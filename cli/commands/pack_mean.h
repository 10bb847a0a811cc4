// The mean image that `ctrain pack --mean` adds up and writes.
#pragma once

#include "base/file.h"
#include "cli/flags.h"
#include "cli/output_file.h"
#include "data/sources/image_list.h"
#include "data/sources/lmdb_writer.h"

// Zeroed, it is closed.
typedef struct {
    OutputFile output;
    char *path, *writer; // of `output`
    bool in_database;    // it goes into the database's folder, and appears with that
    AtomicFile file;
    Shape shape;
    double *sums;
    size_t count;
} PackMean;

// Refuses a path that would replace something of the user's. Writes nothing. Close it also after a failure.
bool pack_mean_check(PackMean *mean, const Flags *flags, const ImageList *list, Error *error);
// Call it once the database's parent folder exists.
bool pack_mean_open(PackMean *mean, Error *error);
// `planes` are bytes, or floats. The message names no image.
bool pack_mean_add(PackMean *mean, Shape shape, const void *planes, bool floats, Error *error);
bool pack_mean_write(PackMean *mean, LmdbWriter *database, Error *error);
void pack_mean_close(PackMean *mean);
