// Values with variables and arithmetic, such as `multiple($expand * $channels, 8)`. docs/blocks.md has the grammar.
#pragma once

#include "base/error.h"

enum { EXPRESSION_MAX_DEPTH = 32 }; // of brackets and signs

typedef struct {
    const char *name; // without the $; NULL if the place is not in use
    char *text;
} Variable;

typedef struct {
    const Variable *variables; // a later one hides an earlier one of its name
    size_t count;
    size_t repetition, repetitions; // for each(...); both 0 without `repeat`
    size_t *bytes_read;             // grows by the length of each variable that is read
} Bindings;

// The value of a text that has a $ or calls a function, or else a copy of the text. The caller frees it. NULL on
// failure. No message here names a place.
char *expression_evaluate(const char *text, const Bindings *bindings, Error *error);
// The text is evaluated in any case. True is 1, and false is 0.
bool expression_number(const char *text, const Bindings *bindings, double *number, Error *error);
// The variable that is the whole text, as in "$skip"; or NULL.
const Variable *expression_lone_variable(const char *text, const Bindings *bindings);
// Whether it has each(...) or $index.
bool expression_varies(const char *text);

// The length of the variable's name that the text starts with.
size_t expression_name_length(const char *text);
