// Values that are lists of words, parted by commas.
#pragma once

#include "base/common.h"

// Bytes of the blanks that the text starts with.
size_t value_blank_length(const char *text);
// The text up to the next comma, trimmed; with `has_brackets`, commas inside ( ) do not count. Moves `rest` on, to NULL
// after the last item. The caller frees the item, which is NULL if memory ran out.
char *value_list_next(const char **rest, bool has_brackets);
