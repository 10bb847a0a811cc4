#include "formats/csv_row.h"

#include "base/text.h"

#include <csv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FLOAT_DIGITS = 7 };

// A signed whole number, such as the class -1, is no formula.
bool csv_looks_like_formula(const char *text) {
    text +=
        strspn(text, " '"); // spreadsheets may trim spaces; an apostrophe of the user's must survive being read back
    if (!*text || !strchr("=+-@\t\r\n", *text))
        return false;
    return !strchr("+-", *text) || !text[1] || text[1 + strspn(text + 1, "0123456789")];
}

static void start_cell(CsvRow *row) {
    if (row->cells++)
        fputc(',', row->out);
}

bool csv_row_text(CsvRow *row, const char *text) {
    char *const utf8 = text_as_utf8(text);
    char *cell = NULL;
    const bool ok = utf8 && asprintf(&cell, "%s%s", csv_looks_like_formula(utf8) ? "'" : "", utf8) >= 0;
    free(utf8);
    if (!ok)
        return false;
    start_cell(row);
    // Semicolons and tabs part the cells in some locales.
    if (strpbrk(cell, ",;\t\"\r\n") || cell[0] == ' ')
        csv_fwrite(row->out, cell, strlen(cell));
    else
        fputs(cell, row->out);
    free(cell);
    return true;
}

static void put_number(CsvRow *row, double number, int digits) {
    start_cell(row);
    if (!isnan(number))
        fprintf(row->out, "%.*g", digits, number);
}

void csv_row_number(CsvRow *row, double number) {
    put_number(row, number, FLOAT_DIGITS);
}

void csv_row_quantity(CsvRow *row, double number, double deviation) {
    const double whole = log10(fabs(number)) + 1, known = FLOAT_DIGITS + log10(fabs(number) / deviation);
    put_number(row, number, (int)fmin(fmax(fmax(whole, known), FLOAT_DIGITS), DBL_DIG));
}

void csv_row_end(CsvRow *row) {
    fputc('\n', row->out);
    row->cells = 0;
}
