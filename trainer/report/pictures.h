// The records of a batch as small pictures with captions. They are JSON, so that a run can keep them for its resumes.
#pragma once

#include "data/data.h"
#include "formats/json_fields.h"
#include "trainer/judge/thumbnail.h"
#include "trainer/report/mask_pictures.h"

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
// The same for whole images, of which each is brightened on its own.
json_t *pictures_of_thumbnails(const Thumbnail *const *thumbnails, size_t count, bool bgr);
// Gives an item the `file` of this test record.
void picture_name_record(json_t *item, Data *data, uint64_t number);
// Puts a mask beside an item's picture: first the truth, then any prediction. The object then needs a `legend`.
void picture_add_mask(json_t *item, Legend *legend, const MaskLabel *mask, Pair size);

// A card with those items that have a title or masks. It says how values became pixels, unless that is plain.
void pictures_print(FILE *out, const json_t *pictures);
