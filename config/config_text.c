// A Config from INI text and back, and the names that such a text can hold.
#include "config/config.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/text.h"
#include "config/close_name.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

// Text that need not end with a NUL.
typedef struct {
    const char *start, *end;
} Span;

static Span span_of(const char *text) {
    return (Span){text, text + strlen(text)};
}

static size_t span_length(Span span) {
    return (size_t)(span.end - span.start);
}

// For "%.*s" in messages.
static int shown(Span span) {
    return (int)min_size(span_length(span), 60);
}

static const char *span_find(Span span, const char *characters) {
    while (span.start < span.end && !strchr(characters, *span.start))
        span.start++;
    return span.start;
}

// The length of the blank at the start or the end of the text, or 0. Text pasted from pages brings the no-break
// space, and editors the byte-order mark.
static size_t blank_length(Span span, bool at_end) {
    static const char *const blanks[] = {" ", "\t", "\f", "\v", "\xC2\xA0", UTF8_BOM};
    for (size_t i = 0; i < LENGTH(blanks); i++) {
        const size_t length = strlen(blanks[i]);
        if (length <= span_length(span) && memcmp(at_end ? span.end - length : span.start, blanks[i], length) == 0)
            return length;
    }
    return 0;
}

static Span trim(Span span) {
    for (size_t length = 0; (length = blank_length(span, false));)
        span.start += length;
    for (size_t length = 0; (length = blank_length(span, true));)
        span.end -= length;
    return span;
}

static bool is_blank_or_comment(Span span) {
    span = trim(span);
    return span.start == span.end || *span.start == ';' || *span.start == '#';
}

