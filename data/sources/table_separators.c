#include "data/sources/table_separators.h"

#include <ctype.h>
#include <strings.h>

// In the order in which they are tried.
static const Separator separators[] = {
    {MARK_NONE, "", "none"},    {MARK_BRACKETS, "", "brackets"},  {MARK_SURE, ";", "semicolon"},
    {MARK_SURE, "|", "bar"},    {MARK_SURE, "\uff1b", "\uff1b"},  {MARK_SPACE, "\n", "line"},
    {MARK_COMMA, ",", "comma"}, {MARK_COMMA, "\uff0c", "\uff0c"}, {MARK_COMMA, "\u3001", "\u3001"},
    {MARK_JOINS, "/", "/"},     {MARK_JOINS, "+", "+"},           {MARK_JOINS, "&", "&"},
    {MARK_JOINS, ":", ":"},     {MARK_JOINS, " - ", "dash"},      {MARK_JOINS, " and ", "and"},
    {MARK_SPACE, " ", "space"}};

// The length of the list's next item, to whose start *at is moved. `skip` is the closing quote's or bracket's.
static size_t find_item(const char **at, size_t *skip) {
    *at += strspn(*at, "[](){}, \n");
    if (strncmp(*at, "np.", 3) == 0 && (*at)[strcspn(*at, "(,")] == '(') // as in np.str_('cat')
        *at = strchr(*at, '(') + 1;
    if (**at == '\'' || **at == '"') {
        const char quote = *(*at)++;
        const char *const end = strchrnul(*at, quote);
        *skip = *end != '\0';
        return (size_t)(end - *at);
    }
    const size_t length = strcspn(*at, isdigit((unsigned char)**at) ? ",])} \n" : ",]");
    *skip = length && !(*at)[length] && strchr(")}", (*at)[length - 1]);
    return length - *skip;
}

static bool is_space(Separator separator) {
    return strcmp(separator.mark, " ") == 0;
}

