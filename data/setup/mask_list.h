// The `classes` file of masks: a name on each line, and perhaps on each the value or colour that stands for it.
#pragma once

#include "data/setup/mask_line.h"
#include "data/sources/class_names.h"
#include "data/sources/mask_map.h"

enum { MASK_UNLISTED = INT32_MIN };

typedef struct {
    MaskValue value; // or ANY_OTHER_VALUE
    MaskLabel label; // MASK_PADDING if it is ignored
} MaskEntry;

// Zeroed, it is empty.
typedef struct {
    KeyTable entries; // from a value to its MaskEntry
    size_t odd_line;  // the first in a table of colours whose `id` is not its class's place in the list; or 0
} MaskList;

static inline const MaskEntry *mask_list_entry(const MaskList *list, size_t number) {
    return (const MaskEntry *)list->entries.values.data + number;
}

// Keeps the label of a value that is there already. False if memory ran out.
bool mask_list_add(MaskList *list, MaskEntry entry);
// The label of exactly this value, or MASK_UNLISTED.
MaskLabel mask_list_find(const MaskList *list, MaskValue value);
bool mask_list_has_colours(const MaskList *list);
void mask_list_free(MaskList *list);

// The list stays empty if the file has only names. Free both also after a failure.
bool mask_list_read(const char *path, ClassNames *names, MaskList *list, Error *error);
