#include "config/value_list.h"

#include <string.h>

#define NO_BREAK_SPACE "\xC2\xA0"

size_t value_blank_length(const char *text) {
    size_t length = strspn(text, " \t");
    while (strncmp(text + length, NO_BREAK_SPACE, 2) == 0)
        length += 2 + strspn(text + length + 2, " \t");
    return length;
}

char *value_list_next(const char **rest, bool has_brackets) {
    const char *start = *rest + value_blank_length(*rest);
    const char *end = start;
    const char *at = start;
    for (size_t depth = 0; *at && (depth || *at != ','); at += value_blank_length(at)) {
        depth += has_brackets && *at == '(';
        depth -= depth && *at == ')';
        end = ++at;
    }
    *rest = *at ? at + 1 : NULL;
    return strndup(start, (size_t)(end - start));
}
