#include "trainer/report/report.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/json_fields.h"
#include "formats/tensorboard.h"
#include "trainer/metrics.h"
#include "trainer/process.h"
#include "trainer/report/batch_view.h"
#include "trainer/report/notes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_SECONDS = 10 };

struct Report {
    Page page;
    RunPath events_path;
    FILE *events;      // NULL once writing has failed
    double next_write; // on clock_seconds
    bool awaits_link;  // a new best test has no checkpoint yet
    bool warned;       // about the page or the notes
};

bool report_make_room(const RunFolder *folder, bool resuming, Error *error) {
    return (resuming && page_state(folder->path) != PAGE_MISSING) ||
           run_folder_set_aside(folder, REPORT_NAME, "kept", error);
}

static double unix_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void finish_events(Report *report, bool written) {
    if (written && fflush(report->events) == 0)
        return;
    log_warning("%s: cannot write: %s; the run goes on without TensorBoard events", report->events_path.text,
                strerror(errno));
    if (report->events)
        fclose(report->events);
    report->events = NULL;
}

// Each start writes a new file, since nothing after a half-written record can be read. TensorBoard reads them in name
// order.
static void open_events(Report *report) {
    const double now = unix_seconds();
    char name[64];
    snprintf(name, sizeof name, "events.out.tfevents.%.6f.ctrain", now);
    report->events_path = run_folder_path(report->page.setup.folder, name);
    report->events = fopen(report->events_path.text, "wbxe");
    finish_events(report, report->events && tensorboard_start(report->events, now, report->page.setup.first_step + 1));
}

static bool write_scalars(Report *report, const char *group, const json_t *fields) {
    const double now = unix_seconds();
    const char *field;
    json_t *value;
    json_object_foreach((json_t *)fields, field, value) {
        char tag[NET_MAX_NAME + 32];
        snprintf(tag, sizeof tag, "%s/%s", group, field);
        if (json_is_number(value) && strcmp(field, "step") != 0 &&
            !tensorboard_scalar(report->events, now, (uint64_t)report->page.history.step, tag,
                                (float)json_number_value(value)))
            return false;
    }
    return true;
}

static void warn_once(Report *report, const Error *error) {
    if (!report->warned)
        log_warning("%s; the run goes on", error->message);
    report->warned = true;
}

static void write_page(Report *report, const char *outcome) {
    AtomicFile file;
    Error error;
    const bool open = atomic_file_open(&file, run_folder_path(report->page.setup.folder, REPORT_NAME).text, &error);
    if (open)
        page_print(file.stream, &report->page, outcome);
    if (!open || !atomic_file_commit(&file, &error))
        warn_once(report, &error);
    report->next_write = clock_seconds() + PAGE_SECONDS;
}

static void write_notes(Report *report) {
    Error error;
    json_object_set_new(report->page.notes, "process", json_string(process_own_name().text));
    if (!notes_write(report->page.setup.folder, report->page.notes, &error))
        warn_once(report, &error);
}

static void add_line(const json_t *line, void *history) {
    history_add(history, line);
}

static Report *read_report(const ReportSetup *setup) {
    Report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    Page *page = &report->page;
    page->setup = *setup;
    page->notes = setup->resuming ? notes_read(setup->folder) : json_object();
    char *weights = setup->weights ? path_absolute(setup->weights) : NULL;
    if (weights)
        json_object_set_new(page->notes, "weights", json_from_text(weights));
    free(weights);
    notes_rewind(page->notes, setup->first_step);
    page->history.compared_after = setup->compared_after;
    history_start(&page->history, setup->net);
    history_visit_logs(setup->folder, add_line, &page->history);
    return report;
}

Report *report_open(const ReportSetup *setup) {
    Report *report = read_report(setup);
    if (report)
        open_events(report);
    return report;
}

void report_complete(const ReportSetup *setup, const char *outcome) {
    const PageState state = page_state(setup->folder);
    if (state == PAGE_MISSING || state == PAGE_RUNNING)
        report_close(read_report(setup), outcome);
}

void report_batch(Report *report, const BatchLayout *layout, void *batch, size_t count) {
    const ReportSetup *setup = &report->page.setup;
    json_object_set_new(report->page.notes, "batch",
                        batch_view_make((ShownBatch){layout, batch, count, setup->bgr}, setup->net, setup->data,
                                        setup->first_step + 1));
    write_notes(report);
    write_page(report, NULL);
}

void report_test(Report *report, uint64_t step, const Findings *findings, bool may_be_best) {
    const Page *page = &report->page;
    if (!may_be_best && notes_best_test(page->notes, page->setup.folder))
        return;
    report->awaits_link = may_be_best;
    json_t *view = test_view_make(step, findings, page->setup.data, page->setup.bgr);
    json_object_set_new(view, "records", metrics_id(page->setup.test_records));
    notes_add_test(page->notes, page->setup.folder, view);
    write_notes(report);
}

void report_add(Report *report, const json_t *line) {
    history_add(&report->page.history, line);
    if (report->events)
        finish_events(report, write_scalars(report, metrics_is_test(line) ? "test" : "train", line) &&
                                  write_scalars(report, "averaged", json_object_get(line, "averaged")));
    if (!report->awaits_link && clock_seconds() >= report->next_write)
        write_page(report, NULL);
}

void report_checkpoint(Report *report) {
    if (report->awaits_link)
        write_page(report, NULL);
    report->awaits_link = false;
}

void report_close(Report *report, const char *outcome) {
    if (!report)
        return;
    write_page(report, outcome ? outcome : "ended");
    if (report->events)
        fclose(report->events);
    json_decref(report->page.notes);
    free(report);
}