static void make_lower(char *text) {
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

// Copies a key or a section's name, if a file and JSON can both hold it.
static bool take_name(Span span, const char *what, const char *forbidden, char name[CONFIG_MAX_NAME + 1],
                      Error *error) {
    span = trim(span);
    const size_t length = span_length(span);
    if (length == 0)
        return fail_input(error, "the %s has no name; give it one", what);
    if (length > CONFIG_MAX_NAME)
        return fail_input(error, "the %s \"%.*s...\" is over %d bytes long; shorten it", what, shown(span), span.start,
                          CONFIG_MAX_NAME);
    memcpy(name, span.start, length);
    name[length] = '\0';
    for (const char *at = name; *at; at++)
        if (iscntrl((unsigned char)*at) || strchr(forbidden, *at))
            return fail_input(error, "the %s \"%s\" holds a control character or one of %s; remove that", what, name,
                              forbidden);
    return text_is_utf8(name, length) ||
           fail_input(error, "the %s \"%s\" is not UTF-8 text; save the file as UTF-8", what, name);
}

static bool take_section_name(Span span, char name[CONFIG_MAX_NAME + 1], Error *error) {
    return take_name(span, "section", "[]", name, error);
}

static bool take_key(Span span, char key[CONFIG_MAX_NAME + 1], Error *error) {
    if (!take_name(span, "key", "[]=:;#", key, error))
        return false;
    make_lower(key);
    return true;
}

bool config_set(Config *config, const char *section, const char *key, const char *value, Error *error) {
    char name[CONFIG_MAX_NAME + 1];
    char lower_key[CONFIG_MAX_NAME + 1];
    if (!take_section_name(span_of(section), name, error) || !take_key(span_of(key), lower_key, error))
        return false;
    const ConfigSection *found = config_section(config, name);
    const ConfigEntry *old = config_entry(found, lower_key);
    ConfigSection *target = found ? &config->sections[found - config->sections]
                                  : config_add_section(config, &(ConfigSection){.name = name}, error);
    return target && config_put(target, &(ConfigEntry){lower_key, (char *)value, 0, old ? old->included : NULL}, error);
}

// inih cuts lines at 200 bytes, reports no section headers or line numbers, knows no quotes, and takes an indented line
// for a continuation. So this reader takes whole lines, parses headers and values itself, and gives inih only "key =".
typedef struct {
    Config *config;
    const char *const *preamble_keys;
    Span rest;
    size_t line;
    Span value; // of the line that inih is parsing, as written
    bool failed;
    Error *error;
} Reader;

static Span next_line(Reader *reader) {
    const Span line = {reader->rest.start, span_find(reader->rest, "\r\n")};
    const char *next = line.end;
    while (next < reader->rest.end && *next == '\r')
        next++;
    if (next < reader->rest.end && *next == '\n' && next - line.end <= 2) // LF, CRLF, or CRLF converted twice
        next++;
    else if (line.end < reader->rest.end)
        next = line.end + 1;
    reader->rest.start = next;
    reader->line++;
    return line;
}

static bool end_section(Reader *reader) {
    const Config *config = reader->config;
    const ConfigSection *last = config->section_count ? &config->sections[config->section_count - 1] : NULL;
    if (!last || last->entry_count)
        return true;
    reader->line = last->line;
    return fail_input(reader->error, "[%s] is empty; give it %s or remove it", last->name,
                      !config_is_layer(last) ? "its keys" : "a type, such as \"type = relu\",");
}

static bool read_header(Reader *reader, Span line) {
    if (!end_section(reader))
        return false;
    const char *close = span_find(line, "]");
    if (close == line.end)
        return fail_input(reader->error, "\"%.*s\" lacks its closing ]; add it", shown(line), line.start);
    if (!is_blank_or_comment((Span){close + 1, line.end}))
        return fail_input(reader->error, "text follows the ] of \"%.*s\"; move it to a line of its own", shown(line),
                          line.start);
    char name[CONFIG_MAX_NAME + 1];
    if (!take_section_name((Span){line.start + 1, close}, name, reader->error))
        return false;
    const ConfigSection *earlier = config_section(reader->config, name);
    if (earlier)
        return fail_input(reader->error, "[%s] is repeated from line %zu; rename one or merge them", name,
                          earlier->line);
    return config_add_section(reader->config, &(ConfigSection){.name = name, .line = reader->line}, reader->error) !=
           NULL;
}

static bool unquote(Span text, char *value, Error *error) {
    const char quote = *text.start;
    for (const char *at = text.start + 1; at < text.end; at++) {
        if (*at == quote && (++at == text.end || *at != quote)) {
            *value = '\0';
            return is_blank_or_comment((Span){at, text.end}) ||
                   fail_input(error, "text follows the closing quote in %.*s; quote the whole value", shown(text),
                              text.start);
        }
        *value++ = *at;
    }
    return fail_input(error, "%.*s lacks its closing quote; add it", shown(text), text.start);
}

// `value` has room for all of `text`.
static bool read_value(const char *key, Span text, char *value, Error *error) {
    text = trim(text);
    if (is_blank_or_comment(text))
        return fail_input(error, "%s has no value; give it one or remove the line", key);
    if (*text.start == '"' || *text.start == '\'')
        return unquote(text, value, error);
    const char *mark = span_find(text, ";#");
    while (mark < text.end && !blank_length((Span){text.start, mark}, true))
        mark = span_find((Span){mark + 1, text.end}, ";#");
    // "data/run #2" may be a path, or a path and a comment.
    const Span to_word_end = {text.start, span_find((Span){mark, text.end}, " \t")};
    if (to_word_end.end - mark > 1 && mark[1] != *mark && span_find(to_word_end, "/") < to_word_end.end)
        return fail_input(error,
                          "the %c in \"%.*s\" could be part of a path or start a comment; put the value in quotes, or "
                          "a space after the %c",
                          *mark, shown(text), text.start, *mark);
    const Span kept = trim((Span){text.start, mark});
    memcpy(value, kept.start, span_length(kept));
    value[span_length(kept)] = '\0';
    return true;
}

static bool fail_outside_section(const Reader *reader, const char *key) {
    size_t count = 0;
    while (reader->preamble_keys[count])
        count++;
    const char *close = close_name(key, reader->preamble_keys, count);
    if (close)
        return fail_input(reader->error, "%s stands before any section; did you mean %s?", key, close);
    return fail_input(reader->error, "%s stands before any section; put a header such as [train] above it", key);
}

static bool read_entry(Reader *reader, const char *key) {
    Error *error = reader->error;
    Config *config = reader->config;
    const bool in_preamble = config->section_count == 0;
    if (in_preamble && !name_is_among(key, reader->preamble_keys))
        return fail_outside_section(reader, key);
    if (in_preamble && config->preamble.entry_count == CONFIG_MAX_KEYS)
        return fail_input(error, "more than %d keys stand before the first section; use fewer", CONFIG_MAX_KEYS);
    ConfigSection *section = in_preamble ? &config->preamble : &config->sections[config->section_count - 1];
    const ConfigEntry *earlier = in_preamble ? NULL : config_entry(section, key);
    if (earlier)
        return fail_input(error, "[%s] %s is repeated from line %zu; keep one", section->name, key, earlier->line);
    char *value = malloc(span_length(reader->value) + 1);
    if (!value)
        return fail_memory(error);
    const bool ok = read_value(key, reader->value, value, error) &&
                    config_append(section, &(ConfigEntry){(char *)key, value, reader->line, NULL}, error);
    free(value);
    return ok;
}

static bool show_key(Reader *reader, Span line, char *buffer, size_t size) {
    const char *separator = span_find(line, "=:;#");
    if (separator == line.end || *separator == ';' || *separator == '#')
        return fail_input(reader->error,
                          "\"%.*s\" is neither a [section] nor a key = value; add the =, join it to the line above, "
                          "or start it with ; as a comment",
                          shown(line), line.start);
    char key[CONFIG_MAX_NAME + 1];
    if (!take_key((Span){line.start, separator}, key, reader->error))
        return false;
    snprintf(buffer, size, "%s =\n", key);
    reader->value = (Span){separator + 1, line.end};
    return true;
}

static char *give_line(char *buffer, int size, void *context) {
    Reader *reader = context;
    if (reader->failed || reader->rest.start == reader->rest.end)
        return NULL;
    const Span line = trim(next_line(reader));
    buffer[0] = '\0';
    if (!is_blank_or_comment(line))
        reader->failed = !(*line.start == '[' ? read_header(reader, line) : show_key(reader, line, buffer, size));
    return reader->failed ? NULL : buffer;
}

static int on_key(void *context, const char *section, const char *key, const char *value) {
    (void)section;
    (void)value;
    Reader *reader = context;
    reader->failed = !read_entry(reader, key);
    return !reader->failed;
}

bool config_parse_with_preamble(Config *config, const char *text, size_t length, const char *name,
                                const char *const *preamble_keys, Error *error) {
    *config = (Config){0};
    if (length && memchr(text, '\0', length))
        return fail_input(
            error, "%s: holds NUL bytes, so it is UTF-16 or no text at all; give an INI file saved as UTF-8", name);
    config->file = strdup(name);
    if (!config->file)
        return fail_memory(error);
    Reader reader = {.config = config, .preamble_keys = preamble_keys, .rest = {text, text + length}, .error = error};
    const int status = ini_parse_stream(give_line, &reader, on_key, &reader);
    if (status != 0 && !reader.failed)
        reader.failed = !fail_input(error, "cannot be parsed as INI; check the line");
    if (!reader.failed && end_section(&reader))
        return true;
    error_prefix(error, "%s:%zu", name, reader.line);
    config_free(config);
    return false;
}

bool config_read_with_preamble(Config *config, const char *path, const char *const *preamble_keys, Error *error) {
    *config = (Config){0};
    FileContent content;
    const bool ok = file_read(path, CONFIG_MAX_BYTES, &content, error) &&
                    config_parse_with_preamble(config, content.data, content.size, path, preamble_keys, error);
    free(content.data);
    return ok || fail_file_kind(error, path, KINDS(KIND_CONFIG) | KINDS(KIND_TEXT), "an INI config");
}

bool config_parse(Config *config, const char *text, size_t length, const char *name, Error *error) {
    return config_parse_with_preamble(config, text, length, name, (const char *const[]){NULL}, error);
}

bool config_read(Config *config, const char *path, Error *error) {
    return config_read_with_preamble(config, path, (const char *const[]){NULL}, error);
}

void config_print_value(FILE *out, const char *value) {
    const Span span = span_of(value);
    if (*value && !strchr("\"'", *value) && !strpbrk(value, ";#") && span_length(trim(span)) == span_length(span)) {
        fputs(value, out);
        return;
    }
    fputc('"', out);
    for (; *value; value++) {
        if (*value == '"')
            fputc('"', out);
        fputc(*value, out);
    }
    fputc('"', out);
}

char *config_text(const Config *config) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (size_t i = 0; i < config->section_count; i++) {
        const ConfigSection *section = &config->sections[i];
        if (section->entry_count)
            fprintf(out, "%s[%s]\n", ftell(out) ? "\n" : "", section->name);
        for (size_t j = 0; j < section->entry_count; j++) {
            fprintf(out, "%s = ", section->entries[j].key);
            config_print_value(out, section->entries[j].value);
            fputc('\n', out);
        }
    }
    return memstream_finish(out, &text);
}
