// report.html: one page of under 1 MiB, whatever the run.
#pragma once

#include "data/data.h"
#include "trainer/report/history.h"

// Everything is borrowed until report_close.
typedef struct {
    const char *folder;
    const Net *net;
    const char *device;      // its name, for people; or NULL
    const char *config_text; // as in config.ini
    const char *weights;     // that a new run starts from, or NULL
    bool resuming;
    uint64_t first_step;     // steps done before this start
    uint64_t compared_after; // as in History
    uint64_t total_steps;    // of the whole run; 0 if it has no end
    Data *data;
    bool bgr;              // the order of the records' colours
    uint64_t test_records; // their data_fingerprint
} ReportSetup;

typedef struct {
    ReportSetup setup;
    History history;
    json_t *notes; // as in notes.h
} Page;

// `outcome` is NULL while the run goes on.
void page_print(FILE *out, const Page *page, const char *outcome);

typedef enum { PAGE_MISSING, PAGE_RUNNING, PAGE_FINISHED, PAGE_STOPPED, PAGE_FAILED } PageState;
extern const char *const page_state_names[];
// What a folder's page says of its run. A file that no run wrote counts as missing.
PageState page_state(const char *folder);
