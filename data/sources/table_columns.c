// Which of a table's columns are the labels, and of what kind. What could be read in two ways is refused.
#include "base/log.h"
#include "base/text.h"
#include "data/sources/table_reader.h"
#include "formats/csv_value.h"

#include <stdio.h>
#include <strings.h>

enum { FEW_VALUES = 8, IMAGES_OF_A_CLASS = 4 };

static const char *const class_words[] = {"label", "labels", "class", "classes", "category", "categories",
                                          "tag",   "tags",   "id",    "ids",     "digit",    "species",
                                          "breed", "type",   "kind",  "group",   NULL};
static const char *const vague_words[] = {"label", "labels", NULL}; // which some give their quantities too
static const char *const quantity_words[] = {
    "age",      "count",       "amount",     "quantity", "sum",    "total", "price",   "cost",   "weight",
    "mass",     "size",        "length",     "width",    "height", "depth", "area",    "volume", "radius",
    "diameter", "distance",    "angle",      "speed",    "score",  "year",  "years",   "days",   "months",
    "duration", "temperature", "brightness", "kg",       "mm",     "cm",    "degrees", "pixels", NULL};
static const char *const label_headings[] = {"label", "labels", "class", "classes", "category", "tags", "target", NULL};

// Counts of a column's cells.
typedef struct {
    size_t filled; // and not missing
    size_t flags, minus_ones;
    size_t numbers, wholes; // the former by either decimal mark
    size_t with_unit;
    size_t digit_lists;  // such as `3`, `1 4` and `1,4`
    size_t marked_lists; // those with more than digits
    size_t steps;        // whole numbers that are one above the last
} Profile;

static Profile profile_column(const TableReader *reader, size_t column) {
    Profile profile = {0};
    int64_t last = INT64_MIN;
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        const char *const cell = table_cell(reader, entry, column);
        if (csv_is_missing(cell))
            continue;
        int flag = 0;
        int64_t whole = 0;
        double number = 0;
        const bool is_whole = csv_whole_number(cell, &whole);
        const bool is_number = is_whole || csv_number(cell, '.', &number) || csv_number(cell, ',', &number);
        const bool is_list = !cell[strspn(cell, "0123456789 ,;|")];
        profile.filled++;
        profile.flags += csv_flag(cell, &flag);
        profile.minus_ones += flag < 0;
        profile.wholes += is_whole;
        profile.numbers += is_number;
        profile.with_unit += !is_number && csv_has_unit(cell);
        profile.digit_lists += is_list;
        profile.marked_lists += is_list && strpbrk(cell, " ,;|");
        profile.steps += is_whole && whole == last + 1;
        last = is_whole ? whole : INT64_MIN;
    }
    return profile;
}

static bool is_numeric(Profile profile) {
    return profile.filled && 2 * (profile.numbers + profile.with_unit) >= profile.filled;
}

// A stray word does not hide what a column is.
static bool holds_flags(Profile profile) {
    return profile.flags == profile.filled || (2 * profile.flags > profile.filled && profile.numbers <= profile.flags);
}

// The later word counts, as in `age_group` and `digit_sum`.
static bool is_headed_as_quantity(const TableReader *reader, size_t column) {
    return table_heading_has(reader, column, quantity_words) > table_heading_has(reader, column, class_words);
}

static bool add_column(TableReader *reader, size_t column, Error *error) {
    reader->column_count++;
    return bytes_append(&reader->columns, &column, sizeof column) || fail_memory(error);
}

// A heading, a number, or `first .. last`.
static bool add_named_columns(TableReader *reader, const char *name, Error *error) {
    size_t first = 0, last = 0;
    if (table_find_column(reader, name, "label_columns", &first, error))
        return add_column(reader, first, error);
    const char *const dots = strstr(name, "..");
    if (!dots)
        return false;
    Heading start, end;
    csv_squeeze(name, (size_t)(dots - name), start.text, sizeof start.text);
    csv_squeeze(dots + 2, strlen(dots + 2), end.text, sizeof end.text);
    if (!table_find_column(reader, start.text, "label_columns", &first, error) ||
        !table_find_column(reader, end.text, "label_columns", &last, error))
        return false;
    for (size_t column = min_size(first, last); column <= max_size(first, last); column++)
        if (!add_column(reader, column, error))
            return false;
    return true;
}

