#include "formats/csv_table.h"

#include "base/text.h"
#include "formats/csv_row.h"

#include <csv.h>

enum { CELL_GROWTH = 1 << 20 }; // libcsv's buffer grows by a fixed step

typedef struct {
    CsvTable *table;
    CsvSpan row; // its line is 0 between rows
    bool out_of_memory;
} Parser;

size_t csv_space_length(const char *text) {
    static const char *const wide[] = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x8b", "\xe3\x80\x80", UTF8_BOM};
    if (!(*text & 0x80))
        return *text && strchr(" \t\r\n", *text);
    for (size_t i = 0; i < LENGTH(wide); i++)
        if (strncmp(text, wide[i], strlen(wide[i])) == 0)
            return strlen(wide[i]);
    return 0;
}

void csv_squeeze(const char *cell, size_t length, char *copy, size_t size) {
    size_t used = 0;
    bool after_space = false;
    for (const char *at = cell; at < cell + length && used + 2 < size;) {
        const size_t space = csv_space_length(at);
        if (!space && after_space && used)
            copy[used++] = ' ';
        if (!space)
            copy[used++] = *at;
        after_space = space > 0;
        at += max_size(space, 1);
    }
    copy[used] = '\0';
}

// Returns the new length.
static size_t clean_cell(char *cell) {
    const char *in = cell;
    while (csv_space_length(in))
        in += csv_space_length(in);
    in += *in == '\'' && csv_looks_like_formula(in + 1);
    size_t length = 0;
    for (char *out = cell; *in;) {
        const size_t space = csv_space_length(in);
        in += in[0] == '\r' && in[1] == '\n';
        for (size_t i = 0; i < max_size(space, 1); i++, in++)
            *out++ = (char)(*in == '\r' ? '\n' : *in);
        length = space ? length : (size_t)(out - cell);
    }
    cell[length] = '\0';
    return length;
}

// Empty cells share the text's first byte.
static void end_cell(void *cell, size_t size, void *context) {
    Parser *const parser = context;
    CsvTable *const table = parser->table;
    const size_t length = size ? clean_cell(cell) : 0;
    parser->row.written++;
    for (; length && parser->row.count < parser->row.written; parser->row.count++) {
        const uint32_t start = parser->row.count + 1 == parser->row.written ? (uint32_t)table->text.size : 0;
        parser->out_of_memory |= !bytes_append(&table->starts, &start, sizeof start);
    }
    parser->out_of_memory |= length && !bytes_append(&table->text, cell, length + 1);
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    Parser *const parser = context;
    CsvTable *const table = parser->table;
    if (parser->row.count && !parser->out_of_memory) {
        parser->out_of_memory = !bytes_append(&table->spans, &parser->row, sizeof parser->row);
        table->rows += !parser->out_of_memory;
        table->columns = max_size(table->columns, parser->row.count);
    }
    parser->row = (CsvSpan){.first = (uint32_t)(table->starts.size / sizeof(uint32_t))};
}

// libcsv would also skip tabs.
static int is_blank(unsigned char byte) {
    return byte == ' ';
}

// Line by line, so that each row knows where it starts. A byte-order mark may start any, as files are joined with cat.
static bool parse_lines(Parser *parser, struct csv_parser *csv, const char *text, size_t max_rows) {
    for (uint32_t line = 1; *text && parser->table->rows < max_rows && !parser->out_of_memory; line++) {
        text += text_bom_length(text, strnlen(text, strlen(UTF8_BOM)));
        size_t length = strcspn(text, "\r\n");
        length += text[length] == '\r';
        length += text[length] == '\n';
        parser->row.line = parser->row.line ? parser->row.line : line;
        if (csv_parse(csv, text, length, end_cell, end_row, parser) != length)
            return false;
        text += length;
    }
    return csv_fini(csv, end_cell, end_row, parser) == 0;
}

bool csv_table_parse(CsvTable *table, const char *text, char delimiter, size_t max_rows, Error *error) {
    *table = (CsvTable){.delimiter = delimiter};
    struct csv_parser csv;
    if (!bytes_append(&table->text, "", 1) ||
        csv_init(&csv, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_APPEND_NULL) != 0)
        return fail_memory(error);
    csv_set_delim(&csv, (unsigned char)delimiter);
    csv_set_space_func(&csv, is_blank);
    csv_set_blk_size(&csv, min_size(strnlen(text, CELL_GROWTH) + 2, CELL_GROWTH));
    Parser parser = {.table = table};
    const bool parsed = parse_lines(&parser, &csv, text, max_rows);
    parser.out_of_memory |= !parsed && csv_error(&csv) != CSV_EPARSE;
    csv_free(&csv);
    if (parser.out_of_memory)
        return fail_memory(error);
    return parsed || fail_input(error,
                                "%u: a quotation mark in this row is not closed, or stands within a cell; put that "
                                "whole cell in \"...\", and double each \" in it",
                                parser.row.line);
}

void csv_table_free(CsvTable *table) {
    bytes_free(&table->text);
    bytes_free(&table->starts);
    bytes_free(&table->spans);
    *table = (CsvTable){0};
}

const char *csv_cell(const CsvTable *table, size_t row, size_t column) {
    const CsvSpan span = csv_span(table, row);
    const uint32_t *const starts = table->starts.data;
    return (const char *)table->text.data + (column < span.count ? starts[span.first + column] : 0);
}
