#include "formats/prototxt.h"

#include "base/bytes.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>

enum { MAX_DEPTH = 32, MAX_FIELDS = 1000000 };

typedef struct {
    size_t field;
    char closer;
    bool in_list;
} OpenMessage;

typedef struct {
    const char *at, *end, *file;
    size_t line;
    char *next_string;
    Bytes memory;
    TextField *fields; // in that memory
    size_t count;
    OpenMessage open[MAX_DEPTH];
    size_t depth;
    Error *error;
} Parser;

static bool fail_syntax(const Parser *parser, const char *expected) {
    if (parser->at == parser->end)
        return fail_input(parser->error, "%s:%zu: the file ends where %s should follow; is it cut short?", parser->file,
                          parser->line, expected);
    const unsigned char found = (unsigned char)*parser->at;
    if (!isprint(found))
        return fail_input(parser->error,
                          "%s:%zu: expected %s but found the byte 0x%02x; retype the line in plain ASCII", parser->file,
                          parser->line, expected, found);
    return fail_input(parser->error, "%s:%zu: expected %s but found `%c`; correct the line", parser->file, parser->line,
                      expected, found);
}

// Skips white space and comments. 0 at the end.
static char peek(Parser *parser) {
    for (bool comment = false; parser->at < parser->end; parser->at++) {
        const char c = *parser->at;
        if (c == '\n' || (c == '\r' && (parser->at + 1 == parser->end || parser->at[1] != '\n'))) {
            parser->line++;
            comment = false;
        } else if (c == '#') {
            comment = true;
        } else if (!comment && !isspace((unsigned char)c)) {
            return c;
        }
    }
    return 0;
}

static bool accept(Parser *parser, char c) {
    const bool found = peek(parser) == c;
    parser->at += found;
    return found;
}

// A name, a number or an enum's value. NULL if there is none.
static const char *take_word(Parser *parser) {
    peek(parser);
    const char *word = parser->next_string;
    while (parser->at < parser->end && (isalnum((unsigned char)*parser->at) || strchr("_.+-", *parser->at)))
        *parser->next_string++ = *parser->at++;
    if (parser->next_string == word)
        return NULL;
    *parser->next_string++ = '\0';
    return word;
}

// What follows a backslash. 0 if it is no escape.
static char take_escape(Parser *parser) {
    static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
    if (parser->at == parser->end)
        return 0;
    const char *letter = strchr(letters, *parser->at);
    if (letter) {
        parser->at++;
        return meanings[letter - letters];
    }
    const bool hex = *parser->at == 'x';
    parser->at += hex;
    char digits[4] = "";
    const char *allowed = hex ? "0123456789abcdefABCDEF" : "01234567";
    for (size_t i = 0; i < (hex ? 2U : 3U) && parser->at < parser->end && strchr(allowed, *parser->at); i++)
        digits[i] = *parser->at++;
    return (char)strtoul(digits, NULL, hex ? 16 : 8);
}

// Adjacent strings join.
static bool take_string(Parser *parser, const char **value) {
    *value = parser->next_string;
    for (char quote; (quote = peek(parser)) == '"' || quote == '\'';) {
        for (parser->at++; parser->at < parser->end && *parser->at != quote && *parser->at != '\n';) {
            char c = *parser->at++;
            if (c == '\\')
                c = take_escape(parser);
            if (!c)
                return fail_input(parser->error, "%s:%zu: a backslash starts no valid escape; write / in paths",
                                  parser->file, parser->line);
            *parser->next_string++ = c;
        }
        if (parser->at == parser->end || *parser->at != quote)
            return fail_input(parser->error, "%s:%zu: a string is not closed; add its quote", parser->file,
                              parser->line);
        parser->at++;
    }
    *parser->next_string++ = '\0';
    return true;
}

static TextField *add_field(Parser *parser, const char *name) {
    if (parser->count == MAX_FIELDS) {
        error_set(parser->error, STATUS_INPUT, "%s:%zu: more than %d fields; give a prototxt without weights in it",
                  parser->file, parser->line, MAX_FIELDS);
        return NULL;
    }
    parser->fields = bytes_resize(&parser->memory, (parser->count + 1) * sizeof(TextField));
    if (!allocated_or_fail(parser->fields, parser->error))
        return NULL;
    parser->fields[parser->count] = (TextField){.name = name, .file = parser->file, .line = parser->line};
    return &parser->fields[parser->count++];
}

