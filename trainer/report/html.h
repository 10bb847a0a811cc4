// What the pages share: their style, and text and numbers as markup. A page has no script and makes no request.
#pragma once

#include "base/common.h"

#include <stdio.h>

#define HTML_TITLE_END " - ctrain</title>"

enum { HTML_NAME_BYTES = 160 };

// Everything up to and with the heading. A page that `refreshes` loads itself again from time to time.
void html_begin(FILE *out, const char *title, bool refreshes);
void html_end(FILE *out);

// Prints a user's text, escaped, in about `limit` bytes at most: a longer one loses its middle. NULL prints nothing.
void html_print_text(FILE *out, const char *text, size_t limit);
// The same for a name, between two pieces of markup.
void html_print(FILE *out, const char *before, const char *name, const char *after);

typedef enum {
    UNIT_LOSS,
    UNIT_SHARE,  // 0 to 1, shown in per cent
    UNIT_LABELS, // an error in the labels' own units
    UNIT_PLAIN,
    UNIT_BYTES,
} Unit;

typedef struct {
    char text[32];
} ValueText;

// To four digits, or to `digits`: "97.25%", "12.5k", "1.5 GiB".
ValueText value_format(double value, Unit unit);
ValueText value_format_digits(double value, Unit unit, int digits);
// "431,080"
ValueText count_format(double count);
// "1:05:09"
ValueText duration_format(double seconds);
