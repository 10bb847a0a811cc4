// report.html: one page of text and SVG, with no script and no outside request.
#pragma once

#include "data/data.h"
#include "net/net.h"
#include "trainer/report/curve.h"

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

// Everything is borrowed until report_close.
typedef struct {
    const char *folder;
    const Net *net;
    const char *device;      // its name, for people
    const char *config_text; // as in config.ini
    uint64_t first_step;     // steps done before this start
    uint64_t compared_after; // tests up to this step cannot be compared with later ones
    uint64_t total_steps;    // of the whole run; 0 if it has no end
    const Data *data;        // for the names of classes
} ReportSetup;

typedef struct {
    ReportSetup setup;
    Figure figures[MAX_HEADS + 4]; // with the total loss, the rate, the speed and the memory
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
// Prints `text` escaped, between two pieces of markup.
void html_print(FILE *out, const char *before, const char *text, const char *after);
