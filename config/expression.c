// Recursive descent, which computes as it reads:
//     list    = sizes {"," sizes}
//     sizes   = binary {"x" binary}
//     binary  = unary {OPERATOR unary}, by the operators' ranks
//     unary   = "-" unary | "not" binary | "(" binary ")" | $NAME | call | NUMBER | WORD
//     call    = FUNCTION "(" (SIZE | binary) {"," (SIZE | binary)} ")"
#include "config/expression.h"

#include "base/file.h"
#include "config/close_name.h"
#include "config/config.h"
#include "config/value_list.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

// Text stays as it was written until arithmetic needs it as a number.
typedef struct {
    const char *text; // or NULL for `number`
    size_t length;
    double number;
} Value;

typedef struct {
    const char *at;
    const Bindings *bindings; // NULL while a variable's text is read as a number
    size_t depth;
    bool compares; // the text has == or !=
    bool idle;     // in an argument that is not chosen, where a word need not be a number
    Error *error;
} Parser;

typedef enum {
    OR,
    AND,
    EQUAL,
    UNEQUAL,
    AT_MOST,
    AT_LEAST,
    LESS,
    MORE,
    PLUS,
    MINUS,
    TIMES,
    OVER,
    OPERATOR_COUNT
} Operator;
enum { RANK_COMPARISON = 3 };
static const struct {
    const char *sign;
    size_t rank;
} operators[OPERATOR_COUNT] = {{"or", 1}, {"and", 2}, {"==", 3}, {"!=", 3}, {"<=", 3}, {">=", 3},
                               {"<", 3},  {">", 3},   {"+", 4},  {"-", 4},  {"*", 5},  {"/", 5}};

typedef enum { EACH, IF, ROUND, FLOOR, CEIL, MIN, MAX, MULTIPLE, FUNCTION_COUNT } Function;
static const char *const function_names[FUNCTION_COUNT] = {"each", "if",  "round", "floor",
                                                           "ceil", "min", "max",   "multiple"};
static const size_t argument_counts[FUNCTION_COUNT] = {
    [IF] = 3, [ROUND] = 1, [FLOOR] = 1, [CEIL] = 1, [MIN] = 2, [MAX] = 2, [MULTIPLE] = 2};

static bool parse_binary(Parser *parser, size_t least_rank, Value *value);

size_t expression_name_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

// For "%.*s" in messages.
static int shown(size_t length) {
    return (int)min_size(length, 60);
}

// Digits with a point and an exponent. strtod alone would take the 0x1 of a size for one number.
static size_t number_length(const char *text) {
    size_t length = strspn(text, DIGITS);
    if (text[length] == '.' && (length || isdigit((unsigned char)text[1])))
        length += 1 + strspn(text + length + 1, DIGITS);
    if (!length || tolower((unsigned char)text[length]) != 'e')
        return length;
    const size_t digits = length + 1 + (text[length + 1] == '-' || text[length + 1] == '+');
    return isdigit((unsigned char)text[digits]) ? digits + strspn(text + digits, DIGITS) : length;
}

