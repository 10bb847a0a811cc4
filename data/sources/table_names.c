// Labels that are written as the names or numbers of classes, one or several in a cell.
#include "data/sources/table_reader.h"
#include "formats/csv_value.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

enum { MAX_NAME_BYTES = 1024, MANY_ROWS = 20 };
enum { UNSPLIT = '\0', BRACKETS = '[' }; // as separators. The latter is a list as Python prints it

static const struct {
    char mark;
    const char *word; // as a value of `label_separator`
} separators[] = {{UNSPLIT, "none"}, {BRACKETS, "brackets"}, {';', "semicolon"}, {'|', "bar"}, {'\n', "line"},
                  {',', "comma"},    {' ', "space"},         {'/', "/"},         {'+', "+"},   {'&', "&"}};

// A text, and where it was first met.
typedef struct {
    size_t start, entry, column;
} Word;

// Distinct texts in the order of their coming. Zeroed, there are none.
typedef struct {
    KeyTable words; // from a digest to its Word
    Bytes text;
} Vocabulary;

typedef struct {
    char text[MAX_NAME_BYTES + 4];
} Name;

static uint64_t text_key(const char *text) {
    return digest_bytes(0, text, strlen(text));
}

static Word word_at(const Vocabulary *vocabulary, size_t index) {
    return ((const Word *)vocabulary->words.values.data)[index];
}

static const char *word_text(const Vocabulary *vocabulary, size_t index) {
    return (const char *)vocabulary->text.data + word_at(vocabulary, index).start;
}

static bool has_word(const Vocabulary *vocabulary, const char *text) {
    return key_table_find(&vocabulary->words, text_key(text)) != KEY_ABSENT;
}

// False if memory ran out.
static bool add_word(Vocabulary *vocabulary, const char *text, size_t entry, size_t column) {
    const size_t count = vocabulary->words.count;
    const Word word = {vocabulary->text.size, entry, column};
    return key_table_value(&vocabulary->words, text_key(text), &word, sizeof word) &&
           (vocabulary->words.count == count || bytes_append(&vocabulary->text, text, strlen(text) + 1));
}

static void vocabulary_free(Vocabulary *vocabulary) {
    key_table_free(&vocabulary->words);
    bytes_free(&vocabulary->text);
}

// The length of the list's next item, to whose start *at is moved. `skip` is the closing quote's.
static size_t find_item(const char **at, size_t *skip) {
    *at += strspn(*at, "[], \n");
    *skip = 0;
    if (**at != '\'' && **at != '"')
        return strcspn(*at, isdigit((unsigned char)**at) ? ",] \n" : ",]");
    const char quote = *(*at)++;
    const char *const end = strchrnul(*at, quote);
    *skip = *end != '\0';
    return (size_t)(end - *at);
}

// Takes the next name off a cell. False at its end. A whole number is spelt plainly if it was a float, as 3.0.
static bool next_name(const char **at, char separator, Name *name) {
    while (**at) {
        size_t length = 0, skip = 0;
        if (separator == BRACKETS)
            length = find_item(at, &skip);
        else if (separator == ' ')
            while ((*at)[length] && !(skip = csv_space_length(*at + length)))
                length++;
        else
            skip = (*at)[length = (size_t)(strchrnul(*at, separator) - *at)] != '\0';
        csv_squeeze(*at, length, name->text, sizeof name->text);
        *at += length + skip;
        const size_t digits = strspn(name->text, "0123456789");
        if (separator != UNSPLIT && digits && strcmp(name->text + digits, ".0") == 0)
            name->text[digits] = '\0';
        if (*name->text)
            return true;
    }
    return false;
}

// What splitting the distinct cells at one mark would give.
typedef struct {
    size_t split, example;                 // cells that have several names, and one of them
    size_t of_whole_cells;                 // of those, the ones whose every name is also a cell on its own
    size_t with_whole_cell, with_own_name; // those with one such name, and those with a name that no other cell has
    size_t names;
    bool varies;    // not all cells have as many names
    bool has_words; // not all names are whole numbers
} Evidence;

static bool weigh_separator(const Vocabulary *cells, char separator, Evidence *evidence) {
    KeyTable counts = {0};
    Name name;
    bool ok = true;
    for (size_t i = 0; ok && i < cells->words.count; i++) {
        for (const char *at = word_text(cells, i); ok && next_name(&at, separator, &name);) {
            size_t *const count = key_table_value(&counts, text_key(name.text), &(size_t){0}, sizeof *count);
            if ((ok = count != NULL))
                ++*count;
        }
    }
    *evidence = (Evidence){.names = counts.count};
    for (size_t i = 0, last = 0; ok && i < cells->words.count; i++) {
        size_t names = 0, whole = 0, own = 0;
        for (const char *at = word_text(cells, i); next_name(&at, separator, &name); names++) {
            evidence->has_words |= name.text[strspn(name.text, "0123456789")] != '\0';
            whole += has_word(cells, name.text);
            own += ((const size_t *)counts.values.data)[key_table_find(&counts, text_key(name.text))] == 1;
        }
        evidence->varies |= i && names != last;
        last = names;
        if (names < 2)
            continue;
        evidence->example = !evidence->split++ || (whole == names && !evidence->of_whole_cells) ? i : evidence->example;
        evidence->of_whole_cells += whole == names;
        evidence->with_whole_cell += whole > 0;
        evidence->with_own_name += own > 0;
    }
    key_table_free(&counts);
    return ok;
}

typedef enum { MEANS_NOTHING, MAY_SEPARATE, SEPARATES } Verdict;

