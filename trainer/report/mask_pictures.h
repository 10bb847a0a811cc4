// Masks as small pictures with a colour for each class, and the legend of those colours. JSON, as in pictures.h.
#pragma once

#include "base/bytes.h"
#include "data/types.h"
#include "formats/json_fields.h"
#include "net/layer.h"

#include <stdio.h>

// What the masks of one card show.
typedef struct {
    const HeadSettings *head;         // whose ignored pixels are hatched; or NULL
    uint32_t areas[MASK_MAX_CLASSES]; // of each class, in the pictures' pixels
    bool has_ignored;
} Legend;

// Replaces the content of `file` by a PNG of bounded size, and adds its classes to the legend. False if memory ran out.
bool mask_picture_encode(Legend *legend, const MaskLabel *mask, Pair size, Bytes *file);
// It names the classes with the largest areas. NULL if memory ran out.
json_t *legend_make(const Legend *legend, const Data *data);
void legend_print(FILE *out, const json_t *legend);
