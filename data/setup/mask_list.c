#include "data/setup/mask_list.h"

#include "base/text_lines.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define SEPARATORS " \t,;:=()[]\"'|"

enum { MAX_WORDS = 64, MAX_NUMBER_DIGITS = 8, HEX_DIGITS = 6 };

typedef struct {
    const char *start;
    size_t length;
} Span;

typedef struct {
    Span name;
    bool has_value, is_colour;
    MaskValue value;
} Line;

// The file is read twice: first to see whether all lines have values, and then for those.
typedef struct {
    const char *path;
    size_t valued, colours;
    size_t first_bare, first_uncoloured; // the numbers of lines, or 0
    KeyTable names;                      // their digests, in the order of the classes
    Bytes text;                          // of the names
    MaskList *list;
    bool started;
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

static size_t split_words(const char *text, Span words[MAX_WORDS]) {
    size_t count = 0;
    while (count < MAX_WORDS && *(text += strspn(text, SEPARATORS))) {
        words[count] = (Span){text, strcspn(text, SEPARATORS)};
        text += words[count++].length;
    }
    return count;
}

static bool span_is(Span span, const char *text) {
    return span.length == strlen(text) && strncasecmp(span.start, text, span.length) == 0;
}

static bool parse_number(Span word, MaskValue *value) {
    const size_t sign = *word.start == '-', digits = strspn(word.start + sign, "0123456789");
    if (!digits || digits > MAX_NUMBER_DIGITS || sign + digits != word.length)
        return false;
    *value = (MaskValue)strtol(word.start, NULL, 10);
    return true;
}

static bool parse_hex(Span word, MaskValue *value) {
    if (word.length != 1 + HEX_DIGITS || *word.start != '#' ||
        strspn(word.start + 1, "0123456789abcdefABCDEF") != HEX_DIGITS)
        return false;
    const unsigned long colour = strtoul(word.start + 1, NULL, 16);
    *value = mask_colour((uint8_t)(colour >> 16), (uint8_t)(colour >> 8), (uint8_t)colour);
    return true;
}

static bool parse_triple(const Span *words, MaskValue *value) {
    MaskValue parts[3];
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (!parse_number(words[i], &parts[i]) || parts[i] < 0 || parts[i] > UINT8_MAX)
            return false;
    *value = mask_colour((uint8_t)parts[0], (uint8_t)parts[1], (uint8_t)parts[2]);
    return true;
}

typedef enum { FORM_TRIPLE, FORM_HEX, FORM_NUMBER, FORM_COUNT } Form;

static bool parse_value(Form form, const Span *words, MaskValue *value) {
    if (form != FORM_NUMBER)
        return form == FORM_TRIPLE ? parse_triple(words, value) : parse_hex(*words, value);
    *value = ANY_OTHER_VALUE;
    return span_is(*words, "*") || parse_number(*words, value);
}

static Span join(const Span *words, size_t count) {
    return (Span){words->start, (size_t)(words[count - 1].start - words->start) + words[count - 1].length};
}

// The value stands at the line's end or else at its start, and the rest is the name. Alone, it is its own name.
static Line parse_line(const char *text) {
    Span words[MAX_WORDS];
    const size_t count = split_words(text, words);
    for (Form form = FORM_TRIPLE; form < FORM_COUNT; form++) {
        const size_t used = form == FORM_TRIPLE ? 3 : 1;
        for (size_t at_start = 0; used <= count && at_start < 2; at_start++) {
            MaskValue value = 0;
            if (parse_value(form, at_start ? words : words + count - used, &value))
                return (Line){used == count ? join(words, count) : join(at_start ? words + used : words, count - used),
                              true, form != FORM_NUMBER, value};
        }
    }
    return (Line){.name = {text, strlen(text)}};
}

static bool is_heading(const char *text) {
    static const char *const headings[] = {"r", "red", "rgb", "color", "colour", "hex", "value", "id", "index", "name"};
    Span words[MAX_WORDS];
    const size_t count = split_words(text, words);
    for (size_t i = 0; count > 1 && i < count; i++)
        for (size_t k = 0; k < LENGTH(headings); k++)
            if (span_is(words[i], headings[k]))
                return true;
    return false;
}

// Passes over blank lines, comments, and a first line of headings.
static bool take_line(Reader *reader, const char *text, Line *line) {
    *line = parse_line(text);
    if (!*text || (*text == '#' && !parse_hex((Span){text, strcspn(text, SEPARATORS)}, &(MaskValue){0})))
        return false;
    const bool first = !reader->started;
    reader->started = true;
    return line->has_value || !first || !is_heading(text);
}

static uint64_t name_key(Span name) {
    return digest_bytes(0, name.start, name.length);
}

static bool is_ignored(Line line) {
    return span_is(line.name, "ignore") || span_is(line.name, "__ignore__");
}

static bool count_line(void *context, char *text, size_t number, Error *error) {
    Reader *const reader = context;
    Line line;
    if (!take_line(reader, text, &line))
        return true;
    reader->valued += line.has_value;
    reader->colours += line.is_colour;
    if (!line.has_value && !reader->first_bare)
        reader->first_bare = number;
    const bool suits_colours = line.has_value && (line.is_colour || line.value == ANY_OTHER_VALUE || is_ignored(line));
    if (!suits_colours && !reader->first_uncoloured)
        reader->first_uncoloured = number;
    if (reader->valued > 2 * (size_t)MASK_MAX_CLASSES)
        return fail_input(error, "%s: has more lines than masks may have values; name a list of classes", reader->path);
    return !line.has_value || key_table_add(&reader->names, name_key(line.name)) != KEY_ABSENT || fail_memory(error);
}

// Lines with the same name are one class.
static bool add_line(void *context, char *text, size_t number, Error *error) {
    Reader *const reader = context;
    Line line;
    if (!take_line(reader, text, &line))
        return true;
    MaskLabel label = MASK_PADDING;
    if (!is_ignored(line)) {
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
                          "%s:%zu: other lines have a colour, and this one has none; write it as `road 128 64 128` or "
                          "`road #804080`",
                          reader->path, reader->first_uncoloured);
    if (reader->first_bare || (!reader->colours && reader->names.count < 2)) // as in `grade 1`, `grade 2`
        return read_plain_names(reader->path, names, error);
    key_table_free(&reader->names);
    reader->names = (KeyTable){0};
    reader->started = false;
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
