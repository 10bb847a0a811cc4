#include "trainer/report/report.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/tensorboard.h"
#include "trainer/metrics.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_SECONDS = 10 };

struct Report {
    Page page;
    RunPath events_path;
    FILE *events;      // NULL once writing has failed
    double next_write; // on clock_seconds
    bool warned;       // about the page
};

static void add_figure(Page *page, const char *field, const char *title, Unit unit) {
    Figure *figure = &page->figures[page->figure_count++];
    figure->field = field;
    figure->title = title;
    figure->unit = unit;
}

// A net's only loss would repeat the total.
static void list_figures(Page *page) {
    const Net *net = page->setup.net;
    add_figure(page, "loss", "loss", UNIT_LOSS);
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (layer_is(head, TRAIT_METRIC) || net->loss_count > 1)
            add_figure(page, head->name, head->name, layer_is(head, TRAIT_METRIC) ? UNIT_SHARE : UNIT_LOSS);
    }
    add_figure(page, "learning_rate", "learning rate", UNIT_PLAIN);
    add_figure(page, "samples_per_second", "samples a second", UNIT_PLAIN);
    add_figure(page, "memory_bytes", "memory", UNIT_BYTES);
}

static void add_series(Page *page, Series series, const json_t *fields) {
    for (Figure *figure = page->figures; figure < page->figures + page->figure_count; figure++) {
        const json_t *value = json_object_get(fields, figure->field);
        if (!json_is_number(value) ||
            (series != SERIES_TRAIN && figure->unit != UNIT_LOSS && figure->unit != UNIT_SHARE))
            continue;
        Curve *curve = &figure->curves[series];
        const double border = (double)page->setup.compared_after;
        const bool anew = series != SERIES_TRAIN && curve->last.step <= border && page->step > border;
        curve_add(curve, page->step, json_number_value(value));
        if (anew)
            curve->least = curve->most = curve->last;
    }
}

static void add_to_page(Page *page, const json_t *line) {
    page->step = json_number_value(json_object_get(line, "step"));
    page->epoch = json_number_value(json_object_get(line, "epoch"));
    page->seconds = json_number_value(json_object_get(line, "seconds"));
    add_series(page, metrics_is_test(line) ? SERIES_TEST : SERIES_TRAIN, line);
    add_series(page, SERIES_AVERAGED, json_object_get(line, "averaged"));
}

// Merges the two logs by step.
static void read_history(Page *page) {
    static const char *const names[] = {LOG_NAME, STOPS_NAME};
    FILE *logs[LENGTH(names)];
    json_t *lines[LENGTH(names)];
    for (size_t i = 0; i < LENGTH(names); i++) {
        logs[i] = fopen(run_folder_path(page->setup.folder, names[i]).text, "re");
        lines[i] = logs[i] ? metrics_read_line(logs[i]) : NULL;
    }
    while (lines[0] || lines[1]) {
        const size_t next = !lines[0] || (lines[1] && metrics_step(lines[1]) < metrics_step(lines[0]));
        add_to_page(page, lines[next]);
        json_decref(lines[next]);
        lines[next] = metrics_read_line(logs[next]);
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        if (logs[i])
            fclose(logs[i]);
}

bool report_make_room(const RunFolder *folder, bool resuming, Error *error) {
    char start[16384];
    const size_t size = file_read_start(run_folder_file(folder, REPORT_NAME).text, start, sizeof start);
    return (resuming && memmem(start, size, PAGE_TITLE_END, strlen(PAGE_TITLE_END))) ||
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
            !tensorboard_scalar(report->events, now, (uint64_t)report->page.step, tag, (float)json_number_value(value)))
            return false;
    }
    return true;
}

static void write_page(Report *report, const char *outcome) {
    AtomicFile file;
    Error error;
    bool done = atomic_file_open(&file, run_folder_path(report->page.setup.folder, REPORT_NAME).text, &error);
    if (done) {
        page_print(file.stream, &report->page, outcome);
        done = atomic_file_commit(&file, &error);
    }
    if (!done && !report->warned)
        log_warning("%s; the run goes on", error.message);
    report->warned |= !done;
    report->next_write = clock_seconds() + PAGE_SECONDS;
}

Report *report_open(const ReportSetup *setup) {
    Report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    report->page.setup = *setup;
    open_events(report);
    list_figures(&report->page);
    read_history(&report->page);
    return report;
}

// Keeps the list sorted, the earlier of equals first.
static void add_mistake(Confusion *confusion, Mistake mistake) {
    size_t place = confusion->mistake_count;
    for (; place > 0 && confusion->mistakes[place - 1].count < mistake.count; place--)
        if (place < LISTED_MISTAKES)
            confusion->mistakes[place] = confusion->mistakes[place - 1];
    if (place < LISTED_MISTAKES)
        confusion->mistakes[place] = mistake;
    confusion->mistake_count = min_size(confusion->mistake_count + 1, LISTED_MISTAKES);
}

void report_confusion(Report *report, const uint32_t *counts, size_t classes) {
    Confusion *confusion = &report->page.confusion;
    confusion->classes = classes;
    confusion->mistake_count = 0;
    if (classes <= MATRIX_CLASSES) {
        memcpy(confusion->matrix, counts, classes * classes * sizeof *counts);
        return;
    }
    for (size_t label = 0; label < classes; label++) {
        const uint32_t *row = counts + label * classes;
        uint64_t total = 0;
        for (size_t i = 0; i < classes; i++)
            total += row[i];
        for (size_t i = 0; i < classes; i++)
            if (i != label && row[i])
                add_mistake(confusion, (Mistake){label, i, row[i], total});
    }
}

void report_add(Report *report, const json_t *line) {
    add_to_page(&report->page, line);
    if (report->events)
        finish_events(report, write_scalars(report, metrics_is_test(line) ? "test" : "train", line) &&
                                  write_scalars(report, "averaged", json_object_get(line, "averaged")));
    if (clock_seconds() >= report->next_write)
        write_page(report, NULL);
}

void report_close(Report *report, const char *outcome) {
    if (!report)
        return;
    write_page(report, outcome ? outcome : "ended");
    if (report->events)
        fclose(report->events);
    free(report);
}
