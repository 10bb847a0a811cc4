// The text is "MEANING TRAIN TEST FILE classes RUNS; map RUNS;". A run is a first number and a count, as in 0+10.
#include "data/setup/class_note.h"

#include "base/file.h"

#include <inttypes.h>

enum { MAX_LABELS = 1 << 26 };

static void put_runs(FILE *out, const char *title, const LabelMap *map) {
    fprintf(out, " %s", title);
    for (size_t start = 0, end = 0; start < map->count; start = end) {
        for (end = start + 1; end < map->count && map->labels[end] == (int64_t)map->labels[end - 1] + 1;)
            end++;
        fprintf(out, " %d+%zu", map->labels[start], end - start);
    }
    fputc(';', out);
}

char *class_note_text(const ClassNote *note) {
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIx64, note->meaning, note->fingerprints[SET_TRAIN],
            note->fingerprints[SET_TEST], note->file_name);
    put_runs(out, "classes", &note->classes);
    put_runs(out, "map", &note->file_map);
    return memstream_finish(out, &text);
}

// Returns the end of the runs, or NULL if they are not as put_runs writes them.
static char *parse_runs(char *at, const char *title, LabelMap *map) {
    if (!at || *at++ != ' ' || strncmp(at, title, strlen(title)) != 0)
        return NULL;
    Bytes labels = {0};
    bool ok = true;
    for (at += strlen(title); ok && *at == ' ';) {
        const long long first = strtoll(at, &at, 10);
        const long long count = *at == '+' ? strtoll(at + 1, &at, 10) : 0;
        ok = count > 0 && count <= MAX_LABELS - (long long)map->count && first >= INT32_MIN &&
             first <= INT32_MAX - count + 1;
        for (long long i = 0; ok && i < count; i++) {
            ok = bytes_append(&labels, &(int32_t){(int32_t)(first + i)}, sizeof(int32_t));
            map->count += ok;
        }
    }
    map->labels = labels.data;
    return ok && *at == ';' ? at + 1 : NULL;
}

bool class_note_parse(const char *text, ClassNote *note, Error *error) {
    *note = (ClassNote){0};
    if (!text || !*text)
        return true;
    note->meaning = (NumberMeaning)text[0];
    char *at = (char *)text + 1;
    for (size_t set = 0; set < SET_COUNT; set++)
        note->fingerprints[set] = strtoull(at, &at, 16);
    note->file_name = strtoull(at, &at, 16);
    return (strchr("pns", text[0]) && parse_runs(parse_runs(at, "classes", &note->classes), "map", &note->file_map)) ||
           fail_input(error, "the checkpoint's note on its classes, `%.100s`, is damaged; use another checkpoint",
                      text);
}

void class_note_free(ClassNote *note) {
    label_map_free(&note->classes);
    label_map_free(&note->file_map);
}
