#include "data/sources/name_list.h"

#include "base/file.h"
#include "base/key_table.h"
#include "base/text_lines.h"

typedef struct {
    const char *path;
    const ImageList *images;
    KeyTable names; // from the digest of an image's name, and of its stem, to whether a line has it
    size_t lines;   // that name an image
} Picker;

static uint64_t name_key(const char *name, bool with_extension) {
    const char *const dot = with_extension ? NULL : strrchr(path_name(name), '.');
    return digest_bytes(0, name, dot ? (size_t)(dot - name) : strlen(name));
}

// NULL if no image has that name.
static bool *find_mark(const Picker *picker, uint64_t key) {
    const size_t number = key_table_find(&picker->names, key);
    return number == KEY_ABSENT ? NULL : (bool *)picker->names.values.data + number;
}

static bool pick_line(void *context, char *line, size_t number, Error *error) {
    Picker *const picker = context;
    line += line[0] == '.' && (line[1] == '/' || line[1] == '\\') ? 2 : 0;
    bool *mark = find_mark(picker, name_key(line, true));
    for (char *at = line; !mark && *at; at++)
        *at = *at == '\\' ? '/' : *at;
    for (size_t end = strlen(line); !mark && end; end--) // a name may itself have spaces
        if (strchr(" \t,;", line[end]))
            mark = find_mark(picker, digest_bytes(0, line, end));
    if (!mark)
        return !*line || *line == '#' ||
               fail_input(error,
                          "%s:%zu: `%.200s` names no image in %s, as `%s` would; correct the line, or set `root` in "
                          "[data] to the folder of the images",
                          picker->path, number, line, picker->images->root, image_list_name(picker->images, 0));
    *mark = true;
    picker->lines++;
    return true;
}

static bool note_images(Picker *picker, Error *error) {
    for (size_t i = 0; i < 2 * picker->images->count; i++)
        if (!key_table_value(&picker->names, name_key(image_list_name(picker->images, i / 2), i % 2), &(bool){false},
                             sizeof(bool)))
            return fail_memory(error);
    return true;
}

bool name_list_pick(const char *path, const ImageList *images, bool *picked, Error *error) {
    Picker picker = {path, images, .lines = 0};
    const bool ok = note_images(&picker, error) &&
                    text_lines_read(path, "a folder or a list of images", pick_line, &picker, error) &&
                    (picker.lines || fail_input(error, "%s: names no images; put a name on each line", path));
    for (size_t i = 0; ok && i < images->count; i++) {
        const char *const name = image_list_name(images, i);
        picked[i] = *find_mark(&picker, name_key(name, true)) || *find_mark(&picker, name_key(name, false));
    }
    key_table_free(&picker.names);
    return ok;
}
