// Labels that are numbers: quantities, or a 0/1 column for each class.
#include "base/text.h"
#include "data/sources/table_reader.h"
#include "formats/csv_value.h"

// A cell of the labels. Its entry is NO_ROW until one is met.
typedef struct {
    size_t entry, column;
} Place;

static void note_first(Place *place, bool met, size_t entry, size_t column) {
    if (met && place->entry == NO_ROW)
        *place = (Place){entry, column};
}

// Names the labels after their columns. The caller frees the label of each column, which is NULL on failure.
static int32_t *take_headings(TableReader *reader, Error *error) {
    Bytes text = {0};
    int32_t *places = calloc(reader->column_count, sizeof *places);
    bool ok = places || fail_memory(error);
    for (size_t i = 0; ok && i < reader->column_count; i++) {
        const Heading heading = table_heading(reader, table_label_column(reader, i));
        const size_t length = strlen(heading.text);
        if (!text_is_utf8(heading.text, length))
            ok = fail_input(error, "%s: the heading `%s` " NOT_UTF8, reader->path, heading.text);
        else if (!bytes_append(&text, heading.text, length) ||
                 !bytes_append(&text, "\n", i + 1 < reader->column_count ? 1 : 2))
            ok = fail_memory(error);
    }
    if (!ok || !table_take_names(reader, text.data, true, places, error)) {
        free(places);
        places = NULL;
    }
    bytes_free(&text);
    return places;
}

// The first cells that speak for a decimal mark.
typedef struct {
    Place point, comma;    // only that mark reads it
    Place either;          // the two read it differently, as 1,234
    bool has_comma;        // one of those has a comma
    bool bare, zero_ended; // a cell has no mark; one like 1.200 ends with a zero
} Marks;

static bool survey_marks(const TableReader *reader, Marks *marks, Error *error) {
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        for (size_t i = 0; i < reader->column_count; i++) {
            const size_t column = table_label_column(reader, i);
            const char *const cell = table_cell(reader, entry, column);
            double by_point = 0, by_comma = 0;
            const bool point = csv_number(cell, '.', &by_point), comma = csv_number(cell, ',', &by_comma);
            if (!point && !comma)
                return table_check_cell(reader, entry, column, error) &&
                       fail_cell(reader, entry, column, error, "is no number; " PLAIN_NUMBERS "%s",
                                 reader->asked_kind ? ", or correct `label_kind` in [data]" : "");
            const bool differs = point && comma && by_point != by_comma;
            note_first(&marks->point, !comma, entry, column);
            note_first(&marks->comma, !point, entry, column);
            note_first(&marks->either, differs, entry, column);
            marks->has_comma |= differs && strchr(cell, ',');
            marks->zero_ended |= differs && cell[strlen(cell) - 1] == '0';
            marks->bare |= !strpbrk(cell, ".,");
        }
    }
    return true;
}

// Where commas part the cells, 1.234 has a decimal point. But no format gives both 987 and 1.200 such a point.
static bool choose_mark(const TableReader *reader, char *mark, Error *error) {
    const Place none = {NO_ROW, 0};
    Marks marks = {none, none, none, false, false, false};
    if (!survey_marks(reader, &marks, error))
        return false;
    const DecimalMark asked = reader->request.keys->decimal_mark;
    const bool comma = asked ? asked == DECIMAL_COMMA : marks.comma.entry != NO_ROW;
    const Place against = comma ? marks.point : marks.comma;
    *mark = comma ? ',' : '.';
    if (against.entry != NO_ROW && asked)
        return fail_cell(reader, against.entry, against.column, error,
                         "is no number with a decimal %s; correct it, or `decimal_mark` in [data]",
                         comma ? "comma" : "point");
    if (against.entry != NO_ROW)
        return fail_cell(reader, against.entry, against.column, error,
                         "has a decimal point, but `%.100s` has a decimal comma; write all numbers alike",
                         table_cell(reader, marks.comma.entry, marks.comma.column));
    const bool plain = reader->csv.delimiter == ',' && !marks.has_comma && !(marks.bare && marks.zero_ended);
    return asked || comma || marks.point.entry != NO_ROW || marks.either.entry == NO_ROW || plain ||
           fail_cell(reader, marks.either.entry, marks.either.column, error,
                     "its mark may stand before the decimals or after the thousands; set `decimal_mark` in [data] to "
                     "`point` or `comma`");
}

