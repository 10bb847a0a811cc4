#include "data/sources/list_file.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/text_lines.h"
#include "data/sources/list_paths.h"
#include "formats/image.h"

#include <math.h>
#include <strings.h>

enum { MAX_HEADER_LINES = 8, MAX_FOLDER_LABEL = 1 << 20 };

static const char wanted[] = "a list of images";
static const char separators[] = " \t,;|";

typedef struct {
    ImageList *list;
    bool is_new;
    ListPaths paths;
    Bytes copy;       // of the line, to cut up
    bool started;     // a line has named an image, so no header follows
    bool indexed;     // the header starts with an empty cell, as above a data frame's row numbers
    bool label_first; // the header says so: otherwise a leading number may be a row's
    size_t leading_lines, bad_lines;
    Error first_bad; // of the leading lines that do not parse, one of which is a header in any case
} ListReader;

// The end of the first word that ends as an image's name does, or NULL.
static char *end_of_image_name(char *line) {
    for (char *dot = line; (dot = strchr(dot, '.')); dot++) {
        char *const end = dot + 1 + strcspn(dot + 1, " \t,;|\"'.");
        const char after = *end;
        *end = '\0';
        const bool found = after != '.' && (image_name_is_known(line) || image_name_is_unread(line));
        *end = after;
        if (found)
            return end;
    }
    return NULL;
}

static char *unquote(char *text) {
    const size_t length = strlen(text);
    const char quote = text[0];
    if (length < 2 || (quote != '"' && quote != '\'') || text[length - 1] != quote)
        return text;
    char *out = text;
    for (size_t i = 1; i + 1 < length; i += 1 + (text[i] == quote && text[i + 1] == quote))
        *out++ = text[i];
    *out = '\0';
    return text;
}

// Cuts the last cell off the line if it is a number, such as 1, "1" or 1.0.
static bool cut_number(char *line, double *number) {
    char *cell = line + strlen(line);
    while (cell > line && !strchr(separators, cell[-1]))
        cell--;
    const char *const digits = cell + (*cell == '"' || *cell == '\'');
    char *end = NULL;
    *number = strtod(digits, &end);
    if (cell == line || end == digits || strpbrk(digits, "xXnN") || strlen(end) != (size_t)(digits - cell) ||
        (*end && *end != *cell))
        return false;
    while (cell > line && strchr(separators, cell[-1]))
        cell--;
    *cell = '\0';
    return true;
}

// For a line such as `0,cat.jpg`. Returns the path, or NULL.
static char *cut_leading_label(char *line, int32_t *label) {
    char *end = NULL;
    const long long number = strtoll(line, &end, 10);
    char *const path = end + strspn(end, separators);
    const char *const name_end = end > line && path > end ? end_of_image_name(path) : NULL;
    *label = (int32_t)number;
    return name_end && !name_end[strspn(name_end, "\"'")] && number == *label ? path : NULL;
}

// Cuts a comment and empty cells off the end, and the label. NULL if there is none.
static char *cut_label(char *line, int32_t *label) {
    const char *const name_end = strchr(line, '#') ? end_of_image_name(line) : NULL;
    char *const comment = name_end ? strchr(name_end, '#') : NULL;
    if (comment && strchr(separators, comment[-1]) && !end_of_image_name(comment))
        *comment = '\0';
    for (size_t length = strlen(line); length && strchr(separators, line[length - 1]);)
        line[--length] = '\0';
    double number = 0;
    if (!cut_number(line, &number) || !*line || number != floor(number) || number < INT32_MIN || number > INT32_MAX)
        return NULL;
    *label = (int32_t)number;
    return line;
}

// Whether more than an image's name is left of a line once its label is cut off. Changes `rest`.
static bool has_more_cells(const ListReader *reader, char *rest) {
    if (image_name_is_known(rest) || path_exists_in(reader->list->root, rest))
        return false;
    const char *const end = end_of_image_name(rest);
    double number = 0;
    return (end && strpbrk(end, separators) && !image_name_is_unread(rest)) || cut_number(rest, &number);
}

static bool add_record(ListReader *reader, const char *written, int32_t label, size_t number, Error *error) {
    ImageList *const list = reader->list;
    if (number > UINT32_MAX)
        return fail_input(error, "%s: has over %u lines; split it", list->path, UINT32_MAX);
    const char *const name = list_paths_resolve(&reader->paths, written);
    return (name && image_list_add(list, name) && bytes_append(&list->labels, &label, sizeof label) &&
            bytes_append(&list->lines, &(uint32_t){(uint32_t)number}, sizeof(uint32_t))) ||
           fail_memory(error);
}

// Titles and column heads are the lines before the first image's name, unless they name files themselves.
static void end_header(ListReader *reader) {
    ImageList *const list = reader->list;
    reader->started = true;
    for (size_t i = 0; i < list->count; i++)
        if (path_exists_in(list->root, image_list_name(list, i)))
            return;
    list->may_be_table |= list->count > 0;
    list->count = list->names.size = list->starts.size = list->labels.size = list->lines.size = 0;
    reader->bad_lines = 0;
}

// Without an image's name to go by, only a first line can be told for a header.
static bool check_leading_lines(const ListReader *reader, Error *error) {
    if (reader->bad_lines || (!reader->list->count && reader->leading_lines))
        *error = reader->first_bad;
    return !reader->bad_lines && (reader->list->count || !reader->leading_lines);
}

