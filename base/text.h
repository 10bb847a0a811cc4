// Users' text on its way into a format that holds only UTF-8.
#pragma once

// A copy that is valid UTF-8. In each line that is not, the bytes past ASCII are written as \xE9, so that names stay
// apart. The caller frees it. NULL if memory ran out.
char *text_as_utf8(const char *text);
