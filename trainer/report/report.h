// A run's report.html and TensorBoard events. Their memory and the page's size are bounded however long the run.
// A file that cannot be written gives one warning and never stops the run.
#pragma once

#include "trainer/folder/run_folder.h"
#include "trainer/report/page.h"
#include "trainer/report/test_view.h"

typedef struct Report Report;

// Renames a report.html that is not this run's to replace. A resumed run draws its own again from the logs.
bool report_make_room(const RunFolder *folder, bool resuming, Error *error);

// Takes the curves so far from the folder's logs, so call it once those are cut back to the checkpoint.
// NULL only if memory ran out.
Report *report_open(const ReportSetup *setup);
// For a run that has nothing left to do: writes the page if a kill left it unfinished.
void report_complete(const ReportSetup *setup, const char *outcome);

// The first training batch of this start, which is only read.
void report_batch(Report *report, const BatchLayout *layout, void *batch, size_t count);
// Call it before that test's report_add and checkpoint. `may_be_best` if best.safetensors may come to lead to its step.
// `findings` may be NULL.
void report_test(Report *report, uint64_t step, const Findings *findings, bool may_be_best);
// Call it once a checkpoint and its links are written.
void report_checkpoint(Report *report);
// One new line of either log. Rewrites the page if that is some seconds old.
void report_add(Report *report, const json_t *line);
// Writes the page with how the run ended ("finished", "stopped by SIGTERM", an error's message), and frees. Takes NULL.
void report_close(Report *report, const char *outcome);