static bool parse_scalar(Parser *parser, const char *name) {
    const char first = peek(parser);
    TextField *field = add_field(parser, name);
    if (!field)
        return false;
    field->quoted = first == '"' || first == '\'';
    if (field->quoted)
        return take_string(parser, &field->value);
    field->value = take_word(parser);
    return field->value || fail_syntax(parser, "a value");
}

static bool open_message(Parser *parser, const char *name, bool in_list) {
    const char opener = peek(parser);
    if (opener != '{' && opener != '<')
        return fail_syntax(parser, in_list ? "`{`" : "`:` or `{`");
    if (parser->depth == MAX_DEPTH)
        return fail_input(parser->error, "%s:%zu: messages are nested more than %d deep; close the earlier ones",
                          parser->file, parser->line, MAX_DEPTH);
    parser->at++;
    parser->open[parser->depth++] = (OpenMessage){parser->count, opener == '{' ? '}' : '>', in_list};
    return add_field(parser, name) != NULL;
}

static bool end_field(Parser *parser, bool in_list) {
    if (in_list && !accept(parser, ']'))
        return fail_syntax(parser, "`,` or `]`");
    if (!accept(parser, ','))
        accept(parser, ';');
    return true;
}

static bool close_message(Parser *parser) {
    const OpenMessage message = parser->open[--parser->depth];
    parser->fields[message.field].descendants = parser->count - message.field - 1;
    if (message.in_list && accept(parser, ','))
        return open_message(parser, parser->fields[message.field].name, true);
    return end_field(parser, message.in_list);
}

static bool parse_field(Parser *parser) {
    const char *name = take_word(parser);
    if (!name)
        return fail_syntax(parser, parser->depth ? "a field's name or a closing brace" : "a field's name");
    const bool colon = accept(parser, ':'), in_list = accept(parser, '[');
    const char first = peek(parser);
    if (in_list && first == ']')
        return end_field(parser, true);
    if (!colon || first == '{' || first == '<')
        return open_message(parser, name, in_list);
    do {
        if (!parse_scalar(parser, name))
            return false;
    } while (in_list && accept(parser, ','));
    return end_field(parser, in_list);
}

static bool parse_fields(Parser *parser) {
    if (!add_field(parser, ""))
        return false;
    while (peek(parser)) {
        const bool closes = parser->depth && accept(parser, parser->open[parser->depth - 1].closer);
        if (!(closes ? close_message(parser) : parse_field(parser)))
            return false;
    }
    if (parser->depth) {
        const TextField *message = &parser->fields[parser->open[parser->depth - 1].field];
        return fail_input(parser->error, "%s:%zu: `%s` is never closed; add its closing brace", parser->file,
                          message->line, message->name);
    }
    parser->fields[0].descendants = parser->count - 1;
    return true;
}

bool prototxt_parse(const char *text, size_t size, const char *file, Prototxt *parsed, Error *error) {
    *parsed = (Prototxt){0};
    if (memchr(text, '\0', size))
        return fail_input(error, "%s: holds binary data or UTF-16; give a prototxt saved as plain text", file);
    // Each string takes no more than its spelling and a NUL.
    parsed->strings = malloc(2 * size + 1);
    if (!parsed->strings)
        return fail_memory(error);
    const size_t mark = text_bom_length(text, size);
    Parser parser = {
        .at = text + mark, .end = text + size, .file = file, .line = 1, .next_string = parsed->strings, .error = error};
    const bool done = parse_fields(&parser);
    parsed->root = parser.memory.data;
    if (!done)
        prototxt_free(parsed);
    return done;
}

void prototxt_free(Prototxt *parsed) {
    free(parsed->root);
    free(parsed->strings);
    *parsed = (Prototxt){0};
}

TextField *prototxt_next(TextField *message, const char *name, TextField *previous) {
    if (!message)
        return NULL;
    TextField *field = previous ? previous + previous->descendants + 1 : message + 1;
    for (; field <= message + message->descendants; field += field->descendants + 1)
        if (!name || strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

bool prototxt_integer(const TextField *field, int64_t *value) {
    if (!field->value || field->quoted)
        return false;
    char *end;
    errno = 0;
    *value = strtoll(field->value, &end, 0);
    return errno == 0 && end != field->value && *end == '\0';
}

bool prototxt_real(const TextField *field, double *value) {
    if (!field->value || field->quoted)
        return false;
    char *end;
    *value = strtod(field->value, &end);
    return end != field->value && (*end == '\0' || strcmp(end, "f") == 0 || strcmp(end, "F") == 0);
}

bool prototxt_bool(const TextField *field, bool *value) {
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (size_t i = 0; field->value && !field->quoted && i < LENGTH(spellings); i++) {
        if (strcmp(field->value, spellings[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}
