// How the values in masks become the net's classes. The training set settles it, and the checkpoint keeps it as
// DataNotes.learnt_classes.
#pragma once

#include "data/setup/mask_list.h"

typedef enum {
    MASKS_ARE_NUMBERS = 'n',
    MASKS_ARE_BLACK_AND_WHITE = 'w',
    MASKS_ARE_LISTED = 'l',
} MaskMeaning;

// Zeroed, nothing is known.
typedef struct {
    MaskMeaning meaning;
    size_t classes;
    MaskList list;
    bool by_index;    // a palette's indices count, not what it shows
    MaskList palette; // from what the training set's palettes show to the index
} MaskScheme;

// Whether the checkpoint's note, which may be NULL, is one of masks.
bool mask_scheme_is_in(const char *note);
// Free the scheme also after a failure.
bool mask_scheme_parse(const char *note, MaskScheme *scheme, Error *error);
// One line, which the caller frees. NULL if memory ran out.
char *mask_scheme_text(const MaskScheme *scheme);
void mask_scheme_free(MaskScheme *scheme);
