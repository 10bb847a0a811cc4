// What `ctrain pack` leaves beside a database's data.mdb, since Caffe's records have no room for it.
#pragma once

#include "base/tensor.h"
#include "data/sources/class_names.h"
#include "data/sources/lmdb_writer.h"

typedef struct {
    bool packed;        // there are notes
    bool bgr;           // raw records are colour, in BGR order
    bool antialias;     // otherwise resized as OpenCV does
    Pair resize;        // what every image was stretched to; 0 if none, or not known
    double white_level; // of images with over 8 bits, which are stored as floats of 0 to 255; else 0
} PackNotes;

// `database` is a folder or its data file. Any other path has no notes.
bool pack_notes_read(const char *database, PackNotes *notes, Error *error);
// Leaves `names` alone if the database has none.
bool packed_class_names(const char *database, ClassNames *names, Error *error);

// `class_names` may be NULL.
bool pack_notes_write(LmdbWriter *writer, const PackNotes *notes, const char *class_names, Error *error);
// Whether a file of this name has a meaning in a database's folder.
bool pack_name_is_taken(const char *name);
