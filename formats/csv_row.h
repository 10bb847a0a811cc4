// Writes rows of a CSV file: UTF-8, with commas and decimal points. A failure shows in the stream's error flag.
#pragma once

#include "base/common.h"

#include <stdio.h>

// Start with the stream, and the rest zeroed.
typedef struct {
    FILE *out;
    size_t cells; // so far in this row
} CsvRow;

// Text that a spreadsheet would run as a formula gets an apostrophe before it. False if memory ran out.
bool csv_row_text(CsvRow *row, const char *text);
// With up to seven digits. NaN is an empty cell.
void csv_row_number(CsvRow *row, double number);
// A number of a column with this standard deviation, of which a float holds seven digits. It gets as many more as it is
// larger than that, and keeps its whole part, up to 15 digits.
void csv_row_quantity(CsvRow *row, double number, double deviation);
// Starts the next row.
void csv_row_end(CsvRow *row);

// Whether csv_row_text would put an apostrophe before this text.
bool csv_looks_like_formula(const char *text);
