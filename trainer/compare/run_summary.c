#include "trainer/compare/run_summary.h"

#include "base/file.h"
#include "formats/json_fields.h"
#include "layers/registry.h"
#include "net/build.h"
#include "trainer/folder/run_folder.h"
#include "trainer/metrics.h"
#include "trainer/process.h"
#include "trainer/report/notes.h"
#include "trainer/report/page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool find_newest_step(const RunFolder *folder, const char *name, void *newest, Error *error) {
    (void)folder;
    (void)error;
    uint64_t step = 0;
    if (run_folder_checkpoint_step(name, &step) && step > *(uint64_t *)newest)
        *(uint64_t *)newest = step;
    return true;
}

static bool read_stored_config(RunSummary *run) {
    const RunPath path = run_folder_path(run->folder, run_folder_checkpoint_name(run->step).text);
    Checkpoint checkpoint;
    Error ignored;
    const bool found = checkpoint_open(&checkpoint, path.text, &ignored) == CHECKPOINT_SOUND &&
                       checkpoint_config(&checkpoint, &run->session.config, &ignored);
    checkpoint_close(&checkpoint);
    return found;
}

// The run's own config.ini is the newest word. One that may have been edited gives way to the newest checkpoint's.
static bool read_config(RunSummary *run, Error *error) {
    Config *config = &run->session.config;
    const RunPath path = run_folder_path(run->folder, CONFIG_NAME);
    if (!run_folder_visit(&(RunFolder){.path = run->folder}, find_newest_step, &run->step, error))
        return false;
    if (!run_folder_has_own_config(run->folder) && read_stored_config(run))
        return true;
    return config_read(config, path.text, error);
}

// Those of -w are in no config.
static bool take_start_weights(RunSummary *run, Error *error) {
    json_t *notes = notes_read(run->folder);
    const char *path = json_text_of(notes, "weights");
    Config *config = &run->session.config;
    const bool ok = !path || config_entry(config_section(config, "train"), "weights") ||
                    config_set(config, "train", "weights", path, error);
    json_decref(notes);
    return ok;
}

bool run_summary_open(RunSummary *run, const char *folder, Error *error) {
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    if (!(run->folder = strndup(folder, length)))
        return fail_memory(error);
    if (!path_is_folder(folder))
        return fail_input(error, "%s: is no folder; name the folders of runs, as `ctrain -o` did", folder);
    if (!path_exists_in(folder, LOG_NAME))
        return fail_input(error, "%s: holds no run, since it has no " LOG_NAME "; for the runs within it, write %s/*",
                          folder, run->folder);
    if (!read_config(run, error))
        return false;
    Session *session = &run->session;
    Config *config = &session->config;
    if (!take_start_weights(run, error))
        return false;
    for (size_t i = 0; i < config->section_count; i++)
        config->sections[i].silent = true; // the run has had its warnings
    const ConfigSection *data = config_section(config, "data");
    if (!config_entry(data, "shape"))
        return fail_input(error, "%s: is not as the run wrote it, since [data] has no `shape`; restore it",
                          config->file);
    return train_options_parse(&session->train, config, false, error) && settings_parse(data, &run->data, error) &&
           net_build_with(&session->net, &layer_registry, config, run->data.shape, run->data.label_kind == LABELS_MASK,
                          error) &&
           monitor_choose(&run->monitor, session, true, error);
}

typedef struct {
    RunSummary *run;
    CheckpointLabel best;
    bool met_best;
} Reader;

static void keep_line(json_t **kept, const json_t *line) {
    json_decref(*kept);
    *kept = json_incref((json_t *)line);
}

static void read_line(const json_t *line, void *context) {
    Reader *reader = context;
    RunSummary *run = reader->run;
    history_add(&run->history, line);
    if (!metrics_is_test(line)) {
        keep_line(&run->train_line, line);
        return;
    }
    const double figure = monitor_figure(run->monitor, line), best = monitor_figure(run->monitor, run->best_line);
    const bool linked = reader->best.readable && metrics_step(line) == reader->best.step;
    if (linked || (!reader->met_best && (isnan(best) || monitor_is_better(run->monitor, figure, best))))
        keep_line(&run->best_line, line);
    reader->met_best |= linked;
}

// The process comes first, since it writes how the run ended before it goes.
static const char *find_state(const char *folder, const json_t *notes) {
    const ProcessState process = process_state(json_text_of(notes, "process"));
    const PageState page = page_state(folder);
    if (page != PAGE_RUNNING && page != PAGE_MISSING)
        return page_state_names[page];
    if (process == PROCESS_ALIVE)
        return page_state_names[PAGE_RUNNING];
    return process == PROCESS_GONE && page == PAGE_RUNNING ? "killed" : page_state_names[PAGE_MISSING];
}

void run_summary_read_logs(RunSummary *run, bool by_epoch) {
    json_t *notes = notes_read(run->folder);
    run->state = find_state(run->folder, notes);
    run->history.by_epoch = by_epoch;
    history_start(&run->history, &run->session.net);
    Reader reader = {run, checkpoint_label(run_folder_path(run->folder, BEST_NAME).text), false};
    history_visit_logs(run->folder, read_line, &reader);
    run->step = max_size(run->step, (uint64_t)run->history.step);
    const json_t *test = run->best_line ? notes_test_at(notes, metrics_step(run->best_line)) : NULL;
    run->records = json_incref(json_object_get(test, "records"));
    json_decref(notes);
}

void run_summary_close(RunSummary *run) {
    json_decref(run->records);
    json_decref(run->best_line);
    json_decref(run->train_line);
    net_free(&run->session.net);
    config_free(&run->session.config);
    free(run->folder);
}

double run_summary_best(const RunSummary *run, const char *field) {
    return monitor_figure((Monitor){.name = field, .averaged = run->monitor.averaged}, run->best_line);
}
