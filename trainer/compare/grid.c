#include "trainer/compare/grid.h"

#include "base/text.h"
#include "trainer/report/html.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { GAP = 2, CELL_BYTES = 512 };

// A grid, perhaps on its side.
typedef struct {
    const Grid *grid;
    bool turned;
    size_t rows, columns;
} View;

static size_t cell_count(const Grid *grid) {
    return grid->cells.size / sizeof(char *);
}

void grid_add(Grid *grid, const char *format, ...) {
    char raw[CELL_BYTES], shown[CELL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_escape_controls(raw, shown, sizeof shown);
    char *text = text_as_utf8(shown);
    if (text && bytes_append(&grid->cells, &text, sizeof text))
        return;
    free(text);
    grid->failed = true;
}

void grid_free(Grid *grid) {
    for (size_t i = 0; i < cell_count(grid); i++)
        free(((char **)grid->cells.data)[i]);
    bytes_free(&grid->cells);
}

static const char *cell(View view, size_t row, size_t column) {
    return (
        (char **)view.grid->cells.data)[view.turned ? row * view.grid->rows + column : column * view.grid->rows + row];
}

// In a terminal's columns. A byte counts as one where the system lacks the locale.
static size_t text_width(const char *text) {
    static locale_t utf8;
    utf8 = utf8 ? utf8 : newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    const locale_t before = uselocale(utf8);
    wchar_t wide[4 * CELL_BYTES];
    const size_t count = mbstowcs(wide, text, LENGTH(wide));
    const int width = count <= LENGTH(wide) ? wcswidth(wide, count) : -1;
    uselocale(before);
    return width < 0 ? strlen(text) : (size_t)width;
}

static size_t column_width(View view, size_t column) {
    size_t width = 0;
    for (size_t row = 0; row < view.rows; row++)
        width = max_size(width, text_width(cell(view, row, column)));
    return width;
}

static size_t view_width(View view) {
    size_t width = 0;
    for (size_t column = 0; column < view.columns; column++)
        width += column_width(view, column) + GAP;
    return width;
}

static View choose_view(const Grid *grid, bool may_turn) {
    const size_t columns = cell_count(grid) / grid->rows;
    const View upright = {grid, false, grid->rows, columns}, turned = {grid, true, columns, grid->rows};
    return may_turn && view_width(turned) < view_width(upright) ? turned : upright;
}

bool grid_print_text(FILE *out, const Grid *grid, bool may_turn) {
    const View view = choose_view(grid, may_turn);
    size_t *widths = calloc(max_size(view.columns, 1), sizeof *widths);
    for (size_t column = 0; widths && column < view.columns; column++)
        widths[column] = column_width(view, column);
    for (size_t row = 0; widths && row < view.rows; row++) {
        fprintf(out, "%s%*s", cell(view, row, 0), (int)(widths[0] - text_width(cell(view, row, 0))), "");
        for (size_t column = 1; column < view.columns; column++) {
            const char *text = cell(view, row, column);
            fprintf(out, "%*s%s", (int)(GAP + widths[column] - text_width(text)), "", text);
        }
        fputc('\n', out);
    }
    const bool ok = widths != NULL;
    free(widths);
    return ok;
}

void grid_print_html(FILE *out, const Grid *grid, bool may_turn) {
    const View view = choose_view(grid, may_turn);
    fputs("<div class=\"card\"><table class=\"list runs\">", out);
    for (size_t row = 0; row < view.rows; row++) {
        html_print(out, "<tr><th class=\"name\">", cell(view, row, 0), "</th>");
        for (size_t column = 1; column < view.columns; column++)
            html_print(out, row ? "<td>" : "<th>", cell(view, row, column), row ? "</td>" : "</th>");
        fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
}