// A choice such as relu6, or a layer's name such as down.2.
static size_t word_length(const char *text) {
    size_t length = expression_name_length(text);
    while (length && (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.'))
        length++;
    return length;
}

static void skip(Parser *parser, size_t length) {
    parser->at += length + value_blank_length(parser->at + length);
}

static bool is_next(const Parser *parser, const char *sign) {
    return isalpha((unsigned char)*sign) ? is_word(parser->at, word_length(parser->at), sign)
                                         : strncmp(parser->at, sign, strlen(sign)) == 0;
}

static bool take(Parser *parser, const char *sign) {
    const bool found = is_next(parser, sign);
    if (found)
        skip(parser, strlen(sign));
    return found;
}

static bool fail_expected(const Parser *parser, const char *what) {
    if (!*parser->at)
        return fail_input(parser->error, "%s is missing at the end; add it", what);
    const char *hint = *parser->at == '='           ? "to compare, write =="
                       : strchr("&|!", *parser->at) ? "write `and`, `or` and `not` as words"
                                                    : "correct that";
    return fail_input(parser->error, "%s should stand before \"%.60s\"; %s", what, parser->at, hint);
}

// Rounding errors must not make 2.3 · 80 less than 184.
static Value number_value(double number) {
    const double whole = round(number);
    return (Value){.number = fabs(number - whole) <= 1e-10 * fabs(whole) ? whole + 0.0 : number};
}

// Whether it is a number, a truth value, or arithmetic such as 1/4.
static bool is_number(const Parser *parser, Value value, double *number) {
    static const char *const truths[] = {"false", "true", "no", "yes", "off", "on"};
    *number = value.number;
    if (!value.text)
        return true;
    for (size_t i = 0; i < LENGTH(truths); i++)
        if (is_word(value.text, value.length, truths[i])) {
            *number = (double)(i % 2);
            return true;
        }
    char text[256];
    if (value.length >= sizeof text)
        return false;
    memcpy(text, value.text, value.length);
    text[value.length] = '\0';
    if (value.length && number_length(text) == value.length) {
        *number = strtod(text, NULL);
        return true;
    }
    Error no_number;
    Parser inner = {.at = text, .error = &no_number};
    return parser->bindings && parse_binary(&inner, 0, &value) && !*inner.at && is_number(&inner, value, number);
}

static bool need_number(const Parser *parser, Value value, double *number) {
    return is_number(parser, value, number) || parser->idle ||
           fail_input(parser->error, "\"%.*s\" is not a number; %s", shown(value.length), value.text,
                      word_length(value.text) == value.length ? "if it is a parameter, write a $ before it"
                                                              : "give one, with a point for decimals");
}

static const Variable *find_variable(const Bindings *bindings, const char *name, size_t length) {
    for (size_t i = bindings ? bindings->count : 0; i-- > 0;)
        if (bindings->variables[i].name && is_word(name, length, bindings->variables[i].name))
            return &bindings->variables[i];
    return NULL;
}

static bool fail_unknown_variable(const Parser *parser, size_t length) {
    char name[CONFIG_MAX_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)length, parser->at);
    const char *close = NULL;
    char list[1024] = "";
    for (size_t i = 0; parser->bindings && i < parser->bindings->count; i++) {
        const char *known = parser->bindings->variables[i].name;
        if (!known)
            continue;
        close = close_name(name, (const char *const[]){close ? close : known, known}, 2);
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s$%s", *list ? ", " : "", known);
    }
    if (close)
        return fail_input(parser->error, "there is no $%s; did you mean $%s?", name, close);
    return fail_input(parser->error, "there is no $%s here; use one of %s", name, list);
}

static bool parse_variable(Parser *parser, Value *value) {
    const size_t length = expression_name_length(++parser->at);
    const Variable *variable = find_variable(parser->bindings, parser->at, length);
    if (!variable)
        return length ? fail_unknown_variable(parser, length) : fail_expected(parser, "a name right after the $");
    *value = (Value){.text = variable->text, .length = strlen(variable->text)};
    *parser->bindings->bytes_read += value->length;
    skip(parser, length);
    return true;
}

// The function whose name and "(" start the text, or FUNCTION_COUNT.
static Function called_function(const char *text) {
    const size_t length = expression_name_length(text);
    Function function = 0;
    while (function < FUNCTION_COUNT && !is_word(text, length, function_names[function]))
        function++;
    return text[length + value_blank_length(text + length)] == '(' ? function : FUNCTION_COUNT;
}

// As make_divisible in timm and torchvision: the nearest multiple, but none that is more than a tenth too small.
static double nearest_multiple(double value, double step) {
    const double nearest = fmax(step, floor(number_value(value / step + 0.5).number) * step);
    return nearest < 0.9 * value ? nearest + step : nearest;
}

static double apply_function(Function function, const double *x) {
    switch (function) {
    case ROUND:
        return nearbyint(x[0]); // a half goes to the even number, as in Python
    case FLOOR:
        return floor(x[0]);
    case CEIL:
        return ceil(x[0]);
    case MIN:
        return fmin(x[0], x[1]);
    case MAX:
        return fmax(x[0], x[1]);
    default:
        return x[1] > 0 ? nearest_multiple(x[0], x[1]) : NAN;
    }
}

// An argument may also be a plain size, as in each(1x7, 7x1).
static bool parse_argument(Parser *parser, Value *value) {
    const size_t length = strspn(parser->at, DIGITS "xX");
    const char next = parser->at[length + value_blank_length(parser->at + length)];
    if (!isdigit((unsigned char)*parser->at) || length == number_length(parser->at) || (next != ',' && next != ')'))
        return parse_binary(parser, 0, value);
    *value = (Value){.text = parser->at, .length = length};
    skip(parser, length);
    return true;
}

static bool parse_call(Parser *parser, Function function, Value *value) {
    const size_t repetitions = parser->bindings ? parser->bindings->repetitions : 0;
    if (function == EACH && !repetitions)
        return fail_input(parser->error, "each(...) gives a value for each repetition; use it beside `repeat`");
    const bool chooses = function == EACH || function == IF;
    const bool was_idle = parser->idle;
    size_t chosen = function == EACH ? parser->bindings->repetition : 0;
    double numbers[2] = {0};
    size_t count = 0;
    skip(parser, strlen(function_names[function]));
    skip(parser, 1);
    do {
        Value argument;
        parser->idle = was_idle || (chooses && count != chosen);
        if (!parse_argument(parser, &argument))
            return false;
        const bool is_condition = function == IF && count == 0;
        if ((is_condition || (!chooses && count < LENGTH(numbers))) && !need_number(parser, argument, &numbers[count]))
            return false;
        if (is_condition)
            chosen = numbers[0] != 0 ? 1 : 2;
        else if (count == chosen)
            *value = argument;
        count++;
    } while (take(parser, ","));
    parser->idle = was_idle;
    if (!take(parser, ")"))
        return fail_expected(parser, "a )");
    if (function == EACH && count != repetitions)
        return fail_input(parser->error, "each(...) has %zu values, but `repeat` is %zu; make them agree", count,
                          repetitions);
    if (function != EACH && count != argument_counts[function])
        return fail_input(parser->error, "%s(...) has %zu values; give it %zu", function_names[function], count,
                          argument_counts[function]);
    if (!chooses)
        *value = number_value(apply_function(function, numbers));
    return true;
}

static bool parse_operand(Parser *parser, Value *value) {
    if (take(parser, "("))
        return parse_binary(parser, 0, value) && (take(parser, ")") || fail_expected(parser, "a )"));
    if (*parser->at == '$')
        return parse_variable(parser, value);
    const Function function = called_function(parser->at);
    if (function < FUNCTION_COUNT)
        return parse_call(parser, function, value);
    *value = (Value){.text = parser->at, .length = max_size(number_length(parser->at), word_length(parser->at))};
    if (!value->length)
        return fail_expected(parser, "a value");
    // Taken for a word, the name would make `stride == 1` false without a message.
    if (find_variable(parser->bindings, value->text, value->length) && parser->compares)
        return fail_input(parser->error, "`%.*s` lacks its $; add it", shown(value->length), value->text);
    skip(parser, value->length);
    return *parser->at != '(' || !word_length(value->text) ||
           fail_input(parser->error,
                      "there is no function `%.*s`; use each, if, round, floor, ceil, min, max or multiple",
                      shown(value->length), value->text);
}

static bool parse_unary(Parser *parser, Value *value) {
    if (parser->depth == EXPRESSION_MAX_DEPTH)
        return fail_input(parser->error, "brackets and signs are over %d deep; simplify that", EXPRESSION_MAX_DEPTH);
    parser->depth++;
    double number = 0;
    bool ok = false;
    if (take(parser, "-")) {
        ok = parse_unary(parser, value) && need_number(parser, *value, &number);
        *value = number_value(-number);
    } else if (take(parser, "not")) {
        ok = parse_binary(parser, RANK_COMPARISON, value) && need_number(parser, *value, &number);
        *value = number_value(number == 0);
    } else {
        ok = parse_operand(parser, value);
    }
    parser->depth--;
    return ok;
}

static double apply_operator(Operator operation, double a, double b) {
    const bool less = a < b;
    const double results[OPERATOR_COUNT] = {
        [OR] = a != 0 || b != 0, [AND] = a != 0 && b != 0, [EQUAL] = a == b, [UNEQUAL] = a != b,
        [AT_MOST] = a <= b,      [AT_LEAST] = a >= b,      [LESS] = less,    [MORE] = a > b,
        [PLUS] = a + b,          [MINUS] = a - b,          [TIMES] = a * b,  [OVER] = b != 0 ? a / b : NAN};
    return results[operation];
}

static bool combine(const Parser *parser, Operator operation, Value *left, Value right) {
    double a = 0;
    double b = 0;
    if ((operation == EQUAL || operation == UNEQUAL) &&
        !(is_number(parser, *left, &a) && is_number(parser, right, &b))) {
        const bool same = left->text && right.text && left->length == right.length &&
                          strncasecmp(left->text, right.text, right.length) == 0;
        *left = number_value(same == (operation == EQUAL));
        return true;
    }
    if (!need_number(parser, *left, &a) || !need_number(parser, right, &b))
        return false;
    *left = number_value(apply_operator(operation, a, b));
    return true;
}

static bool parse_binary(Parser *parser, size_t least_rank, Value *value) {
    if (!parse_unary(parser, value))
        return false;
    for (size_t comparisons = 0;;) {
        Operator operation = 0;
        while (operation < OPERATOR_COUNT && !is_next(parser, operators[operation].sign))
            operation++;
        if (operation == OPERATOR_COUNT || operators[operation].rank < least_rank)
            return true;
        if (operators[operation].rank == RANK_COMPARISON && comparisons++)
            return fail_input(parser->error, "comparisons do not chain; join them with `and`");
        skip(parser, strlen(operators[operation].sign));
        Value right;
        if (!parse_binary(parser, operators[operation].rank + 1, &right) || !combine(parser, operation, value, right))
            return false;
    }
}

static Parser start(const char *text, const Bindings *bindings, Error *error) {
    return (Parser){.at = text + value_blank_length(text),
                    .bindings = bindings,
                    .compares = strstr(text, "==") || strstr(text, "!="),
                    .error = error};
}

static bool check_finite(double number, Error *error) {
    return isfinite(number) || fail_input(error, "the result is not a finite number; look for a division by 0");
}

static bool print_list(Parser *parser, FILE *out) {
    for (;; skip(parser, 1)) {
        Value value;
        if (!parse_binary(parser, 0, &value) || !check_finite(value.number, parser->error))
            return false;
        if (value.text)
            fwrite(value.text, 1, value.length, out);
        else
            fprintf(out, "%.12g", value.number);
        if (ftell(out) > CONFIG_MAX_VALUE)
            return fail_input(parser->error, "the result is over %d bytes long; shorten it", CONFIG_MAX_VALUE);
        if (!*parser->at)
            return true;
        if (!strchr(",xX", *parser->at))
            return fail_expected(parser, "an operator or a comma");
        fputs(*parser->at == ',' ? ", " : "x", out);
    }
}

// Whether the text calls the function, or with FUNCTION_COUNT any.
static bool calls(const char *text, Function wanted) {
    for (; *text; text += max_size(expression_name_length(text), 1)) {
        const Function function = expression_name_length(text) ? called_function(text) : FUNCTION_COUNT;
        if (function != FUNCTION_COUNT && (wanted == FUNCTION_COUNT || function == wanted))
            return true;
    }
    return false;
}

bool expression_varies(const char *text) {
    for (const char *at = text; (at = strchr(at, '$')); at++)
        if (is_word(at + 1, expression_name_length(at + 1), "index"))
            return true;
    return calls(text, EACH);
}

char *expression_evaluate(const char *text, const Bindings *bindings, Error *error) {
    if (!strchr(text, '$') && !calls(text, FUNCTION_COUNT))
        return allocated_or_fail(strdup(text), error);
    char *result = NULL;
    size_t size = 0;
    FILE *out = allocated_or_fail(open_memstream(&result, &size), error);
    if (!out)
        return NULL;
    Parser parser = start(text, bindings, error);
    const bool ok = print_list(&parser, out);
    result = memstream_finish(out, &result);
    if (ok)
        return allocated_or_fail(result, error);
    free(result);
    return NULL;
}

bool expression_number(const char *text, const Bindings *bindings, double *number, Error *error) {
    Parser parser = start(text, bindings, error);
    Value value;
    return parse_binary(&parser, 0, &value) && (!*parser.at || fail_expected(&parser, "an operator")) &&
           need_number(&parser, value, number) && check_finite(*number, error);
}

const Variable *expression_lone_variable(const char *text, const Bindings *bindings) {
    return *text == '$' ? find_variable(bindings, text + 1, strlen(text + 1)) : NULL;
}
