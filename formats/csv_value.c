#include "formats/csv_value.h"

#include "base/text.h"
#include "formats/csv_table.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define MINUS_SIGN "\xe2\x88\x92"
#define RIGHT_QUOTE "\xe2\x80\x99"

enum { MAX_NUMBER_BYTES = 120, MAX_UNIT_BYTES = 6 };

static const char digits[] = "0123456789";

static size_t thousands_mark_length(const char *at, char decimal_mark) {
    if (*at == '\'' || *at == (decimal_mark == '.' ? ',' : '.'))
        return 1;
    return strncmp(at, RIGHT_QUOTE, 3) == 0 ? 3 : *at == '\n' ? 0 : csv_space_length(at);
}

// Copies the digits before the decimal mark, and returns what follows them.
static const char *copy_whole_part(const char *at, char mark, char **out) {
    const size_t lead = strspn(at, digits);
    const bool may_group = lead >= 1 && lead <= 3 && *at != '0';
    *out = mempcpy(*out, at, lead);
    at += lead;
    const char *const first = at;
    const size_t length = may_group ? thousands_mark_length(first, mark) : 0;
    for (; length && strncmp(at, first, length) == 0 && strspn(at + length, digits) == 3; at += length + 3)
        *out = mempcpy(*out, at + length, 3);
    return at;
}

bool csv_number(const char *cell, char mark, double *number) {
    char plain[MAX_NUMBER_BYTES + 2] = "";
    char *out = plain;
    if (strlen(cell) > MAX_NUMBER_BYTES)
        return false;
    const size_t minus = strncmp(cell, MINUS_SIGN, 3) == 0 ? 3 : *cell == '-';
    *out++ = minus ? '-' : '+';
    const char *rest = copy_whole_part(cell + minus + (*cell == '+'), mark, &out);
    if (*rest == mark) {
        *out++ = '.';
        rest++;
    }
    if (rest[strspn(rest, "0123456789eE+-")])
        return false;
    memcpy(out, rest, strlen(rest) + 1);
    char *end = NULL;
    *number = strtod(plain, &end) + 0.0; // -0 becomes 0
    return !*end && fabs(*number) <= 1e30;
}

// The index of the cell among `words`, in any letter case, or -1.
static int find_word(const char *cell, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (strcasecmp(cell, words[i]) == 0)
            return i;
    return -1;
}

bool csv_whole_number(const char *cell, int64_t *number) {
    static const char *const truths[] = {"false",     "true",  "falsch", "wahr",  "faux",       "vrai",   "falso",
                                         "verdadero", "falso", "vero",   "falso", "verdadeiro", "onwaar", "waar"};
    const int truth = isalpha((unsigned char)*cell) ? find_word(cell, truths, LENGTH(truths)) : -1;
    double value = truth % 2;
    const bool by_comma =
        !strchr(cell, '.') && strchr(cell, ',') && csv_number(cell, ',', &value) && value == floor(value);
    if (truth < 0 && !by_comma && !csv_number(cell, '.', &value))
        return false;
    *number = fabs(value) < 1e15 ? (int64_t)value : 0;
    return (double)*number == value;
}

bool csv_has_unit(const char *cell) {
    if (*cell == '{' || (*cell == '(' && (strstr(cell, ", ") || strstr(cell, ",)")))) // a set or a tuple
        return false;
    const size_t before = strcspn(cell, digits);
    for (size_t i = 0; i < before; i++)
        if (isalpha((unsigned char)cell[i]) && !strchr(cell, '$'))
            return false;
    const char *after = cell + before;
    while (*after && (strchr("0123456789.,'", *after) || csv_space_length(after)))
        after += max_size(csv_space_length(after), 1);
    // Of the signs past ASCII, only those of currencies and the like come first: other scripts' letters start names.
    const bool is_sign = !(*cell & 0x80) || *cell == '\xc2' || *cell == '\xe2';
    return cell[before] && (before || *after) && is_sign && before + strlen(after) <= MAX_UNIT_BYTES &&
           !strpbrk(after, "0123456789 ]");
}

bool csv_flag(const char *cell, int *flag) {
    static const char *const words[] = {"0", "1", "no", "yes", "n", "y", "no", "x", "nein", "ja", "non", "oui"};
    const int word = find_word(cell, words, LENGTH(words));
    int64_t number = word % 2;
    if (word < 0 && (!csv_whole_number(cell, &number) || number < -1 || number > 1))
        return false;
    *flag = (int)number;
    return true;
}

bool csv_is_missing(const char *cell) {
    static const char *const words[] = {"NA",   "N/A",  "n/a", "n.a.", "<NA>", "NaN",  "nan",  "NAN", "NaT",
                                        "null", "NULL", "\\N", "?",    "-",    "--",   "#N/A", "#NA", "#NV",
                                        "#N/D", "#N/B", "inf", "-inf", "Inf",  "-Inf", NULL};
    if (!*cell || isdigit((unsigned char)*cell))
        return !*cell;
    return name_is_among(cell, words) || strncmp(cell, "Err:", 4) == 0 || strncmp(cell, "###", 3) == 0 ||
           (*cell == '#' && strchr("!?", cell[strlen(cell) - 1]));
}
