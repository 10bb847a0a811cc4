// A run's logs as curves, in bounded memory.
#pragma once

#include "net/net.h"
#include "trainer/report/curve.h"
#include "trainer/report/html.h"

#include <jansson.h>

typedef enum { SERIES_TRAIN, SERIES_TEST, SERIES_AVERAGED, SERIES_COUNT } Series;
extern const char *const series_names[SERIES_COUNT];

// A field of metrics.jsonl.
typedef struct {
    const char *field, *title;
    Unit unit;
    bool judges; // a loss or metric, which tests measure too
    bool rises;  // higher is better
    Curve curves[SERIES_COUNT];
} Figure;

typedef struct {
    Figure figures[MAX_HEADS + 4]; // with the total loss, the rate, the speed and the memory
    size_t figure_count;
    double step, epoch, seconds; // of the newest line

    // The caller may set these two before the first line.
    uint64_t compared_after; // tests up to this step cannot be compared with later ones
    bool by_epoch;           // the curves go by epochs, not steps
} History;

// Lists the net's figures in a zeroed History, which then borrows their names.
void history_start(History *history, const Net *net);
void history_add(History *history, const json_t *line);
// NULL if there is none.
const Figure *history_figure(const History *history, const char *field);

// Calls `visit` with each line of a run's two logs, in the order of their steps.
typedef void LineVisitor(const json_t *line, void *context);
void history_visit_logs(const char *folder, LineVisitor *visit, void *context);
