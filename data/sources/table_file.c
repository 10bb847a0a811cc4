#include "data/sources/table_file.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text_lines.h"
#include "data/sources/class_folders.h"
#include "data/sources/list_file.h"
#include "data/sources/list_paths.h"
#include "data/sources/table_reader.h"

#include <sys/stat.h>

static TableRequest complete(const TableRequest *request) {
    static const DataSettings no_keys = {0};
    static const LabelScheme unknown = {0};
    static const ListRules new_training_set = {.is_new = true};
    return (TableRequest){request->keys ? request->keys : &no_keys, request->scheme ? request->scheme : &unknown,
                          request->rules ? request->rules : &new_training_set, request->root, request->finds_root};
}

static int compare_pairs(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void sort_classes(Table *table) {
    uint64_t *const pairs = table->classes.data;
    const size_t count = table->classes.size / sizeof *pairs;
    if (count)
        qsort(pairs, count, sizeof *pairs, compare_pairs);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || pairs[i] != pairs[kept - 1])
            pairs[kept++] = pairs[i];
    table->classes.size = kept * sizeof *pairs;
}

bool table_parse(Table *table, const char *path, const char *text, const TableRequest *request, Error *error) {
    *table = (Table){.images = {.path = path}};
    TableReader reader = {.table = table, .path = path, .request = complete(request), .header = NO_ROW};
    reader.asked_kind = reader.request.keys->label_kind ? reader.request.keys->label_kind : reader.request.scheme->kind;
    const bool ok = table_find_layout(&reader, text, error) && table_read_labels(&reader, error);
    const size_t repeats = reader.entry_count - table->images.count;
    if (ok && repeats && reader.digests.size)
        log_warning("%s: left out %zu row%s that repeat%s an earlier one", path, repeats, repeats == 1 ? "" : "s",
                    repeats == 1 ? "s" : "");
    sort_classes(table);
    if (table->kind == LABELS_ONE_CLASS)
        class_names_free(&table->names);
    csv_table_free(&reader.csv);
    bytes_free(&reader.entries);
    bytes_free(&reader.columns);
    bytes_free(&reader.digests);
    return ok;
}

static bool read_csv(Table *table, const char *path, const TableRequest *request, Error *error) {
    Bytes text = {0};
    const ImageList *const images = &table->images;
    const bool ok = text_read(path, "a table or list of images", CSV_MAX_BYTES, &text, error) &&
                    table_parse(table, path, text.data, request, error) &&
                    list_check_root(images, request->rules, error) &&
                    (!images->labels.size || images->class_names || list_find_folder_names(&table->images, error));
    bytes_free(&text);
    return ok;
}

// Whether the table took for a title what the list read as an image.
static bool misses_an_image(const ImageList *table, const ImageList *list) {
    return table->lines.size && list->lines.size &&
           *(const uint32_t *)table->lines.data > *(const uint32_t *)list->lines.data &&
           path_exists_in(list->root, image_list_name(list, 0));
}

bool is_named_as_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv"};
    return path_ends_with_any(path, endings, LENGTH(endings));
}

// A file whose every line is a path, white space and a class number is a list, whatever its name. Any other is a table
// if it has columns. A pipe can be read only once, so only the keys make it a table.
static bool read_file(Table *table, const char *path, const TableRequest *request, Error *error) {
    const DataSettings *const keys = request->keys;
    const bool wants_table = keys->image_column || keys->label_columns || keys->label_separator ||
                             keys->label_kind > LABELS_ONE_CLASS || request->scheme->kind > LABELS_ONE_CLASS;
    struct stat status;
    const bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    if (!is_file && wants_table)
        return read_csv(table, path, request, error);
    const bool listed = list_file_read(&table->images, request->root, request->rules, error);
    const bool is_plain = !table->images.may_be_table && !wants_table && !keys->label_kind;
    if (!is_file || is_plain || (!listed && error->status != STATUS_INPUT))
        return listed;
    Table csv = {0};
    Error fault;
    const bool parsed = read_csv(&csv, path, request, &fault);
    const bool is_table = !misses_an_image(&csv.images, &table->images) &&
                          (csv.is_csv || (!listed && (wants_table || is_named_as_table(path))));
    table_free(is_table ? table : &csv);
    if (!is_table)
        return listed;
    *table = csv;
    if (!parsed)
        *error = fault;
    return parsed;
}

bool table_read(Table *table, const char *path, const TableRequest *request, Error *error) {
    const TableRequest whole = complete(request);
    *table = (Table){.images = {.path = path}, .kind = LABELS_ONE_CLASS};
    if (!(path_is_folder(path) ? class_folders_read(&table->images, whole.rules, error)
                               : read_file(table, path, &whole, error)))
        return false;
    const LabelKind asked = whole.keys->label_kind ? whole.keys->label_kind : whole.scheme->kind;
    return !asked || asked == table->kind ||
           fail_input(error,
                      "%s: gives each image one class, but the net's labels are %s; give a CSV table of those, "
                      "or correct `label_kind` in [data]",
                      path, asked == LABELS_NUMBERS ? "numbers" : "several classes");
}
