// Labels that are written as the names or numbers of classes, one or several in a cell.
#include "base/log.h"
#include "data/sources/table_separators.h"
#include "formats/csv_value.h"

#include <stdio.h>

enum { MANY_ROWS = 20 };

static bool gather_cells(const TableReader *reader, Vocabulary *cells, Error *error) {
    for (size_t entry = 0; entry < reader->entry_count; entry++) {
        for (size_t i = 0; i < reader->column_count; i++) {
            const size_t column = table_label_column(reader, i);
            const char *const cell = table_cell(reader, entry, column);
            if (!*cell || has_word(cells, cell))
                continue;
            if (!table_check_cell(reader, entry, column, error))
                return false;
            if (!add_word(cells, cell, entry, column))
                return fail_memory(error);
        }
    }
    return true;
}

// A cell such as `0 1 0` or `0.2 0.7` is a row of values, and no list of classes.
static bool check_name(const TableReader *reader, Word cell, const char *name, size_t numerals[2], Error *error) {
    double number = 0;
    int64_t whole = 0;
    if (strlen(name) > MAX_NAME_BYTES)
        return fail_cell(reader, cell.entry, cell.column, error, "a name has over %d bytes; shorten it",
                         MAX_NAME_BYTES);
    if (reader->table->kind != LABELS_SEVERAL_CLASSES || !csv_number(name, '.', &number))
        return true;
    const bool repeats = (number == 0 || number == 1) && numerals[number == 1]++;
    return (!repeats && (reader->asked_kind || csv_whole_number(name, &whole))) ||
           fail_cell(reader, cell.entry, cell.column, error,
                     "seems to be a row of values, and not names of classes; give each value a column of its own");
}

static bool gather_names(const TableReader *reader, const Vocabulary *cells, Separator separator, Vocabulary *names,
                         Error *error) {
    Name name;
    for (size_t i = 0; i < cells->words.count; i++) {
        const Word cell = word_at(cells, i);
        size_t numerals[2] = {0}, count = 0;
        for (const char *at = word_text(cells, i); next_name(&at, separator, &name); count++) {
            if (!check_name(reader, cell, name.text, numerals, error))
                return false;
            if (!add_word(names, name.text, cell.entry, cell.column))
                return fail_memory(error);
        }
        if (count != 1 && reader->table->kind == LABELS_ONE_CLASS)
            return fail_cell(
                reader, cell.entry, cell.column, error,
                "is not one name, but the labels are to be one class an image; correct it, or `label_kind` "
                "or `label_separator` in [data]");
    }
    return names->words.count || reader->request.scheme->binds ||
           fail_input(error, "%s: has no labels under %s; fill them in", reader->path, reader->table->label_columns);
}

static bool check_spellings(const TableReader *reader, const Vocabulary *names, Error *error) {
    KeyTable firsts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < names->words.count; i++) {
        const char *const name = word_text(names, i);
        const size_t *const first = key_table_value(&firsts, table_name_key(name), &i, sizeof i);
        if (!first)
            ok = fail_memory(error);
        else if (*first != i && !(table_knows(reader, name) && table_knows(reader, word_text(names, *first))))
            ok = fail_cell(reader, word_at(names, i).entry, word_at(names, i).column, error,
                           "`%.100s` is spelt `%.100s` on line %u; spell them alike, or if they are two classes, list "
                           "all classes in a file for `classes` in [data]",
                           name, word_text(names, *first),
                           csv_span(&reader->csv, table_entry(reader, word_at(names, *first).entry).row).line);
    }
    key_table_free(&firsts);
    return ok;
}

static int compare_names(const void *a, const void *b, void *names) {
    const char *const one = word_text(names, *(const size_t *)a), *const other = word_text(names, *(const size_t *)b);
    return strcmp(one, other);
}

static int compare_numerals(const void *a, const void *b, void *names) {
    const double one = strtod(word_text(names, *(const size_t *)a), NULL);
    const double other = strtod(word_text(names, *(const size_t *)b), NULL);
    return one == other ? compare_names(a, b, names) : one < other ? -1 : 1;
}

