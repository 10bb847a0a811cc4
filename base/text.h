// The encoding of users' text.
#pragma once

#include "base/common.h"

#define UTF8_BOM "\xef\xbb\xbf" // the byte-order mark that some editors put first

// The length of the byte-order mark that the text starts with, or 0.
size_t text_bom_length(const void *text, size_t size);
bool text_is_utf8(const char *text, size_t length);
// A copy that is valid UTF-8. In each line that is not, the bytes past ASCII are written as \xE9, so that different
// names stay different. The caller frees it. NULL if memory ran out.
char *text_as_utf8(const char *text);
// Names from users' files may hold control characters, which would break a line or steer the terminal. Each byte of
// one becomes \xHH. The text is cut to fit.
void text_escape_controls(const char *text, char *shown, size_t size);

// `names` ends with NULL.
bool name_is_among(const char *name, const char *const *names);
