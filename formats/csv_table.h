// The cells of a CSV file, as libcsv parses them.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { CSV_MAX_BYTES = 1 << 30 };

// Zeroed, it is empty. Rows without a filled cell are left out, as are the empty cells that end a row.
typedef struct {
    char delimiter;
    size_t rows, columns; // the latter of the widest row
    Bytes text;           // the cells, each ended by a NUL
    Bytes starts;         // uint32_t: of each cell in `text`
    Bytes spans;          // CsvSpan, for each row
} CsvTable;

typedef struct {
    uint32_t first, count; // in CsvTable.starts
    uint32_t written;      // the cells, with the empty ones at the end
    uint32_t line;         // on which the row starts, from 1
} CsvSpan;

// Parses up to CSV_MAX_BYTES of text, and stops after `max_rows`. A cell loses its outer spaces and the apostrophe that
// csv_row_text adds, and its line breaks become '\n'. A message starts with the line's number. The rows before a fault
// are kept, so free the table also after a failure.
bool csv_table_parse(CsvTable *table, const char *text, char delimiter, size_t max_rows, Error *error);
void csv_table_free(CsvTable *table);

static inline CsvSpan csv_span(const CsvTable *table, size_t row) {
    return ((const CsvSpan *)table->spans.data)[row];
}

// Empty past the end of the row.
const char *csv_cell(const CsvTable *table, size_t row, size_t column);
// The bytes of the space that the text starts with, or 0. No-break and invisible spaces count, and line breaks.
size_t csv_space_length(const char *text);
// Copies `length` bytes of a cell without the outer spaces, and with one plain space for each run of inner ones. Cuts
// what does not fit into `size`.
void csv_squeeze(const char *cell, size_t length, char *copy, size_t size);
