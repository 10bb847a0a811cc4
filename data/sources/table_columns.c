// Which of a table's columns are the labels. What could be read in two ways is refused.
#include "base/log.h"
#include "data/sources/table_profile.h"

#include <stdio.h>
#include <strings.h>

static const char *const coordinate_words[] = {"x",      "y",    "z",    "w",    "h",     "cx",    "cy",
                                               "xmin",   "xmax", "ymin", "ymax", "left",  "right", "top",
                                               "bottom", "row",  "col",  "yaw",  "pitch", "roll",  NULL};
static const char *const label_headings[] = {"label",  "labels", "class",     "classes", "category",
                                             "tags",   "target", "diagnosis", "klasse",  "kategorie",
                                             "classe", "clase",  NULL};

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

static bool is_headed(const TableReader *reader, size_t column, const char *const *headings) {
    const Heading heading = table_heading(reader, column);
    while (*headings && strcasecmp(*headings, heading.text) != 0)
        headings++;
    return *headings != NULL;
}

// Row numbers, and ids beside the files' names.
static bool is_index(const TableReader *reader, size_t column, Profile profile) {
    static const char *const headings[] = {"id", "index", "idx", "row",      "no",      "no.",
                                           "nr", "nr.",   "#",   "image_id", "imageid", NULL};
    const bool leads = column < reader->image_column;
    const bool counts_rows = profile.steps > 1 && profile.steps + 1 == reader->entry_count;
    const bool was_index = strncmp(table_heading(reader, column).text, "Unnamed: 0", strlen("Unnamed: 0")) == 0;
    return (leads && table_is_unnamed(reader, column)) || was_index ||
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

// As `label2` or `target.1`.
static bool is_numbered_label(const TableReader *reader, size_t column) {
    const Heading heading = table_heading(reader, column);
    return strpbrk(heading.text, "0123456789") && table_heading_has(reader, column, label_headings);
}

static bool holds_known_names(const TableReader *reader, size_t column) {
    size_t entry = 0;
    while (entry < reader->entry_count && table_knows(reader, table_cell(reader, entry, column)))
        entry++;
    return entry == reader->entry_count;
}

// Among other numbers, whole ones are as likely ids, classes or the images' size, unless their heading or sign tells.
static bool may_be_no_quantity(const TableReader *reader, size_t column, Profile profile) {
    const Sense sense = heading_sense(reader, column);
    if (profile.wholes < profile.filled)
        return false;
    const bool is_constant = profile.least == profile.greatest && profile.filled >= FEW_VALUES;
    const bool spans_rows = !column && profile.filled >= FEW_VALUES && (profile.least == 0 || profile.least == 1) &&
                            profile.greatest - profile.least + 1 == (int64_t)profile.filled;
    return is_constant || spans_rows || sense == SAYS_CLASS ||
           !(sense == SAYS_QUANTITY || sense == SAYS_VALUE || profile.least < -1 ||
             table_heading_has(reader, column, coordinate_words));
}

static bool find_columns(TableReader *reader, Error *error) {
    size_t labelled = 0, label_column = 0, numbered = 0, known = 0, flagged = 0, numeric = 0, suspect = 0;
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
        numbered += is_numbered_label(reader, column);
        known += !has_flags && holds_known_names(reader, column);
        flagged += has_flags;
        numeric += !has_flags && is_numeric(profile);
        suspect += may_be_no_quantity(reader, column, profile);
    }
    const size_t count = reader->column_count;
    if (count <= 1)
        return count || fail_input(error,
                                   "%s: has no labels beside its images; add a column of them, or name it with "
                                   "`label_columns` in [data]",
                                   reader->path);
    if (reader->header == NO_ROW)
        return fail_columns(reader, "as there is no header, and a decimal comma would look alike", error);
    if (labelled && known && reader->asked_kind == LABELS_ONE_CLASS && !reader->request.keys->classes &&
        !holds_known_names(reader, label_column))
        return fail_columns(reader, "as the net's classes are not under the likeliest heading", error);
    if (labelled == 1 && !numbered && (flagged < count || count == 2)) {
        reader->column_count = reader->columns.size = 0;
        return add_column(reader, label_column, error);
    }
    if (flagged == count)
        return !labelled || fail_columns(reader, "as a heading seems to single one out", error);
    if (reader->asked_kind == LABELS_NUMBERS && flagged + numeric == count)
        return true;
    if (numeric == count && !reader->asked_kind)
        return !suspect || fail_columns(reader, "as whole numbers may be ids or classes", error);
    return fail_columns(
        reader, flagged && flagged + numeric == count ? "as only some hold just 0 and 1" : "or of what kind", error);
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

bool table_read_labels(TableReader *reader, Error *error) {
    const char *const named = reader->request.keys->label_columns;
    return check_widths(reader, error) &&
           (named ? take_named_columns(reader, named, error) : take_known_columns(reader, error)) &&
           (reader->column_count || find_columns(reader, error)) && describe_columns(reader, error) &&
           table_read_columns(reader, error);
}