static bool reject_line(ListReader *reader, const char *line, size_t number, Error *error) {
    Error *const fault = reader->started ? error : &reader->first_bad;
    if (reader->started || !reader->bad_lines)
        error_set(fault, STATUS_INPUT,
                  "%s:%zu: `%.200s` does not end with a class number; write lines such as `cat.jpg 0`",
                  reader->list->path, number, line);
    reader->list->may_be_table = true;
    reader->indexed |= line[0] == ',';
    const char *const head = line + (line[0] == '"');
    reader->label_first |= strncasecmp(head, "label", 5) == 0 || strncasecmp(head, "class", 5) == 0;
    reader->bad_lines += reader->leading_lines > 1;
    return !reader->started;
}

static bool read_line(void *context, char *line, size_t number, Error *error) {
    ListReader *const reader = context;
    if (!line[strspn(line, separators)])
        return true;
    reader->copy.size = 0;
    if (!bytes_append(&reader->copy, line, strlen(line) + 1))
        return fail_memory(error);
    int32_t label = 0;
    char *path = cut_label(reader->copy.data, &label);
    const bool marked = line[0] == '#' || line[0] == ';' || strncmp(line, "// ", 3) == 0;
    if (marked && !(path && path_exists_in(reader->list->root, path)))
        return true;
    if (!reader->started && end_of_image_name(line))
        end_header(reader);
    if (!reader->started)
        reader->started = ++reader->leading_lines > MAX_HEADER_LINES;
    if (reader->started && reader->bad_lines)
        return check_leading_lines(reader, error);
    if (!path && reader->label_first)
        path = cut_leading_label(line, &label);
    if (!path)
        return reject_line(reader, line, number, error);
    reader->list->may_be_table |= strchr(",;|", line[strlen(path)]) != NULL;
    const size_t digits = strspn(path, "0123456789");
    path = unquote(reader->indexed && path[digits] == ',' ? path + digits + 1 : path);
    if (!add_record(reader, path, label, number, error))
        return false;
    if (reader->started && (reader->is_new || reader->list->count == 1) && has_more_cells(reader, path))
        return fail_input(
            error,
            "%s:%zu: `%.200s` has more than a path and a label, but a line takes one label; keep one class number, "
            "or write a CSV table with a header",
            reader->list->path, number, line);
    return true;
}

// The name of the folder that an image lies in, which is not ended by a NUL.
static const char *folder_of(const char *name, size_t *length) {
    const char *const end = strrchr(name, '/');
    const char *start = end ? end : name;
    while (start > name && start[-1] != '/')
        start--;
    *length = end ? (size_t)(end - start) : 0;
    return start;
}

// Fills `firsts` with the index of each label's first image. Returns the highest label + 1, or 0 unless labels and
// folders match one to one: two tables then number them alike.
static size_t match_folders(const ImageList *list, KeyTable *firsts, KeyTable *folders) {
    const int32_t *const labels = list->labels.data;
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (labels[i] < 0)
            continue;
        const size_t label = (size_t)labels[i];
        size_t length = 0;
        const char *const folder = folder_of(image_list_name(list, i), &length);
        if (!length || label >= MAX_FOLDER_LABEL || !key_table_value(firsts, label, &i, sizeof i) ||
            key_table_add(folders, digest_bytes(0, folder, length)) != key_table_find(firsts, label))
            return 0;
        count = max_size(count, label + 1);
    }
    return count;
}

bool list_find_folder_names(ImageList *list, Error *error) {
    Bytes text = {0};
    KeyTable firsts = {0}, folders = {0};
    const size_t count = match_folders(list, &firsts, &folders);
    bool ok = true;
    for (size_t label = 0; ok && label < count; label++) {
        const size_t *const images = firsts.values.data, number = key_table_find(&firsts, label);
        size_t length = 0;
        const char *const folder =
            number == KEY_ABSENT ? "" : folder_of(image_list_name(list, images[number]), &length);
        ok = bytes_append(&text, folder, length) && bytes_append(&text, "\n", label + 1 < count ? 1 : 2);
    }
    list->folder_names = text.data;
    key_table_free(&firsts);
    key_table_free(&folders);
    return ok || fail_memory(error);
}

bool list_file_read(ImageList *list, const char *root, const ListRules *rules, Error *error) {
    if (!list_take_root(list, root, rules, error))
        return false;
    ListReader reader = {
        .list = list, .is_new = rules->is_new, .paths = {.root = list->root, .root_given = root != NULL}};
    const bool parsed =
        text_lines_read(list->path, wanted, read_line, &reader, error) && check_leading_lines(&reader, error) &&
        (list->count || fail_input(error, "%s: the list is empty; write lines such as `cat.jpg 0`", list->path));
    list->may_be_table |= !parsed;
    list_paths_free(&reader.paths);
    bytes_free(&reader.copy);
    if (parsed && list_check_root(list, rules, error))
        return list_find_folder_names(list, error);
    const bool is_list = parsed && image_name_is_known(image_list_name(list, 0));
    const uint64_t list_kinds =
        KINDS(KIND_IMAGE_LIST) | KINDS(KIND_CSV) | KINDS(KIND_TEXT) | KINDS(KIND_EMPTY) | KINDS(KIND_UTF16);
    return !is_list && error->status == STATUS_INPUT && fail_file_kind(error, list->path, list_kinds, wanted);
}
