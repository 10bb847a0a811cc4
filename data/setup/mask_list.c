#include "data/setup/mask_list.h"

#include "base/text_lines.h"

// The file is read twice: first to see whether all lines have values, and then for those.
typedef struct {
    const char *path;
    size_t valued, colours;
    size_t first_bare, first_uncoloured; // the numbers of lines, or 0
    KeyTable names;                      // their digests, in the order of the classes
    Bytes text;                          // of the names
    MaskList *list;
    MaskLines lines;
} Reader;

bool mask_list_add(MaskList *list, MaskEntry entry) {
    return key_table_value(&list->entries, (uint64_t)entry.value, &entry, sizeof entry) != NULL;
}

MaskLabel mask_list_find(const MaskList *list, MaskValue value) {
    const size_t number = key_table_find(&list->entries, (uint64_t)value);
    return number == KEY_ABSENT ? MASK_UNLISTED : mask_list_entry(list, number)->label;
}

bool mask_list_has_colours(const MaskList *list) {
    for (size_t i = 0; i < list->entries.count; i++)
        if (mask_list_entry(list, i)->value >= MASK_COLOUR && mask_list_entry(list, i)->value != ANY_OTHER_VALUE)
            return true;
    return false;
}

void mask_list_free(MaskList *list) {
    key_table_free(&list->entries);
    *list = (MaskList){0};
}

static uint64_t name_key(Span name) {
    return digest_bytes(0, name.start, name.length);
}

static bool count_line(void *context, char *text, size_t number, Error *error) {
    Reader *const reader = context;
    MaskLine line;
    if (!mask_line_parse(&reader->lines, text, &line))
        return true;
    reader->valued += line.has_value;
    reader->colours += line.is_colour;
    if (!line.has_value && !reader->first_bare)
        reader->first_bare = number;
    const bool suits_colours =
        line.has_value && (line.is_colour || line.value == ANY_OTHER_VALUE || mask_line_is_ignored(&line));
    if (!suits_colours && !reader->first_uncoloured)
        reader->first_uncoloured = number;
    if (reader->valued > 2 * (size_t)MASK_MAX_CLASSES)
        return fail_input(error, "%s: has more lines than masks may have values; name a list of classes", reader->path);
    return !line.has_value || key_table_add(&reader->names, name_key(line.name)) != KEY_ABSENT || fail_memory(error);
}

// Lines with the same name are one class.
static bool add_line(void *context, char *text, size_t number, Error *error) {
    Reader *const reader = context;
    MaskLine line;
    if (!mask_line_parse(&reader->lines, text, &line))
        return true;
    MaskLabel label = MASK_PADDING;
    if (!mask_line_is_ignored(&line)) {
        const size_t known = reader->names.count, place = key_table_add(&reader->names, name_key(line.name));
        if (place == KEY_ABSENT ||
            (place == known &&
             !(bytes_append(&reader->text, line.name.start, line.name.length) && bytes_append(&reader->text, "\n", 1))))
            return fail_memory(error);
        label = (MaskLabel)place;
    }
    if (!mask_list_add(reader->list, (MaskEntry){line.value, label}))
        return fail_memory(error);
    return mask_list_find(reader->list, line.value) == label ||
           fail_input(error, "%s:%zu: %s stands for another class on an earlier line; give each value one class",
                      reader->path, number, line.value == ANY_OTHER_VALUE ? "*" : mask_value_text(line.value).text);
}

// labelme's lists start with a line for the pixels that have no class.
static bool read_plain_names(const char *path, ClassNames *names, Error *error) {
    static const char unnumbered[] = "__ignore__\n";
    ClassNames all = {0};
    const bool ok =
        class_names_read(path, &all, error) && class_names_check(&all, path, error) &&
        class_names_set(names, all.text + (strncmp(all.text, unnumbered, strlen(unnumbered)) ? 0 : strlen(unnumbered)),
                        error);
    class_names_free(&all);
    return ok;
}

static bool read_file(Reader *reader, ClassNames *names, Error *error) {
    static const char wanted[] = "a file of class names";
    if (!text_lines_read(reader->path, wanted, count_line, reader, error))
        return error->status == STATUS_INPUT && !reader->valued && read_plain_names(reader->path, names, error);
    if (reader->colours && reader->first_uncoloured)
        return fail_input(error,
                          "%s:%zu: is not a name and a colour, as in the rest of the list; write it as `road 128 64 "
                          "128` or `road #804080`",
                          reader->path, reader->first_uncoloured);
    if (reader->first_bare || (!reader->colours && reader->names.count < 2)) // as in `grade 1`, `grade 2`
        return read_plain_names(reader->path, names, error);
    key_table_free(&reader->names);
    reader->names = (KeyTable){0};
    reader->lines = (MaskLines){0};
    return text_lines_read(reader->path, wanted, add_line, reader, error) &&
           (reader->names.count || fail_input(error, "%s: ignores every value; name the classes", reader->path)) &&
           (bytes_append(&reader->text, "", 1) || fail_memory(error)) &&
           class_names_set(names, reader->text.data, error);
}

bool mask_list_read(const char *path, ClassNames *names, MaskList *list, Error *error) {
    Reader reader = {path, .list = list};
    const bool ok = read_file(&reader, names, error);
    key_table_free(&reader.names);
    bytes_free(&reader.text);
    return ok;
}
