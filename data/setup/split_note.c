// The text is "SHARE DEPTH BY_CLASS", the witnesses, and a key and a cut for each class, all but the share in hex.
#include "data/setup/split_note.h"

#include "base/file.h"

#include <inttypes.h>

const ClassCut *split_note_cut(const SplitNote *note, uint64_t class_key) {
    const size_t index = key_table_find(&note->cuts, class_key);
    return index == KEY_ABSENT ? NULL : (const ClassCut *)note->cuts.values.data + index;
}

bool split_note_put(SplitNote *note, ClassCut cut) {
    ClassCut *const place = key_table_value(&note->cuts, cut.class_key, &cut, sizeof cut);
    if (place)
        *place = cut;
    return place != NULL;
}

char *split_note_text(const SplitNote *note) {
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out, "%.17g %zx %x", note->share, note->depth, (unsigned)note->by_class);
    for (size_t i = 0; i < SPLIT_WITNESSES; i++)
        fprintf(out, " %" PRIx64, note->witnesses[i]);
    const ClassCut *const cuts = note->cuts.values.data;
    for (size_t i = 0; i < note->cuts.count; i++)
        fprintf(out, " %" PRIx64 " %" PRIx64, cuts[i].class_key, cuts[i].cut);
    return memstream_finish(out, &text);
}

static bool take_number(char **at, uint64_t *number) {
    const char *const start = *at;
    *number = strtoull(start, at, 16);
    return *at > start;
}

bool split_note_parse(const char *text, SplitNote *note, Error *error) {
    *note = (SplitNote){0};
    if (!text || !*text)
        return true;
    char *at = NULL;
    uint64_t depth = 0, by_class = 0;
    note->share = strtod(text, &at);
    bool sound = take_number(&at, &depth) && depth && depth <= SPLIT_WHOLE_NAME && take_number(&at, &by_class);
    note->depth = depth;
    note->by_class = by_class;
    for (size_t i = 0; i < SPLIT_WITNESSES; i++)
        sound = sound && take_number(&at, &note->witnesses[i]);
    while (sound && *at) {
        ClassCut cut;
        sound = take_number(&at, &cut.class_key) && take_number(&at, &cut.cut);
        if (sound && !split_note_put(note, cut))
            return fail_memory(error);
    }
    return sound ||
           fail_input(error, "the checkpoint's note on the held-out records, `%.100s`, is damaged; use another one",
                      text);
}

void split_note_free(SplitNote *note) {
    key_table_free(&note->cuts);
    *note = (SplitNote){0};
}