// Several names show in that they also occur alone, or in more combinations than there are names. One name with spaces
// has a word of its own, and no word that is a class.
static Verdict judge_separator(char separator, Evidence evidence, size_t cells) {
    if (!evidence.split)
        return MEANS_NOTHING;
    if (strchr("/+&", separator))
        return evidence.of_whole_cells ? MAY_SEPARATE : MEANS_NOTHING;
    if (!evidence.has_words || evidence.of_whole_cells == evidence.split || (cells > evidence.names && evidence.varies))
        return SEPARATES;
    if (separator == ' ' || separator == '\n')
        return evidence.with_own_name == evidence.split && !evidence.with_whole_cell ? MEANS_NOTHING : MAY_SEPARATE;
    return separator != ',' || evidence.of_whole_cells || cells > evidence.names ? SEPARATES : MAY_SEPARATE;
}

static bool fail_separator(const TableReader *reader, Word cell, const char *word, Error *error) {
    return fail_cell(reader, cell.entry, cell.column, error,
                     "may be one name or several; set `label_separator` in [data] to `none` or `%s`", word);
}

static bool knows_all(const TableReader *reader, const Vocabulary *cells, char separator) {
    Name name;
    for (size_t i = 0; i < cells->words.count; i++)
        for (const char *at = word_text(cells, i); next_name(&at, separator, &name);)
            if (!table_knows(reader, name.text))
                return false;
    return true;
}

static bool are_lists(const Vocabulary *cells) {
    for (size_t i = 0; i < cells->words.count; i++) {
        const char *const cell = word_text(cells, i);
        if (cell[0] != '[' || cell[strlen(cell) - 1] != ']')
            return false;
    }
    return cells->words.count > 0;
}

static bool parse_separator(const char *value, char *separator, Error *error) {
    *separator = value[0];
    for (size_t i = 0; i < LENGTH(separators); i++) {
        if (strcasecmp(value, separators[i].word) == 0) {
            *separator = separators[i].mark;
            return true;
        }
    }
    return strlen(value) == 1 ||
           fail_input(error,
                      "`label_separator` is `%.100s`; give one character, or one of none, space, comma, "
                      "semicolon, bar, line and brackets",
                      value);
}

static bool choose_separator(const TableReader *reader, const Vocabulary *cells, char *separator, Error *error) {
    const char *const asked = reader->request.keys->label_separator;
    *separator = UNSPLIT;
    if (asked || reader->asked_kind == LABELS_ONE_CLASS)
        return !asked || parse_separator(asked, separator, error);
    for (size_t i = 0; i < LENGTH(separators); i++)
        if (knows_all(reader, cells, *separator = separators[i].mark))
            return true;
    *separator = BRACKETS;
    if (are_lists(cells))
        return true;
    // Several classes were asked for, and neither more columns nor more rows give them.
    const bool needs_one =
        reader->asked_kind && reader->column_count == 1 && reader->entry_count == reader->table->images.count;
    for (size_t i = 2; i < LENGTH(separators); i++) {
        Evidence evidence;
        if (!weigh_separator(cells, *separator = separators[i].mark, &evidence))
            return fail_memory(error);
        Verdict verdict = judge_separator(*separator, evidence, cells->words.count);
        if (verdict == MEANS_NOTHING && evidence.split && needs_one && isspace(*separator))
            verdict = MAY_SEPARATE;
        if (verdict != MEANS_NOTHING)
            return verdict == SEPARATES ||
                   fail_separator(reader, word_at(cells, evidence.example), separators[i].word, error);
    }
    *separator = UNSPLIT;
    return true;
}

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

static bool gather_names(const TableReader *reader, const Vocabulary *cells, char separator, Vocabulary *names,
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

// Once the cells are split, no name may still be a list of others.
static bool check_one_separator(const TableReader *reader, const Vocabulary *names, Error *error) {
    for (const char *mark = ";|,"; *mark; mark++) {
        Evidence evidence;
        if (!weigh_separator(names, *mark, &evidence))
            return fail_memory(error);
        const Word name = evidence.split ? word_at(names, evidence.example) : (Word){0};
        if (evidence.with_whole_cell && !table_knows(reader, word_text(names, evidence.example)))
            return fail_cell(reader, name.entry, name.column, error,
                             "parts its names by `%c`, unlike other cells; use one mark throughout, or set "
                             "`label_separator` in [data]",
                             *mark);
    }
    return true;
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

static bool put_names(TableReader *reader, Vocabulary *names, char separator, Error *error) {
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
    char separator = UNSPLIT;
    bool ok = gather_cells(reader, &cells, error) && choose_separator(reader, &cells, &separator, error);
    reader->table->kind = reader->asked_kind ? reader->asked_kind
                          : separator        ? LABELS_SEVERAL_CLASSES
                                             : LABELS_ONE_CLASS;
    const bool guessed = separator && !reader->request.keys->label_separator;
    ok = ok && gather_names(reader, &cells, separator, &names, error) && check_spellings(reader, &names, error) &&
         (!guessed || check_one_separator(reader, &names, error)) && check_names_recur(reader, &names, error) &&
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
    return greatest >= 2 * (long long)numerals->words.count || (least < 0 && !has_word(numerals, "0"));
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
        ok = ok && (add_word(&numerals, numeral, entry, column) || fail_memory(error));
        words[entry] = key_table_find(&numerals.words, text_key(numeral));
    }
    const bool named = ok && are_names(reader, &numerals);
    int32_t *const labels = named ? number_names(reader, &numerals, error) : NULL;
    ok = ok && (!named || labels);
    for (size_t entry = 0; ok && entry < reader->entry_count; entry++)
        ok = table_put_class(
            reader, entry, named ? labels[words[entry]] : (int32_t)strtol(word_text(&numerals, words[entry]), NULL, 10),
            error);
    free(labels);
    free(words);
    vocabulary_free(&numerals);
    return ok;
}
