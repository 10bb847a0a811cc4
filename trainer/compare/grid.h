// A table of users' texts, for a terminal or a page. Row 0 and column 0 are headings.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <stdio.h>

// Set `rows`, and zero the rest.
typedef struct {
    size_t rows;
    Bytes cells; // char *, column by column
    bool failed; // memory ran out
} Grid;

// Fills the next cell, going down each column in turn.
void grid_add(Grid *grid, const char *format, ...) PRINTF_LIKE(2);
void grid_free(Grid *grid);

// Turns the grid on its side if `may_turn` and that is narrower. Control characters are shown as in messages.
// False if memory ran out.
bool grid_print_text(FILE *out, const Grid *grid, bool may_turn);
void grid_print_html(FILE *out, const Grid *grid, bool may_turn);
