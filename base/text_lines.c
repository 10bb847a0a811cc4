#include "base/text_lines.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 15, MAX_LINE_BYTES = 1 << 14 };

typedef struct {
    const char *path, *wanted;
    LineVisitor *visit;
    void *context;
    Bytes *whole; // takes the text, if there is no visitor
    size_t limit;
    size_t number, length; // of the lines so far, and of the next
    bool after_return;
    char line[MAX_LINE_BYTES + 1];
    char stored[BLOCK_BYTES], converted[2 * BLOCK_BYTES];
} Reader;

static bool fail_not_text(const Reader *reader, Error *error) {
    error_set(error, STATUS_INPUT, "%s:%zu: not plain text, so not %s; name a text file saved as UTF-8", reader->path,
              reader->number + 1, reader->wanted);
    return fail_file_kind(error, reader->path, KINDS_TEXT, reader->wanted);
}

// A byte-order mark may start any line, since lists are often joined with cat.
static bool end_line(Reader *reader, Error *error) {
    while (reader->length && strchr(" \t", reader->line[reader->length - 1]))
        reader->length--;
    reader->line[reader->length] = '\0';
    char *const line = reader->line + text_bom_length(reader->line, reader->length);
    reader->length = 0;
    return reader->visit(reader->context, line + strspn(line, " \t"), ++reader->number, error);
}

static bool split_block(Reader *reader, const char *bytes, size_t size, Error *error) {
    if (memchr(bytes, '\0', size))
        return fail_not_text(reader, error);
    if (reader->whole && reader->whole->size + size > reader->limit)
        return fail_input(error, "%s: is larger than the limit of %s for %s; split it", reader->path,
                          bytes_format(reader->limit).text, reader->wanted);
    if (reader->whole)
        return bytes_append(reader->whole, bytes, size) || fail_memory(error);
    for (const char *at = bytes; at < bytes + size; at++) {
        if (*at != '\r' && *at != '\n') {
            if (reader->length == MAX_LINE_BYTES)
                return fail_not_text(reader, error);
            reader->line[reader->length++] = *at;
        } else if (!(*at == '\n' && reader->after_return) && !end_line(reader, error)) {
            return false;
        }
        reader->after_return = *at == '\r';
    }
    return true;
}

// The first `size` bytes of the file are in reader->stored.
static bool read_utf16(Reader *reader, FILE *file, size_t size, Error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_not_text(reader, error);
    bool ok = true;
    for (size_t left = size; ok && size;) {
        char *in = reader->stored;
        char *out = reader->converted;
        size_t room = sizeof reader->converted;
        ok = iconv(converter, &in, &left, &out, &room) != SIZE_MAX || errno == EINVAL
                 ? split_block(reader, reader->converted, sizeof reader->converted - room, error)
                 : fail_not_text(reader, error);
        memmove(reader->stored, in, left); // a character that the block cut in two
        size = fread(reader->stored + left, 1, BLOCK_BYTES - left, file);
        left += size;
    }
    iconv_close(converter);
    return ok;
}

static bool read_blocks(Reader *reader, FILE *file, Error *error) {
    size_t size = fread(reader->stored, 1, BLOCK_BYTES, file);
    if (size >= 2 && (memcmp(reader->stored, "\xff\xfe", 2) == 0 || memcmp(reader->stored, "\xfe\xff", 2) == 0))
        return read_utf16(reader, file, size, error);
    for (; size; size = fread(reader->stored, 1, BLOCK_BYTES, file))
        if (!split_block(reader, reader->stored, size, error))
            return false;
    return true;
}

static bool read_file(Reader *reader, Error *error) {
    FILE *const file = fopen(reader->path, "rbe");
    if (!file)
        return fail_file(error, reader->path, "open", errno);
    const bool ok =
        read_blocks(reader, file, error) && (!ferror(file) || fail_file(error, reader->path, "read", errno));
    fclose(file);
    return ok;
}

bool text_lines_read(const char *path, const char *wanted, LineVisitor *visit, void *context, Error *error) {
    Reader reader = {.path = path, .wanted = wanted, .visit = visit, .context = context};
    return read_file(&reader, error) && (!reader.length || end_line(&reader, error));
}

bool text_read(const char *path, const char *wanted, size_t limit, Bytes *text, Error *error) {
    Reader reader = {.path = path, .wanted = wanted, .whole = text, .limit = limit};
    return read_file(&reader, error) && (bytes_append(text, "", 1) || fail_memory(error));
}