// Names go in byte order, as class folders do, and numerals by value. The caller frees the label of each name, which is
// NULL on failure.
static int32_t *number_names(TableReader *reader, Vocabulary *names, Error *error) {
    const size_t count = names->words.count;
    size_t *const order = calloc(count + 1, sizeof *order);
    int32_t *const places = calloc(count + 1, sizeof *places), *labels = calloc(count + 1, sizeof *labels);
    Bytes text = {0};
    bool ok = order && places && labels, numerals = true;
    for (size_t i = 0; ok && i < count; i++) {
        order[i] = i;
        numerals = numerals && !word_text(names, i)[strspn(word_text(names, i), "-0123456789")];
    }
    if (ok)
        qsort_r(order, count, sizeof *order, numerals ? compare_numerals : compare_names, names);
    for (size_t i = 0; ok && i < count; i++)
        ok = bytes_append(&text, word_text(names, order[i]), strlen(word_text(names, order[i]))) &&
             bytes_append(&text, "\n", 1);
    ok = ok && bytes_append(&text, "", 1) ? table_take_names(reader, text.data, false, places, error)
                                          : fail_memory(error);
    for (size_t i = 0; ok && i < count; i++)
        labels[order[i]] = places[i];
    if (!ok) {
        free(labels);
        labels = NULL;
    }
    free(order);
    free(places);
    bytes_free(&text);
    return labels;
}

static bool put_names(TableReader *reader, Vocabulary *names, Separator separator, Error *error) {
    int32_t *const labels = number_names(reader, names, error);
    bool ok = labels != NULL;
    Name name;
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        for (size_t i = 0; ok && i < reader->column_count; i++) {
            const size_t column = table_label_column(reader, i);
            const char *at = table_cell(reader, entry, column);
            if (!*at && reader->table->kind == LABELS_ONE_CLASS)
                ok = fail_cell(reader, entry, column, error, "the label is missing; fill it in, or remove the row%s",
                               reader->asked_kind
                                   ? ""
                                   : ", or set `label_kind = several` in [data] if an image may have no class");
            while (ok && next_name(&at, separator, &name))
                ok = table_put_class(reader, entry, labels[key_table_find(&names->words, text_key(name.text))], error);
        }
    }
    free(labels);
    return ok;
}

// Captions, dates and times would make a class of each image.
static bool check_names_recur(const TableReader *reader, const Vocabulary *names, Error *error) {
    const size_t count = names->words.count, rows = reader->entry_count;
    return reader->asked_kind || reader->request.scheme->binds || reader->table->kind != LABELS_ONE_CLASS ||
           rows < MANY_ROWS || 2 * count <= rows ||
           fail_input(error,
                      "%s: %s holds %zu different texts in %zu rows, such as `%.100s`, which is unlike classes; name "
                      "the labels with `label_columns` in [data], or set `label_kind = class`",
                      reader->path, reader->table->label_columns, count, rows, word_text(names, 0));
}

bool table_read_names(TableReader *reader, Error *error) {
    Vocabulary cells = {0}, names = {0};
    Separator separator = {0};
    bool ok = gather_cells(reader, &cells, error) && choose_separator(reader, &cells, &separator, error);
    reader->table->kind = reader->asked_kind ? reader->asked_kind
                          : separator.kind   ? LABELS_SEVERAL_CLASSES
                                             : LABELS_ONE_CLASS;
    const bool guessed = separator.kind && !reader->request.keys->label_separator;
    ok = ok && gather_names(reader, &cells, separator, &names, error) && check_spellings(reader, &names, error) &&
         (!guessed || check_split(reader, &names, separator, error)) && check_names_recur(reader, &names, error) &&
         put_names(reader, &names, separator, error);
    vocabulary_free(&cells);
    vocabulary_free(&names);
    return ok;
}

