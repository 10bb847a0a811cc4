// Of what kind the labels in the chosen columns are. What could be read in two ways is refused.
#include "data/sources/table_profile.h"
#include "formats/csv_value.h"

enum { MANY_VALUES = 20, IMAGES_OF_A_CLASS = 4 };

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

// What a column of whole numbers is, or LABELS_UNNAMED if that is in doubt. Classes recur, and mostly fill 0 to N.
static LabelKind judge_whole_numbers(const TableReader *reader, Sense sense, Profile profile, size_t distinct) {
    const LabelScheme *const scheme = reader->request.scheme;
    const bool odd_minus = profile.least == -1 && profile.has_zero && !scheme->ignores_minus_one; // "not known"?
    const bool dense = profile.least >= -1 && profile.least <= 1 && profile.greatest < 2 * (int64_t)distinct;
    const bool recur = IMAGES_OF_A_CLASS * distinct <= reader->entry_count, few = distinct <= MANY_VALUES;
    if (sense == SAYS_QUANTITY)
        return LABELS_NUMBERS;
    if (reader->request.keys->classes || (sense == SAYS_CLASS && (dense || recur) && !odd_minus))
        return LABELS_ONE_CLASS;
    if (scheme->loss_kind || odd_minus)
        return scheme->loss_kind;
    if (profile.flags == profile.filled || (sense == SAYS_LABEL && dense && (few || recur)) ||
        (sense == SAYS_TARGET && dense && few && recur))
        return LABELS_ONE_CLASS;
    const bool seldom_recur = distinct >= FEW_VALUES && 2 * distinct > reader->entry_count;
    const bool is_quantity = profile.least < -1 || seldom_recur || (sense == SAYS_VALUE && !few);
    const bool may_be_classes = sense == SAYS_LABEL || sense == SAYS_CLASS || (sense == SAYS_TARGET && dense);
    return is_quantity && !may_be_classes ? LABELS_NUMBERS : LABELS_UNNAMED;
}

static bool read_whole_numbers(TableReader *reader, size_t column, Profile profile, size_t distinct, Error *error) {
    for (size_t entry = 0; entry < reader->entry_count; entry++)
        if (!table_check_cell(reader, entry, column, error))
            return false;
    const LabelKind kind = judge_whole_numbers(reader, heading_sense(reader, column), profile, distinct);
    if (kind)
        return (kind == LABELS_NUMBERS ? table_read_numbers : table_read_class_numbers)(reader, error);
    return fail_input(error,
                      "%s: `%s` holds %zu different whole numbers from %lld to %lld, which may be classes or "
                      "quantities; set `label_kind` in [data] to `class` or `numbers`%s",
                      reader->path, table_heading(reader, column).text, distinct, (long long)profile.least,
                      (long long)profile.greatest,
                      profile.least == -1 ? ", or remove the rows with -1 if it means \"not known\"" : "");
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

// Whether `1,4` may be the classes 1 and 4, or a point. Only a semicolon or a tab between the cells speaks for a
// decimal comma, and not under a heading of labels or beside many cells like `3`.
static bool may_list_classes(const TableReader *reader, Sense sense, Profile profile) {
    return !reader->request.keys->decimal_mark && !profile.has_padding &&
           (reader->csv.delimiter == ',' || sense == SAYS_TARGET || sense == SAYS_LABEL || sense == SAYS_CLASS ||
            (sense != SAYS_VALUE && 4 * profile.marked_lists <= 3 * profile.filled));
}

// Names such as `1c`, or the characters 0 to 9 and A to F. A few words among numbers are more likely slips.
static bool are_names_with_digits(const TableReader *reader, Sense sense, Profile profile, size_t distinct) {
    const LabelKind loss_kind = reader->request.scheme->loss_kind;
    return (loss_kind ? loss_kind == LABELS_ONE_CLASS : sense == SAYS_LABEL || sense == SAYS_CLASS) &&
           profile.wholes == profile.numbers && 10 * (profile.filled - profile.numbers) >= profile.filled &&
           IMAGES_OF_A_CLASS * distinct <= profile.filled && (!profile.with_unit || distinct <= MANY_VALUES);
}

static bool guess_one_column(TableReader *reader, size_t column, Profile profile, Error *error) {
    const Sense sense = heading_sense(reader, column);
    const bool lists = profile.digit_lists == profile.filled && profile.marked_lists && sense != SAYS_QUANTITY;
    size_t distinct = 0;
    if (!count_distinct(reader, column, &distinct, error))
        return false;
    if (lists && (profile.filled - profile.numbers) * 20 >= profile.filled)
        return table_read_names(reader, error);
    if (lists && profile.wholes < profile.filled && may_list_classes(reader, sense, profile))
        return fail_cell(reader, find_entry(reader, column, has_mark), column, error,
                         "may be one number or several classes; set `label_kind` in [data] to `numbers` or `several`, "
                         "or if it is two numbers, give each a column");
    if (profile.filled && profile.wholes == profile.filled)
        return read_whole_numbers(reader, column, profile, distinct, error);
    if (!is_numeric(profile) || are_names_with_digits(reader, sense, profile, distinct))
        return table_read_names(reader, error);
    if (profile.numbers < profile.filled)
        return fail_cell(reader, find_entry(reader, column, is_no_number), column, error,
                         "is no plain number, though the column seems to hold numbers; " PLAIN_NUMBERS
                         ", or set `label_kind = class` in [data] if these are names");
    if (sense != SAYS_CLASS || reader->request.scheme->loss_kind == LABELS_NUMBERS)
        return table_read_numbers(reader, error);
    if (reader->request.scheme->loss_kind)
        return table_read_names(reader, error);
    return fail_input(error,
                      "%s: `%s` holds numbers with decimals, which may be the codes of classes or quantities; set "
                      "`label_kind` in [data] to `class` or `numbers`",
                      reader->path, table_heading(reader, column).text);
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

bool table_read_columns(TableReader *reader, Error *error) {
    if (reader->asked_kind == LABELS_NUMBERS)
        return table_read_numbers(reader, error);
    return (reader->column_count == 1 ? read_one_column : read_several_columns)(reader, error);
}
