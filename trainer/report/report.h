// A run's report.html and TensorBoard events. Their memory and the page's size are bounded however long the run.
// A file that cannot be written gives one warning and never stops the run.
#pragma once

#include "trainer/folder/run_folder.h"
#include "trainer/report/page.h"

typedef struct Report Report;

// Renames a report.html that is not this run's to replace. A resumed run draws its own again from the logs.
bool report_make_room(const RunFolder *folder, bool resuming, Error *error);

// Takes the curves so far from the folder's logs, so call it once those are cut back to the checkpoint.
// NULL only if memory ran out.
Report *report_open(const ReportSetup *setup);
// The counts [label][prediction] of the newest test; call it before that test's report_add. The page shows a matrix for
// a few dozen classes and the commonest mistakes for more.
void report_confusion(Report *report, const uint32_t *counts, size_t classes);
// One new line of either log. Rewrites the page if that is some seconds old.
void report_add(Report *report, const json_t *line);
// Writes the page with how the run ended ("finished", "stopped by SIGTERM", an error's message), and frees. Takes NULL.
void report_close(Report *report, const char *outcome);
