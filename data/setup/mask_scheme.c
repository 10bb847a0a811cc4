// The text is "masks MEANING BY_INDEX CLASSES list PAIRS; palette PAIRS;". A pair is as in 255=1.
#include "data/setup/mask_scheme.h"

#include "base/file.h"

static const char START[] = "masks ";

bool mask_scheme_is_in(const char *note) {
    return note && strncmp(note, START, strlen(START)) == 0;
}

static void put_pairs(FILE *out, const char *title, const MaskList *list) {
    fprintf(out, " %s", title);
    for (size_t i = 0; i < list->entries.count; i++)
        fprintf(out, " %d=%d", mask_list_entry(list, i)->value, mask_list_entry(list, i)->label);
    fputc(';', out);
}

char *mask_scheme_text(const MaskScheme *scheme) {
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out, "%s%c %d %zu", START, scheme->meaning, scheme->by_index, scheme->classes);
    put_pairs(out, "list", &scheme->list);
    put_pairs(out, "palette", &scheme->palette);
    return memstream_finish(out, &text);
}

// Returns the end of the pairs, or NULL if they are not as put_pairs writes them.
static char *parse_pairs(char *at, const char *title, MaskList *list) {
    if (!at || *at++ != ' ' || strncmp(at, title, strlen(title)) != 0)
        return NULL;
    for (at += strlen(title); *at == ' ';) {
        const MaskValue value = (MaskValue)strtol(at, &at, 10);
        if (*at != '=' || !mask_list_add(list, (MaskEntry){value, (MaskLabel)strtol(at + 1, &at, 10)}))
            return NULL;
    }
    return *at == ';' ? at + 1 : NULL;
}

bool mask_scheme_parse(const char *note, MaskScheme *scheme, Error *error) {
    char *at = (char *)note + strlen(START);
    *scheme = (MaskScheme){.meaning = (MaskMeaning)*at};
    const bool known = *at && strchr("nwl", *at);
    if (known) {
        scheme->by_index = strtol(at + 1, &at, 10) != 0;
        scheme->classes = strtoull(at, &at, 10);
    }
    return (known && scheme->classes <= MASK_MAX_CLASSES &&
            parse_pairs(parse_pairs(at, "list", &scheme->list), "palette", &scheme->palette)) ||
           fail_input(error, "the checkpoint's note on its masks, `%.100s`, is damaged; use another checkpoint", note);
}

void mask_scheme_free(MaskScheme *scheme) {
    mask_list_free(&scheme->list);
    mask_list_free(&scheme->palette);
}
