// The records of a batch as small pictures with captions. They are JSON, so that a run can keep them for its resumes.
#pragma once

#include "data/data.h"
#include "formats/json_fields.h"

#include <stdio.h>

typedef struct {
    const BatchLayout *layout;
    void *bytes;
    size_t count;
    bool bgr;
} ShownBatch;

// False for what is no picture: vectors, and Leela Zero's planes.
bool pictures_suit(const DataFormat *format);

// An object whose `items` has an object for each record, for the caller to give a `title` and, if it likes, `detail`,
// `probability` and `file`. The picture is the net's input before normalisation, of a bounded size. NULL if memory ran
// out.
json_t *pictures_make(const ShownBatch *batch);
// A card with those items that have a title. It says how values became pixels, unless that is plain.
void pictures_print(FILE *out, const json_t *pictures);