// The value is one heading, or a row of CSV.
static bool take_named_columns(TableReader *reader, const char *value, Error *error) {
    size_t column = 0;
    if (table_find_column(reader, value, "label_columns", &column, error))
        return add_column(reader, column, error);
    CsvTable names;
    bool ok = (csv_table_parse(&names, value, ',', 1, error) && names.rows) ||
              fail_input(error, "`label_columns` is `%.200s`; give headings that are parted by commas", value);
    for (size_t i = 0; ok && i < names.columns; i++)
        ok = add_named_columns(reader, csv_cell(&names, 0, i), error);
    csv_table_free(&names);
    return ok;
}

// If the net's names are all headings, those are the columns.
static bool take_known_columns(TableReader *reader, Error *error) {
    for (size_t column = 0; column < reader->csv.columns; column++)
        if (column != reader->image_column && table_knows(reader, table_heading(reader, column).text) &&
            !add_column(reader, column, error))
            return false;
    if (reader->column_count < reader->request.scheme->names.count)
        reader->column_count = reader->columns.size = 0;
    return true;
}

static bool count_distinct(const TableReader *reader, size_t column, size_t *count, Error *error) {
    KeyTable seen = {0};
    bool ok = true;
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        const char *const cell = table_cell(reader, entry, column);
        ok = key_table_add(&seen, digest_bytes(0, cell, strlen(cell))) != KEY_ABSENT;
    }
    *count = seen.count;
    key_table_free(&seen);
    return ok || fail_memory(error);
}

static bool is_headed(const TableReader *reader, size_t column, const char *const *headings) {
    const Heading heading = table_heading(reader, column);
    while (*headings && strcasecmp(*headings, heading.text) != 0)
        headings++;
    return *headings != NULL;
}

// Row numbers, and ids beside the files' names.
static bool is_index(const TableReader *reader, size_t column, Profile profile) {
    static const char *const headings[] = {"id", "index", "idx",      "row",     "no", "no.",
                                           "nr", "#",     "image_id", "imageid", NULL};
    const bool leads = column < reader->image_column;
    const bool counts_rows = profile.steps > 1 && profile.steps + 1 == reader->entry_count;
    return (leads && table_is_unnamed(reader, column)) ||
           (is_headed(reader, column, headings) && profile.flags < profile.filled) ||
           (leads && !column && counts_rows && reader->csv.columns > 2 && !is_headed(reader, column, label_headings));
}

// Remarks, and the sets into which another program divided the rows.
static bool is_aside(const TableReader *reader, size_t column, Profile profile) {
    static const char *const remarks[] = {"note", "notes", "remark", "remarks", "comment", "comments", "url", NULL};
    static const char *const sets[] = {"split", "subset", "fold", "kfold", "is_valid", "is_train", "is_test", NULL};
    return is_headed(reader, column, sets) || (is_headed(reader, column, remarks) && !holds_flags(profile));
}

// A delimiter within an unquoted cell shifts the rest of the row.
static bool check_widths(const TableReader *reader, Error *error) {
    const size_t width = reader->header == NO_ROW ? SIZE_MAX : csv_span(&reader->csv, reader->header).count;
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        const size_t count = csv_span(&reader->csv, table_entry(reader, entry).row).count;
        if (count > width)
            return fail_cell(
                reader, entry, count - 1, error,
                "the row has more cells than the header on line %u; put a cell that holds the delimiter in "
                "quotes, as in \"1,5\", or give the column a heading",
                csv_span(&reader->csv, reader->header).line);
    }
    return true;
}

static bool fail_columns(const TableReader *reader, const char *doubt, Error *error) {
    char headings[256];
    table_list_columns(reader, reader->columns.data, reader->column_count, headings, sizeof headings);
    return fail_input(error,
                      "%s: it cannot be told which of %s are the labels, %s; name them with `label_columns` in [data]",
                      reader->path, headings, doubt);
}

static bool find_columns(TableReader *reader, Error *error) {
    size_t labelled = 0, label_column = 0, flagged = 0, numeric = 0, named_as_class = 0;
    for (size_t column = 0; column < reader->csv.columns; column++) {
        const Profile profile = column == reader->image_column ? (Profile){0} : profile_column(reader, column);
        const bool is_label = column != reader->image_column && is_headed(reader, column, label_headings);
        if (!is_label && (!profile.filled || is_index(reader, column, profile) || is_aside(reader, column, profile)))
            continue;
        if (!add_column(reader, column, error))
            return false;
        const bool has_flags = holds_flags(profile);
        labelled += is_label;
        label_column = is_label ? column : label_column;
        flagged += has_flags;
        numeric += !has_flags && is_numeric(profile);
        named_as_class += profile.wholes == profile.filled && table_heading_has(reader, column, class_words) &&
                          !is_headed_as_quantity(reader, column);
    }
    const size_t count = reader->column_count;
    if (count <= 1)
        return count || fail_input(error,
                                   "%s: has no labels beside its images; add a column of them, or name it with "
                                   "`label_columns` in [data]",
                                   reader->path);
    if (reader->header == NO_ROW)
        return fail_columns(reader, "as there is no header, and a decimal comma would look alike", error);
    if (labelled == 1 && flagged < count) {
        reader->column_count = reader->columns.size = 0;
        return add_column(reader, label_column, error);
    }
    if (flagged == count || (reader->asked_kind == LABELS_NUMBERS && flagged + numeric == count))
        return true;
    return (numeric == count && !named_as_class && !reader->asked_kind) ||
           fail_columns(reader,
                        flagged && flagged + numeric == count ? "as only some hold just 0 and 1" : "or of what kind",
                        error);
}