bool next_name(const char **at, Separator separator, Name *name) {
    while (**at) {
        size_t length = 0, skip = 0;
        if (separator.kind == MARK_BRACKETS) {
            length = find_item(at, &skip);
        } else if (is_space(separator)) {
            while ((*at)[length] && !(skip = csv_space_length(*at + length)))
                length++;
        } else {
            const char *const mark = separator.kind ? strstr(*at, separator.mark) : NULL;
            length = mark ? (size_t)(mark - *at) : strlen(*at);
            skip = mark ? strlen(separator.mark) : 0;
        }
        csv_squeeze(*at, length, name->text, sizeof name->text);
        *at += length + skip;
        const size_t digits = strspn(name->text, "0123456789");
        if (separator.kind && digits && strcmp(name->text + digits, ".0") == 0)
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
    size_t names, lone_names;              // the latter are also cells on their own
    size_t fewest, most;                   // names in a cell
    bool extends;                          // a cell is another with one more name
    bool wanders;                          // a name starts one cell of several names and ends another
    bool has_twins;                        // two names are in several cells, and always together
    bool negates;                          // a name is a word such as `no`, which needs another
    bool has_words;                        // not all names are whole numbers
} Evidence;

// Of a name.
typedef struct {
    size_t count;
    uint64_t cells; // the sum of their keys
    bool alone, starts, ends;
} Use;

// Fills `uses`, and `sums` with the sum of the names' keys for each cell. False if memory ran out.
static bool count_uses(const Vocabulary *cells, Separator separator, KeyTable *uses, KeyTable *sums) {
    Name name;
    for (size_t i = 0; i < cells->words.count; i++) {
        const uint64_t cell = text_key(word_text(cells, i));
        uint64_t sum = 0;
        size_t count = 0;
        for (const char *at = word_text(cells, i); next_name(&at, separator, &name); count++) {
            Use *const use = key_table_value(uses, text_key(name.text), &(Use){0}, sizeof *use);
            if (!use)
                return false;
            use->count++;
            use->cells += cell;
            use->alone |= !count && !*at;
            use->starts |= !count && *at;
            use->ends |= count && !*at;
            sum += text_key(name.text);
        }
        if (key_table_add(sums, sum) == KEY_ABSENT)
            return false;
    }
    return true;
}

static bool is_negation(const char *name) {
    static const char *const words[] = {"no", "not", "non", "without", "kein", "keine", "nicht", "ohne", "sans"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(name, words[i]) == 0)
            return true;
    return false;
}

static void weigh_cell(const Vocabulary *cells, size_t index, Separator separator, const KeyTable *uses,
                       const KeyTable *sums, Evidence *evidence) {
    size_t names = 0, whole = 0, own = 0;
    uint64_t sum = 0;
    Name name;
    for (const char *at = word_text(cells, index); next_name(&at, separator, &name); names++) {
        const Use use = ((const Use *)uses->values.data)[key_table_find(uses, text_key(name.text))];
        evidence->has_words |= name.text[strspn(name.text, "-0123456789")] != '\0';
        evidence->negates |= *at && is_negation(name.text);
        whole += use.alone;
        own += use.count == 1;
        sum += text_key(name.text);
    }
    evidence->fewest = min_size(evidence->fewest, names);
    evidence->most = max_size(evidence->most, names);
    if (names < 2)
        return;
    for (const char *at = word_text(cells, index); next_name(&at, separator, &name);)
        evidence->extends |= key_table_find(sums, sum - text_key(name.text)) != KEY_ABSENT;
    if (!evidence->split++ || (whole == names && !evidence->of_whole_cells))
        evidence->example = index;
    evidence->of_whole_cells += whole == names;
    evidence->with_whole_cell += whole > 0;
    evidence->with_own_name += own > 0;
}

static bool weigh_separator(const Vocabulary *cells, Separator separator, Evidence *evidence) {
    KeyTable uses = {0}, sums = {0}, companies = {0};
    bool ok = count_uses(cells, separator, &uses, &sums);
    *evidence = (Evidence){.names = uses.count, .fewest = SIZE_MAX};
    for (size_t i = 0; ok && i < uses.count; i++) {
        const Use use = ((const Use *)uses.values.data)[i];
        evidence->lone_names += use.alone;
        evidence->wanders |= use.starts && use.ends;
        evidence->has_twins |= use.count > 1 && key_table_find(&companies, use.cells) != KEY_ABSENT;
        ok = key_table_add(&companies, use.cells) != KEY_ABSENT;
    }
    for (size_t i = 0; ok && i < cells->words.count; i++)
        weigh_cell(cells, i, separator, &uses, &sums, evidence);
    key_table_free(&uses);
    key_table_free(&sums);
    key_table_free(&companies);
    return ok;
}

typedef enum { MEANS_NOTHING, MAY_SEPARATE, SEPARATES } Verdict;

// Several names show in that they all occur alone too. Or they come in more combinations than there are names, and half
// of them occur alone or the heading is plural. The words of one name keep their places, or are that name's own.
static Verdict judge_separator(Separator separator, Evidence evidence, size_t cells, bool plural) {
    if (!evidence.split)
        return MEANS_NOTHING;
    const bool all_alone = evidence.of_whole_cells == evidence.split;
    const bool combine =
        cells > evidence.names && evidence.extends && (plural || 2 * evidence.lone_names >= evidence.names);
    if (separator.kind == MARK_JOINS)
        return plural && all_alone ? SEPARATES : evidence.of_whole_cells || combine ? MAY_SEPARATE : MEANS_NOTHING;
    const bool has_phrases = is_space(separator) && (evidence.has_twins || evidence.negates);
    if (is_space(separator) && all_alone && evidence.has_words && !plural && evidence.split == 1 && evidence.names > 2)
        return MAY_SEPARATE; // as `orange juice` among other food
    if (separator.kind == MARK_SURE || !evidence.has_words || all_alone || (combine && !has_phrases))
        return SEPARATES;
    if (separator.kind == MARK_COMMA)
        return evidence.of_whole_cells || (plural && evidence.extends) ? SEPARATES : MAY_SEPARATE;
    if (evidence.of_whole_cells || combine)
        return MAY_SEPARATE;
    const bool keep_places = !plural && !evidence.extends && !evidence.wanders;
    const bool are_own = evidence.with_own_name == evidence.split;
    return evidence.negates || (!evidence.with_whole_cell && (keep_places || are_own)) ? MEANS_NOTHING : MAY_SEPARATE;
}

static bool fail_separator(const TableReader *reader, Word cell, const char *word, Error *error) {
    return fail_cell(reader, cell.entry, cell.column, error,
                     "may be one name or several; set `label_separator` in [data] to `none` or `%s`", word);
}

static bool knows_all(const TableReader *reader, const Vocabulary *cells, Separator separator) {
    Name name;
    for (size_t i = 0; i < cells->words.count; i++)
        for (const char *at = word_text(cells, i); next_name(&at, separator, &name);)
            if (!table_knows(reader, name.text))
                return false;
    return true;
}

// Names such as `(a)` and `(b)` are no tuples.
static bool are_lists(const Vocabulary *cells) {
    bool shown = false;
    for (size_t i = 0; i < cells->words.count; i++) {
        const char *const cell = word_text(cells, i), last = cell[strlen(cell) - 1];
        if (!(*cell == '[' && last == ']') && !(*cell == '(' && last == ')') && !(*cell == '{' && last == '}'))
            return false;
        shown |= *cell == '[' || strchr(cell, ',');
    }
    return shown;
}

static bool parse_separator(const char *value, Separator *separator, Error *error) {
    for (size_t i = 0; i < LENGTH(separators); i++) {
        *separator = separators[i];
        if (strcasecmp(value, separator->word) == 0)
            return true;
    }
    *separator = (Separator){MARK_SURE, value, value};
    size_t characters = 0;
    for (const char *at = value; *at; at++)
        characters += (*at & 0xc0) != 0x80;
    return characters == 1 || fail_input(error,
                                         "`label_separator` is `%.100s`; give one character, or one of none, space, "
                                         "comma, semicolon, bar, dash, and, line and brackets",
                                         value);
}

// Whole numbers are as likely coordinates as classes if each cell has as many, or if none has just one.
static bool check_not_coordinates(const TableReader *reader, const Vocabulary *cells, Evidence evidence, bool plural,
                                  Error *error) {
    const Word cell = word_at(cells, evidence.example);
    return reader->asked_kind || evidence.has_words || evidence.fewest < 2 ||
           (plural && evidence.fewest < evidence.most) ||
           fail_cell(reader, cell.entry, cell.column, error,
                     "may be a row of values or several classes; give each value a column of its own, or set "
                     "`label_kind = several` in [data]");
}

bool choose_separator(const TableReader *reader, const Vocabulary *cells, Separator *separator, Error *error) {
    const char *const asked = reader->request.keys->label_separator;
    *separator = separators[0];
    if (asked || reader->asked_kind == LABELS_ONE_CLASS)
        return !asked || parse_separator(asked, separator, error);
    for (size_t i = 0; i < LENGTH(separators); i++)
        if (knows_all(reader, cells, *separator = separators[i]))
            return true;
    const bool plural = reader->asked_kind || table_is_plural(reader, table_label_column(reader, 0));
    const bool wants_one = !reader->asked_kind && reader->request.scheme->loss_kind == LABELS_ONE_CLASS;
    // Several classes were asked for, and neither more columns nor more rows give them.
    const bool needs_one =
        reader->asked_kind && reader->column_count == 1 && reader->entry_count == reader->table->images.count;
    for (size_t i = are_lists(cells) ? 1 : 2; i < LENGTH(separators); i++) {
        Evidence evidence;
        if (!weigh_separator(cells, *separator = separators[i], &evidence))
            return fail_memory(error);
        Verdict verdict = i == 1 ? SEPARATES : judge_separator(*separator, evidence, cells->words.count, plural);
        if (verdict == MEANS_NOTHING && evidence.split && needs_one && separator->kind == MARK_SPACE)
            verdict = MAY_SEPARATE;
        if (verdict == SEPARATES)
            return check_not_coordinates(reader, cells, evidence, plural, error);
        if (verdict == MAY_SEPARATE && wants_one)
            break;
        if (verdict == MAY_SEPARATE)
            return fail_separator(reader, word_at(cells, evidence.example), separator->word, error);
    }
    *separator = separators[0];
    return true;
}

// Whether a name has no letter or digit, or half a pair of brackets or quotes.
static bool is_fragment(const char *name) {
    int depth = 0;
    bool has_letter = false;
    for (const char *at = name; *at; at++) {
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        has_letter |= isalnum((unsigned char)*at) || (*at & 0x80);
    }
    const char last = name[strlen(name) - 1];
    return depth || !has_letter || ((strchr("'\"", *name) || strchr("'\"", last)) && *name != last);
}

bool check_split(const TableReader *reader, const Vocabulary *names, Separator separator, Error *error) {
    for (size_t i = 0; i < names->words.count; i++)
        if (is_fragment(word_text(names, i)) && !table_knows(reader, word_text(names, i)))
            return fail_cell(reader, word_at(names, i).entry, word_at(names, i).column, error,
                             "would give a class `%.100s`; correct it, or set `label_separator` in [data], to `%s` if "
                             "that is meant",
                             word_text(names, i), separator.word);
    for (const Separator *other = separators; other < separators + LENGTH(separators); other++) {
        Evidence evidence = {0};
        if (other->kind > MARK_BRACKETS && other->kind < MARK_SPACE && !weigh_separator(names, *other, &evidence))
            return fail_memory(error);
        const bool parts = other->kind == MARK_JOINS ? evidence.of_whole_cells : evidence.with_whole_cell;
        const Word name = parts ? word_at(names, evidence.example) : (Word){0};
        if (parts && !table_knows(reader, word_text(names, evidence.example)))
            return fail_cell(reader, name.entry, name.column, error,
                             "parts its names by `%s`, unlike other cells; use one mark throughout, or set "
                             "`label_separator` in [data]",
                             other->mark);
    }
    return true;
}
