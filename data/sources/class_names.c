#include "data/sources/class_names.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/text_lines.h"
#include "formats/image.h"

enum { WHOLE_NAME, SHORT_FORM, MAX_DIGITS = 6, MAX_TEXT_BYTES = 64 << 20 };

static const char wanted[] = "a file of class names";

int32_t class_name_value(const char *name) {
    const size_t digits = strspn(name, "0123456789");
    return digits && !name[digits] && digits - strspn(name, "0") <= MAX_DIGITS ? (int32_t)strtol(name, NULL, 10)
                                                                               : NO_CLASS;
}

// A first word with a digit in it is an identifier, such as a synset's. Its leading zeros do not count.
static bool short_form_key(const char *name, uint64_t *key) {
    const size_t length = strcspn(name, " \t,:;");
    const size_t zeros = strspn(name, "0");
    *key = digest_bytes(SHORT_FORM, name + zeros, length - zeros);
    return strcspn(name, "0123456789") < length;
}

// A short form that two classes share finds neither.
static bool add_key(ClassNames *names, uint64_t key, int32_t label, bool first_wins) {
    int32_t *const stored = key_table_value(&names->keys, key, &label, sizeof label);
    if (stored && *stored != label && !first_wins)
        *stored = NO_CLASS;
    return stored != NULL;
}

bool class_names_set(ClassNames *names, const char *text, Error *error) {
    class_names_free(names);
    if (!text || !*text)
        return true;
    size_t lines = 1;
    for (const char *at = text; *at; at++)
        lines += *at == '\n';
    if (asprintf(&names->text, "%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n") < 0)
        names->text = NULL;
    names->strings = strdup(text);
    names->names = (const char **)calloc(lines, sizeof *names->names);
    if (!names->text || !names->strings || !names->names)
        return fail_memory(error);
    for (char *rest = names->strings; rest && *rest; names->count++) {
        const char *const name = names->names[names->count] = strsep(&rest, "\n");
        uint64_t key = 0;
        if (!add_key(names, digest_bytes(WHOLE_NAME, name, strlen(name)), (int32_t)names->count, true) ||
            (short_form_key(name, &key) && !add_key(names, key, (int32_t)names->count, false)))
            return fail_memory(error);
    }
    return true;
}

void class_names_free(ClassNames *names) {
    free(names->text);
    free(names->strings);
    free((void *)names->names);
    key_table_free(&names->keys);
    *names = (ClassNames){0};
}

static int32_t label_of_key(const ClassNames *names, uint64_t key) {
    const size_t number = key_table_find(&names->keys, key);
    return number == KEY_ABSENT ? NO_CLASS : ((const int32_t *)names->keys.values.data)[number];
}

static bool is_one_word(const char *name) {
    return !strpbrk(name, " \t,:;");
}

int32_t class_names_find(const ClassNames *names, const char *name) {
    const int32_t whole = *name ? label_of_key(names, digest_bytes(WHOLE_NAME, name, strlen(name))) : NO_CLASS;
    uint64_t key = 0;
    if (whole != NO_CLASS || !short_form_key(name, &key))
        return whole;
    const int32_t label = label_of_key(names, key);
    return label != NO_CLASS && (is_one_word(name) || is_one_word(names->names[label])) ? label : NO_CLASS;
}

typedef struct {
    const char *path;
    Bytes text;
    size_t count;
} NameReader;

static bool add_name(void *context, char *line, size_t number, Error *error) {
    NameReader *const reader = context;
    if (!*line)
        return true;
    if (++reader->count != number)
        return fail_input(error, "%s:%zu: a blank line would shift the labels after it; remove it", reader->path,
                          reader->count);
    if (reader->text.size > MAX_TEXT_BYTES)
        return fail_input(error, "%s: holds over %s of names; name a file with a class name on each line", reader->path,
                          bytes_format(MAX_TEXT_BYTES).text);
    return (bytes_append(&reader->text, line, strlen(line)) && bytes_append(&reader->text, "\n", 1)) ||
           fail_memory(error);
}

bool class_names_read(const char *path, ClassNames *names, Error *error) {
    NameReader reader = {.path = path};
    const bool ok =
        text_lines_read(path, wanted, add_name, &reader, error) &&
        (reader.count || fail_input(error, "%s: the file is empty; write a class name on each line", path)) &&
        (bytes_append(&reader.text, "", 1) || fail_memory(error)) && class_names_set(names, reader.text.data, error);
    bytes_free(&reader.text);
    return ok || (error->status == STATUS_INPUT &&
                  fail_file_kind(error, path,
                                 KINDS(KIND_TEXT) | KINDS(KIND_CSV) | KINDS(KIND_EMPTY) | KINDS(KIND_UTF16), wanted));
}

// Class names may look like any kind of text, so most kinds are refused only if the file's ending agrees.
static bool is_other_kind(const char *path, FileKind kind) {
    static const char *const endings[KIND_COUNT] = {
        [KIND_LFS_POINTER] = "", [KIND_HTML] = "",       [KIND_IMAGE_LIST] = "",        [KIND_XML] = ".xml",
        [KIND_JSON] = ".json",   [KIND_CONFIG] = ".ini", [KIND_PROTOTXT] = ".prototxt", [KIND_SGF] = ".sgf"};
    return endings[kind] ? path_ends_with(path, endings[kind]) : kind == KIND_PNM && image_name_is_known(path);
}

bool class_names_check(const ClassNames *names, const char *path, Error *error) {
    const FileType type = file_type(path);
    if (is_other_kind(path, type.kind)) {
        file_type_error(error, type, wanted, "write a class name on each line, and nothing else");
        return fail_within(error, "%s", path);
    }
    for (size_t label = 0; label < names->count; label++) {
        const size_t first = (size_t)class_names_find(names, names->names[label]);
        if (first != label)
            return fail_input(error, "%s:%zu: `%.200s` is also on line %zu; give each class a name of its own", path,
                              label + 1, names->names[label], first + 1);
    }
    return true;
}
