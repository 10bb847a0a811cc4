// report.html: one page of text and SVG, with no script and no outside request.
#pragma once

#include "trainer/report/curve.h"
#include "trainer/report/report.h"

#include <stdio.h>

#define PAGE_TITLE_END " - ctrain</title>"

typedef enum { SERIES_TRAIN, SERIES_TEST, SERIES_AVERAGED, SERIES_COUNT } Series;
typedef enum { UNIT_LOSS, UNIT_SHARE, UNIT_PLAIN, UNIT_BYTES } Unit;

// A field of metrics.jsonl.
typedef struct {
    const char *field, *title;
    Unit unit;
    Curve curves[SERIES_COUNT];
} Figure;

enum { MATRIX_CLASSES = 32, LISTED_MISTAKES = 20 };

typedef struct {
    size_t label, prediction;
    uint32_t count;
    uint64_t label_total;
} Mistake;

typedef struct {
    size_t classes;                                   // 0 before the first test
    uint32_t matrix[MATRIX_CLASSES * MATRIX_CLASSES]; // for few classes: [label][prediction]
    Mistake mistakes[LISTED_MISTAKES];                // for more: the commonest first
    size_t mistake_count;
} Confusion;

typedef struct {
    ReportSetup setup;
    Figure *figures;
    size_t figure_count;
    Confusion confusion;
    double step, epoch, seconds; // of the newest line
} Page;

// `outcome` is NULL while the run goes on.
void page_print(FILE *out, const Page *page, const char *outcome);

// chart.c
void chart_print(FILE *out, const Figure *figure);
typedef struct {
    char text[32];
} ValueText;
ValueText value_format(double value, Unit unit);
void html_print_text(FILE *out, const char *text);