bool table_read_numbers(TableReader *reader, Error *error) {
    Table *const table = reader->table;
    const size_t width = reader->column_count;
    table->kind = LABELS_NUMBERS;
    if (width > TABLE_MAX_NUMBERS)
        return fail_input(error, "%s: has %zu columns of numbers, and the limit is %d; name fewer in `label_columns`",
                          reader->path, width, TABLE_MAX_NUMBERS);
    char mark = '.';
    int32_t *const places = choose_mark(reader, &mark, error) ? take_headings(reader, error) : NULL;
    double *const numbers =
        places ? bytes_resize(&table->numbers, table->images.count * width * sizeof *numbers) : NULL;
    bool ok = places && (numbers || fail_memory(error));
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        double *const label = numbers + table_entry(reader, entry).image * width;
        for (size_t i = 0; i < width; i++)
            (void)csv_number(table_cell(reader, entry, table_label_column(reader, i)), mark, &label[places[i]]);
        ok = table_note_label(reader, entry, digest_bytes(0, label, width * sizeof *label), error);
    }
    free(places);
    return ok;
}

typedef struct {
    Place zero, minus_one, empty;
    size_t not_one; // the first entry that has no class or several, or NO_ROW
} FlagCells;

static bool survey_flags(const TableReader *reader, FlagCells *flags, Error *error) {
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        size_t ones = 0;
        for (size_t i = 0; i < reader->column_count; i++) {
            const size_t column = table_label_column(reader, i);
            const char *const cell = table_cell(reader, entry, column);
            int flag = 0;
            if (*cell && !csv_flag(cell, &flag))
                return table_check_cell(reader, entry, column, error) &&
                       fail_cell(reader, entry, column, error,
                                 "is neither 0 nor 1; correct it, or set `label_kind = numbers` in [data]");
            note_first(!*cell ? &flags->empty : flag ? &flags->minus_one : &flags->zero, flag <= 0, entry, column);
            ones += flag == 1;
        }
        flags->not_one = flags->not_one == NO_ROW && ones != 1 ? entry : flags->not_one;
    }
    return true;
}

// A table may say no with 0, with -1 or with an empty cell. Beside a 0, the other two more likely mean "not known".
static bool check_flags(const TableReader *reader, const FlagCells *flags, Error *error) {
    const bool has_zero = flags->zero.entry != NO_ROW, has_minus = flags->minus_one.entry != NO_ROW;
    if (flags->empty.entry != NO_ROW && (has_zero || has_minus))
        return fail_cell(reader, flags->empty.entry, flags->empty.column, error,
                         "the label is missing, as other cells say no outright; write 0 or 1, or remove the row");
    if (has_minus && (has_zero || !reader->asked_kind))
        return fail_cell(reader, flags->minus_one.entry, flags->minus_one.column, error,
                         "may mean no, not known, or a quantity; write 0 or 1, or set `label_kind` in [data] to "
                         "`numbers`%s",
                         has_zero ? "" : ", or to `several` if it means no");
    if (reader->asked_kind != LABELS_ONE_CLASS || flags->not_one == NO_ROW)
        return true;
    error_set(error, STATUS_INPUT,
              "has no class or several, but the labels are to be one class an image; correct the row, or train with "
              "`label_kind = several` in [data]");
    table_locate(reader, flags->not_one, error);
    return false;
}

bool table_read_class_columns(TableReader *reader, Error *error) {
    Table *const table = reader->table;
    const Place none = {NO_ROW, 0};
    FlagCells flags = {none, none, none, NO_ROW};
    if (!survey_flags(reader, &flags, error) || !check_flags(reader, &flags, error))
        return false;
    const bool several = reader->asked_kind == LABELS_SEVERAL_CLASSES || flags.not_one != NO_ROW;
    table->kind = several ? LABELS_SEVERAL_CLASSES : LABELS_ONE_CLASS;
    int32_t *const places = take_headings(reader, error);
    bool ok = places != NULL;
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        uint64_t digest = 0;
        for (size_t i = 0; ok && i < reader->column_count; i++) {
            int flag = 0;
            if (!csv_flag(table_cell(reader, entry, table_label_column(reader, i)), &flag) || flag != 1)
                continue;
            digest = digest_bytes(digest, &i, sizeof i);
            ok = table_put_class(reader, entry, places[i], error);
        }
        ok = ok && (!several || table_note_label(reader, entry, digest, error));
    }
    free(places);
    return ok;
}