// Numbers that mostly fill 0 to N are labels as a list's are. Others, such as 1001 and 2005, are the classes' names.
static bool are_names(const TableReader *reader, const Vocabulary *numerals) {
    const LabelScheme *const scheme = reader->request.scheme;
    bool known = false;
    long long least = 0, greatest = 0;
    for (size_t i = 0; i < numerals->words.count; i++) {
        const long long value = strtoll(word_text(numerals, i), NULL, 10);
        known |= table_knows(reader, word_text(numerals, i));
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    if (greatest > INT32_MAX || least < -1)
        return true;
    if (scheme->binds)
        return known;
    return greatest >= 2 * (long long)numerals->words.count || least < 0;
}

// The net's name for a cell if it has one, also where a spreadsheet has made 1 of 01. Otherwise the plain `numeral`.
static const char *spell_as_net(const TableReader *reader, const char *cell, const char *numeral) {
    const LabelScheme *const scheme = reader->request.scheme;
    if (table_knows(reader, cell))
        return cell;
    const bool by_name = scheme->binds && !reader->request.keys->classes;
    const int32_t label = by_name ? class_names_find(&scheme->names, numeral) : NO_CLASS;
    return label != NO_CLASS && class_name_value(scheme->names.names[label]) != NO_CLASS ? scheme->names.names[label]
                                                                                         : numeral;
}

static bool has_three_zeros(const char *cell) {
    const char *const mark = strpbrk(cell, ".,");
    return mark && strcmp(mark + 1, "000") == 0;
}

// 1,000 is 1 only if all cells have three decimals.
static bool check_thousands(const TableReader *reader, size_t column, Error *error) {
    const bool first = has_three_zeros(table_cell(reader, 0, column));
    for (size_t entry = 1; entry < reader->entry_count; entry++)
        if (has_three_zeros(table_cell(reader, entry, column)) != first)
            return fail_cell(reader, first ? 0 : entry, column, error,
                             "its mark may stand before the decimals or after the thousands; write the classes' "
                             "numbers without marks");
    return true;
}

bool table_read_class_numbers(TableReader *reader, Error *error) {
    const size_t column = table_label_column(reader, 0);
    reader->table->kind = LABELS_ONE_CLASS;
    Vocabulary numerals = {0};
    size_t *const words = calloc(reader->entry_count, sizeof *words);
    bool ok = words || fail_memory(error);
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        int64_t value = 0;
        char numeral[24];
        ok = csv_whole_number(table_cell(reader, entry, column), &value) ||
             (table_check_cell(reader, entry, column, error) &&
              fail_cell(reader, entry, column, error, "is no whole number, as the others are; correct it"));
        snprintf(numeral, sizeof numeral, "%lld", (long long)value);
        const char *const name = spell_as_net(reader, table_cell(reader, entry, column), numeral);
        const bool ignored = value == -1 && reader->request.scheme->ignores_minus_one;
        ok = ok && (ignored || add_word(&numerals, name, entry, column) || fail_memory(error));
        words[entry] = key_table_find(&numerals.words, text_key(name));
    }
    ok = ok && check_thousands(reader, column, error);
    const bool named = ok && are_names(reader, &numerals);
    if (named && !reader->request.scheme->binds && has_word(&numerals, "-1") && has_word(&numerals, "0"))
        log_warning("%s: -1 is a class like the others; if it means \"not known\", set `ignore_label = -1` in the loss",
                    reader->path);
    int32_t *const labels = named ? number_names(reader, &numerals, error) : NULL;
    ok = ok && (!named || labels);
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++) {
        const size_t word = words[entry];
        const int32_t label = word == KEY_ABSENT ? -1
                              : named            ? labels[word]
                                                 : (int32_t)strtol(word_text(&numerals, word), NULL, 10);
        ok = table_put_class(reader, entry, label, error);
    }
    free(labels);
    free(words);
    vocabulary_free(&numerals);
    return ok;
}
