// Any number of texts, sorted in byte order in flat memory. Past SORTED_TEXTS_BYTES they go to nameless files in
// $TMPDIR, or else in /tmp.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <stdio.h>

enum { SORTED_TEXTS_BYTES = 256 << 10, SORTED_TEXTS_LEVELS = 48 };

// Zeroed, it is empty. Add all texts, finish, and then read.
typedef struct {
    Bytes texts, starts;             // those that are in no file
    FILE *runs[SORTED_TEXTS_LEVELS]; // each is sorted, and holds 2^level memories' worth; or NULL
    FILE *all;                       // once finished, unless memory holds them all
    size_t next;                     // in `starts`
    char *text;                      // the last one read from `all`
    size_t capacity;
} SortedTexts;

bool sorted_texts_add(SortedTexts *sorted, const char *text, Error *error);
bool sorted_texts_finish(SortedTexts *sorted, Error *error);
// *text lasts until the next call, and is NULL after the last.
bool sorted_texts_next(SortedTexts *sorted, const char **text, Error *error);
void sorted_texts_rewind(SortedTexts *sorted);
void sorted_texts_free(SortedTexts *sorted);
