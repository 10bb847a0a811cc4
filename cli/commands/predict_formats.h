// The forms in which answers are written.
#pragma once

#include "cli/commands/predict_answer.h"

#include <stdio.h>

typedef struct {
    const Prediction *answer;
    size_t top_k;
    FILE *out;
    FILE *index; // of a format that has one
    size_t rows; // so far
} Sheet;

// The functions are false if memory ran out. A failure to write shows in a stream's error flag.
typedef struct {
    const char *ending;
    const char *index_ending; // replaces `ending` in the name of a second file, which says what each row is; or NULL
    bool (*begin)(const Sheet *); // or NULL
    bool (*row)(const Sheet *, const char *file);
    void (*end)(const Sheet *); // or NULL
} SheetFormat;

extern const SheetFormat sheet_as_text, sheet_as_json, sheet_as_csv, sheet_as_npy;
