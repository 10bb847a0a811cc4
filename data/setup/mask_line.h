// One line of the `classes` file of masks.
#pragma once

#include "formats/image_types.h"

enum { ANY_OTHER_VALUE = INT32_MAX };

typedef struct {
    const char *start;
    size_t length;
} Span;

typedef struct {
    Span name; // in the line's text
    bool has_value, is_colour;
    MaskValue value; // or ANY_OTHER_VALUE
    bool has_id;     // a table gives the class a number beside its colour
    MaskValue id;
} MaskLine;

// What the lines so far have shown. Zeroed, there were none.
typedef struct {
    bool started;
    char delimiter; // of a table whose headings name the columns below; otherwise 0
    size_t name_column, colour_columns[3];
    size_t id_column; // if it has none, a place past the headings
} MaskLines;

// False for a blank line, a comment, or a first line of headings.
bool mask_line_parse(MaskLines *lines, const char *text, MaskLine *line);
// Whether a first line is one word such as `class` or `names:`.
bool mask_line_is_title(const char *text);
bool mask_line_is_ignored(const MaskLine *line);
