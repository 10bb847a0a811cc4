// A run's report.html and TensorBoard events. Their memory and the page's size are bounded however long the run.
// A file that cannot be written gives one warning and never stops the run.
#pragma once

#include "net/net.h"

#include <jansson.h>

// Everything is borrowed until report_close.
typedef struct {
    const char *folder;
    const Net *net;
    const char *device;             // its name, for people
    const char *config_text;        // as in config.ini
    uint64_t first_step;            // steps done before this start
    uint64_t compared_after;        // tests up to this step cannot be compared with later ones
    uint64_t total_steps;           // of the whole run; 0 if it has no end
    const char *const *class_names; // or NULL
    size_t class_name_count;
} ReportSetup;

typedef struct Report Report;

// Whether the file is a page that a run wrote.
bool report_recognise(const char *path);

// Takes the curves so far from the folder's logs, so call it once those are cut back to the checkpoint.
// NULL only if memory ran out.
Report *report_open(const ReportSetup *setup, Error *error);
// The counts [label][prediction] of the newest test; call it before that test's report_add. The page shows a matrix for
// a few dozen classes and the commonest mistakes for more.
void report_confusion(Report *report, const uint32_t *counts, size_t classes);
// One new line of either log. Rewrites the page if that is some seconds old.
void report_add(Report *report, const json_t *line);
// Writes the page with how the run ended ("finished", "stopped by SIGTERM", an error's message), and frees. Takes NULL.
void report_close(Report *report, const char *outcome);