static bool check_columns_differ(const TableReader *reader, bool *used, Error *error) {
    KeyTable headings = {0};
    bool ok = true;
    used[reader->image_column] = true;
    for (size_t i = 0; ok && i < reader->column_count; i++) {
        const size_t column = table_label_column(reader, i);
        const Heading heading = table_heading(reader, column);
        const size_t number = key_table_add(&headings, table_name_key(heading.text));
        if (number == KEY_ABSENT)
            ok = fail_memory(error);
        else if (used[column])
            ok = fail_input(error, "%s: `%s` would be read twice; correct `label_columns` in [data]", reader->path,
                            heading.text);
        else if (number < i)
            ok = fail_input(error, "%s:%u: columns %zu and %zu are both headed `%s`; rename or remove one",
                            reader->path, csv_span(&reader->csv, reader->header).line,
                            table_label_column(reader, number) + 1, column + 1, heading.text);
        used[column] = true;
    }
    key_table_free(&headings);
    return ok;
}

// Fills in the table's lists of columns. One that divides the rows into sets is easily taken to have that effect.
static bool describe_columns(const TableReader *reader, Error *error) {
    static const char *const set_words[] = {"split", "set",   "subset", "fold",  "kfold",
                                            "usage", "valid", "test",   "train", NULL};
    Table *const table = reader->table;
    bool *const used = calloc(reader->csv.columns + 1, sizeof *used);
    size_t *const unused = calloc(reader->csv.columns + 1, sizeof *unused), count = 0;
    const bool ok = used && unused ? check_columns_differ(reader, used, error) : fail_memory(error);
    for (size_t column = 0; ok && column < reader->csv.columns; column++) {
        if (used[column] || reader->header == NO_ROW || table_is_unnamed(reader, column))
            continue;
        unused[count++] = column;
        if (table_heading_has(reader, column, set_words) && reader->request.rules->is_new)
            log_warning("%s: `%s` is not read, so all rows are one set; give each set a table of its own", reader->path,
                        table_heading(reader, column).text);
    }
    table_list_columns(reader, &reader->image_column, 1, table->image_column, sizeof table->image_column);
    table_list_columns(reader, reader->columns.data, reader->column_count, table->label_columns,
                       sizeof table->label_columns);
    table_list_columns(reader, unused, count, table->unused_columns, sizeof table->unused_columns);
    free(used);
    free(unused);
    return ok;
}

// A heading may tell classes from quantities. So may numbers that are negative, or that seldom recur.
static bool read_whole_numbers(TableReader *reader, size_t column, Profile profile, Error *error) {
    const bool as_class = reader->header == NO_ROW || table_heading_has(reader, column, class_words);
    if (is_headed_as_quantity(reader, column))
        return table_read_numbers(reader, error);
    size_t distinct = 0;
    if (!count_distinct(reader, column, &distinct, error))
        return false;
    int64_t least = INT64_MAX, greatest = INT64_MIN, value = 0;
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        if (!csv_whole_number(table_cell(reader, entry, column), &value))
            return table_check_cell(reader, entry, column, error);
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    const bool dense = least >= -1 && least <= 1 && greatest < 2 * (int64_t)distinct;
    const bool recur = IMAGES_OF_A_CLASS * distinct <= reader->entry_count;
    const bool is_vague = reader->header == NO_ROW || table_heading_has(reader, column, vague_words);
    if (profile.flags == profile.filled || reader->request.keys->classes ||
        (as_class && (dense || (recur && !is_vague))))
        return table_read_class_numbers(reader, error);
    if (!as_class && (least < -1 || (distinct >= FEW_VALUES && 2 * distinct > reader->entry_count)))
        return table_read_numbers(reader, error);
    return fail_input(error,
                      "%s: `%s` holds %zu different whole numbers from %lld to %lld, which may be classes or "
                      "quantities; set `label_kind` in [data] to `class` or `numbers`",
                      reader->path, table_heading(reader, column).text, distinct, (long long)least,
                      (long long)greatest);
}

