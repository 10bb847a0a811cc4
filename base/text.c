#include "base/text.h"

#include "base/file.h"

#include <jansson.h>
#include <string.h>

bool name_is_among(const char *name, const char *const *names) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

size_t text_bom_length(const void *text, size_t size) {
    return size >= strlen(UTF8_BOM) && memcmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
}

bool text_is_utf8(const char *text, size_t length) {
    json_t *const string = json_stringn(text, length);
    const bool valid = string != NULL;
    json_decref(string);
    return valid;
}

char *text_as_utf8(const char *text) {
    char *result = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&result, &size);
    if (!out)
        return NULL;
    while (*text) {
        const char *const end = text + strcspn(text + 1, "\n") + 1;
        const bool valid = text_is_utf8(text, (size_t)(end - text));
        for (; text < end; text++)
            fprintf(out, valid || !(*text & 0x80) ? "%c" : "\\x%02X", (unsigned char)*text);
    }
    return memstream_finish(out, &result);
}

void text_escape_controls(const char *text, char *shown, size_t size) {
    size_t used = 0;
    bool in_control = false;
    for (const uint8_t *at = (const uint8_t *)text; *at && used + sizeof "\\xHH" <= size; at++) {
        const bool starts_wide_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0; // U+0080 to U+009F
        if (*at < ' ' || *at == 0x7f || starts_wide_control || in_control)
            used += (size_t)snprintf(shown + used, size - used, "\\x%02x", *at);
        else
            shown[used++] = (char)*at;
        in_control = starts_wide_control;
    }
    shown[used] = '\0';
}
