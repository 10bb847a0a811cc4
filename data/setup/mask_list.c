#include "data/setup/mask_list.h"

#include "base/file.h"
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
        if (line.has_id && line.id != label && !reader->list->odd_line)
            reader->list->odd_line = number;
    }
    if (!mask_list_add(reader->list, (MaskEntry){line.value, label}))
        return fail_memory(error);
    return mask_list_find(reader->list, line.value) == label ||
           fail_input(error, "%s:%zu: %s stands for another class on an earlier line; give each value one class",
                      reader->path, number, line.value == ANY_OTHER_VALUE ? "*" : mask_value_text(line.value).text);
}

static bool add_name(Bytes *text, const char *name) {
    return bytes_append(text, name, strlen(name)) && bytes_append(text, "\n", 1);
}

// Replaces the names by the lines of `text`, which it frees.
static bool take_names(ClassNames *names, Bytes *text, bool complete, Error *error) {
    const bool ok =
        ((complete && bytes_append(text, "", 1)) || fail_memory(error)) && class_names_set(names, text->data, error);
    bytes_free(text);
    return ok;
}

// Any line that is no class would shift the names after it. labelme's lists start with one for the ignored pixels.
static bool read_plain_names(const char *path, ClassNames *names, Error *error) {
    if (!class_names_read(path, names, error) || !class_names_check(names, path, error))
        return false;
    if (names->count && strspn(names->names[0], "[{"))
        return fail_input(error, "%s: looks like JSON; put each class's name on a line of its own", path);
    for (size_t i = 1; i < names->count; i++)
        if (*names->names[i] != '#' && path_ends_with(names->names[i], ":"))
            return fail_input(error, "%s:%zu: `%.200s` is no class; keep only the lines that name one", path, i + 1,
                              names->names[i]);
    Bytes text = {0};
    bool ok = true;
    for (const char **name = names->names; ok && name < names->names + names->count; name++)
        if (**name != '#' && (text.size || !(mask_line_is_title(*name) || strcmp(*name, "__ignore__") == 0)))
            ok = add_name(&text, *name);
    return take_names(names, &text, ok, error) &&
           (names->count > 1 ||
            fail_input(error, "%s: names fewer than two classes; put each on a line of its own, the background first",
                       path));
}

// Lines that give the n classes the values 0 to n - 1 keep those as their numbers, so that a predicted mask reads as
// the true ones do.
static bool keep_class_numbers(MaskList *list, ClassNames *names, Error *error) {
    size_t counted = 0;
    for (size_t i = 0; i < list->entries.count; i++) {
        const MaskEntry *const entry = mask_list_entry(list, i);
        if (entry->label != MASK_PADDING && (size_t)entry->value >= names->count)
            return true;
        counted += entry->label != MASK_PADDING;
    }
    if (counted != names->count)
        return true;
    Bytes text = {0};
    bool ok = true;
    for (size_t value = 0; ok && value < names->count; value++) {
        MaskEntry *const entry = (MaskEntry *)list->entries.values.data + key_table_find(&list->entries, value);
        ok = add_name(&text, names->names[entry->label]);
        entry->label = (MaskLabel)value;
    }
    return take_names(names, &text, ok, error);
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
           take_names(names, &reader->text, true, error) && keep_class_numbers(reader->list, names, error);
}

bool mask_list_read(const char *path, ClassNames *names, MaskList *list, Error *error) {
    Reader reader = {path, .list = list};
    const bool ok = read_file(&reader, names, error);
    key_table_free(&reader.names);
    bytes_free(&reader.text);
    return ok;
}
