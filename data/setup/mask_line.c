#include "data/setup/mask_line.h"

#include <strings.h>

#define SEPARATORS " \t,;:=()[]\"'|"

enum { MAX_WORDS = 64, MAX_NUMBER_DIGITS = 8, HEX_DIGITS = 6 };

static size_t split_words(const char *text, Span words[MAX_WORDS]) {
    size_t count = 0;
    while (count < MAX_WORDS && *(text += strspn(text, SEPARATORS))) {
        words[count] = (Span){text, strcspn(text, SEPARATORS)};
        text += words[count++].length;
    }
    return count;
}

static bool span_is(Span span, const char *text) {
    return span.length == strlen(text) && strncasecmp(span.start, text, span.length) == 0;
}

static bool parse_number(Span word, MaskValue *value) {
    const size_t sign = *word.start == '-', digits = strspn(word.start + sign, "0123456789");
    const size_t point = strncmp(word.start + sign + digits, ".0", 2) == 0 ? 2 : 0;
    if (!digits || digits > MAX_NUMBER_DIGITS || sign + digits + point != word.length)
        return false;
    *value = (MaskValue)strtol(word.start, NULL, 10);
    return true;
}

static bool parse_hex(Span word, MaskValue *value) {
    if (word.length != 1 + HEX_DIGITS || *word.start != '#' ||
        strspn(word.start + 1, "0123456789abcdefABCDEF") != HEX_DIGITS)
        return false;
    const unsigned long colour = strtoul(word.start + 1, NULL, 16);
    *value = mask_colour((uint8_t)(colour >> 16), (uint8_t)(colour >> 8), (uint8_t)colour);
    return true;
}

static bool parse_triple(const Span *words, MaskValue *value) {
    MaskValue parts[3];
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (!parse_number(words[i], &parts[i]) || parts[i] < 0 || parts[i] > UINT8_MAX)
            return false;
    *value = mask_colour((uint8_t)parts[0], (uint8_t)parts[1], (uint8_t)parts[2]);
    return true;
}

typedef enum { FORM_TRIPLE, FORM_HEX, FORM_NUMBER, FORM_COUNT } Form;

static bool parse_value(Form form, const Span *words, MaskValue *value) {
    if (form != FORM_NUMBER)
        return form == FORM_TRIPLE ? parse_triple(words, value) : parse_hex(*words, value);
    *value = ANY_OTHER_VALUE;
    return span_is(*words, "*") || parse_number(*words, value);
}

static Span join(const Span *words, size_t count) {
    return (Span){words->start, (size_t)(words[count - 1].start - words->start) + words[count - 1].length};
}

// The value stands at the line's end or else at its start, and the rest is the name. Alone, it is its own name.
static MaskLine parse_words(const char *text) {
    Span words[MAX_WORDS];
    const size_t count = split_words(text, words);
    for (Form form = FORM_TRIPLE; form < FORM_COUNT; form++) {
        const size_t used = form == FORM_TRIPLE ? 3 : 1;
        for (size_t at_start = 0; used <= count && at_start < 2; at_start++) {
            MaskValue value = 0;
            if (parse_value(form, at_start ? words : words + count - used, &value))
                return (MaskLine){used == count ? join(words, count)
                                                : join(at_start ? words + used : words, count - used),
                                  true, form != FORM_NUMBER, .value = value};
        }
    }
    return (MaskLine){.name = {text, strlen(text)}};
}

// Without their outer spaces and quotes.
static size_t split_cells(const char *text, char delimiter, Span cells[MAX_WORDS]) {
    size_t count = 0;
    for (bool more = true; more && count < MAX_WORDS; more = *text++ != '\0') {
        text += strspn(text, " ");
        const char *const quote = *text == '"' ? strchr(++text, '"') : NULL;
        const char *const end = strchrnul(quote ? quote : text, delimiter);
        Span cell = {text, (size_t)((quote ? quote : end) - text)};
        while (cell.length && cell.start[cell.length - 1] == ' ')
            cell.length--;
        cells[count++] = cell;
        text = end;
    }
    return count;
}

// The place of the cell that has the earliest of the headings, which end with NULL; or `count`.
static size_t find_heading(const Span *cells, size_t count, const char *const *headings) {
    for (; *headings; headings++)
        for (size_t i = 0; i < count; i++)
            if (span_is(cells[i], *headings))
                return i;
    return count;
}

static bool take_headings(MaskLines *lines, const char *text) {
    static const char *const names[] = {"name", "class_name", "class_names", "class", "label", "category", NULL};
    static const char *const colours[][3] = {{"r", "red"}, {"g", "green"}, {"b", "blue"}};
    static const char *const others[] = {"r",     "red", "rgb",   "color", "colour", "hex",
                                         "value", "id",  "index", "name",  NULL};
    Span cells[MAX_WORDS];
    const char delimiter = text[strcspn(text, ",;\t|")];
    size_t count = delimiter ? split_cells(text, delimiter, cells) : 0;
    bool all = (lines->name_column = find_heading(cells, count, names)) < count;
    for (size_t i = 0; i < LENGTH(colours); i++)
        all &= (lines->colour_columns[i] = find_heading(cells, count, colours[i])) < count;
    lines->id_column = find_heading(cells, count, (const char *const[]){"id", "index", "class_id", NULL});
    if (all)
        lines->delimiter = delimiter;
    count = split_words(text, cells);
    return count > 1 && find_heading(cells, count, others) < count;
}

bool mask_line_is_title(const char *text) {
    static const char *const titles[] = {"name",       "names",       "class",  "classes",
                                         "class_name", "class_names", "labels", NULL};
    Span words[MAX_WORDS];
    return split_words(text, words) == 1 && find_heading(words, 1, titles) == 0;
}

static MaskLine parse_cells(const MaskLines *lines, const char *text) {
    Span cells[MAX_WORDS], parts[LENGTH(lines->colour_columns)];
    for (size_t i = split_cells(text, lines->delimiter, cells); i < MAX_WORDS; i++)
        cells[i] = (Span){"", 0};
    for (size_t i = 0; i < LENGTH(parts); i++)
        parts[i] = cells[lines->colour_columns[i]];
    MaskLine line = {cells[lines->name_column], .is_colour = true};
    line.has_value = line.name.length && parse_triple(parts, &line.value);
    line.has_id = lines->id_column < MAX_WORDS && parse_number(cells[lines->id_column], &line.id);
    return line;
}

bool mask_line_parse(MaskLines *lines, const char *text, MaskLine *line) {
    if (!text[strspn(text, SEPARATORS)] ||
        (*text == '#' && !parse_hex((Span){text, strcspn(text, SEPARATORS)}, &(MaskValue){0})))
        return false;
    *line = lines->delimiter ? parse_cells(lines, text) : parse_words(text);
    const bool first = !lines->started;
    lines->started = true;
    return line->has_value || !first || !(mask_line_is_title(text) || take_headings(lines, text));
}

bool mask_line_is_ignored(const MaskLine *line) {
    return span_is(line->name, "ignore") || span_is(line->name, "__ignore__");
}