static size_t find_entry(const TableReader *reader, size_t column, bool (*is_wanted)(const char *cell)) {
    size_t entry = 0;
    while (entry + 1 < reader->entry_count && !is_wanted(table_cell(reader, entry, column)))
        entry++;
    return entry;
}

static bool is_no_number(const char *cell) {
    double number = 0;
    return !csv_is_missing(cell) && !csv_number(cell, '.', &number) && !csv_number(cell, ',', &number);
}

static bool has_mark(const char *cell) {
    return strpbrk(cell, " ,") != NULL;
}

// Whether `1,4` may be the classes 1 and 4, as it may beside `3`, or under a heading in the plural.
static bool may_list_classes(const TableReader *reader, size_t column, Profile profile) {
    static const char *const plurals[] = {"labels", "classes", "categories", "tags", "ids", NULL};
    const bool suspect = reader->csv.delimiter == ',' || table_heading_has(reader, column, class_words);
    return !reader->request.keys->decimal_mark &&
           (table_heading_has(reader, column, plurals) || (suspect && profile.marked_lists < profile.filled));
}

static bool guess_one_column(TableReader *reader, size_t column, Profile profile, Error *error) {
    const bool lists = profile.digit_lists == profile.filled && profile.marked_lists;
    const bool is_quantity = is_headed_as_quantity(reader, column);
    if (lists && !is_quantity && (profile.filled - profile.numbers) * 20 >= profile.filled)
        return table_read_names(reader, error);
    if (lists && !is_quantity && profile.wholes < profile.filled && may_list_classes(reader, column, profile))
        return fail_cell(reader, find_entry(reader, column, has_mark), column, error,
                         "may be one number or several classes; set `label_kind` in [data] to `numbers` or `several`");
    if (profile.filled && profile.wholes == profile.filled)
        return read_whole_numbers(reader, column, profile, error);
    if (!is_numeric(profile))
        return table_read_names(reader, error);
    if (profile.numbers == profile.filled)
        return table_read_numbers(reader, error);
    return fail_cell(reader, find_entry(reader, column, is_no_number), column, error,
                     "is no plain number, though the column seems to hold numbers; " PLAIN_NUMBERS
                     ", or set `label_kind = class` in [data] if these are names");
}

static bool read_one_column(TableReader *reader, Error *error) {
    const size_t column = table_label_column(reader, 0);
    const Profile profile = profile_column(reader, column);
    const LabelScheme *const scheme = reader->request.scheme;
    if (reader->asked_kind == LABELS_ONE_CLASS)
        return profile.filled && profile.wholes == profile.filled ? table_read_class_numbers(reader, error)
                                                                  : table_read_names(reader, error);
    if (!reader->asked_kind)
        return guess_one_column(reader, column, profile, error);
    const bool names_a_class = scheme->binds && scheme->names.count
                                   ? table_knows(reader, table_heading(reader, column).text)
                                   : reader->entry_count == reader->table->images.count;
    return profile.flags == profile.filled && names_a_class ? table_read_class_columns(reader, error)
                                                            : table_read_names(reader, error);
}

static bool read_several_columns(TableReader *reader, Error *error) {
    size_t filled = 0, flags = 0, numeric = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        const Profile profile = profile_column(reader, table_label_column(reader, i));
        filled += profile.filled;
        flags += holds_flags(profile) ? profile.filled : profile.flags;
        numeric += is_numeric(profile);
    }
    if (flags == filled || (reader->asked_kind && 2 * flags > filled))
        return table_read_class_columns(reader, error);
    if (!reader->asked_kind && numeric == reader->column_count)
        return table_read_numbers(reader, error);
    if (reader->asked_kind == LABELS_SEVERAL_CLASSES)
        return table_read_names(reader, error);
    return fail_input(error,
                      "%s: %s are neither all numbers nor all 0 and 1; name one of them in `label_columns`, or set "
                      "`label_kind = several` in [data] if each cell names a class of the image",
                      reader->path, reader->table->label_columns);
}

bool table_read_labels(TableReader *reader, Error *error) {
    const char *const named = reader->request.keys->label_columns;
    if (!check_widths(reader, error) ||
        !(named ? take_named_columns(reader, named, error) : take_known_columns(reader, error)) ||
        (!reader->column_count && !find_columns(reader, error)) || !describe_columns(reader, error))
        return false;
    if (reader->asked_kind == LABELS_NUMBERS)
        return table_read_numbers(reader, error);
    return (reader->column_count == 1 ? read_one_column : read_several_columns)(reader, error);
}
