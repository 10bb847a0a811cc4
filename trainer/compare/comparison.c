#include "trainer/compare/comparison.h"

#include "formats/json_fields.h"
#include "trainer/metrics.h"

#include <math.h>

static void number_test_sets(RunComparison *comparison) {
    const RunSummary *runs = comparison->runs;
    size_t *sets = comparison->test_sets;
    for (size_t i = 0; i < comparison->run_count; i++) {
        // A run joins a set only if it agrees with all in it, since agreeing by keys alone does not carry over.
        for (bool fits = !runs[i].best_line; !fits;) {
            sets[i]++;
            fits = true;
            for (size_t earlier = 0; fits && earlier < i; earlier++)
                fits = sets[earlier] != sets[i] || differences_same_test_data(&runs[earlier], &runs[i]);
        }
        comparison->test_set_count = max_size(comparison->test_set_count, sets[i]);
    }
}

static void list_figures(RunComparison *comparison, bool judging) {
    for (size_t i = 0; i < comparison->run_count; i++) {
        const History *history = &comparison->runs[i].history;
        for (const Figure *figure = history->figures; figure < history->figures + history->figure_count; figure++) {
            bool wanted = figure->judges == judging;
            for (size_t k = 0; wanted && k < comparison->figure_count; k++)
                wanted = strcmp(comparison->figures[k]->field, figure->field) != 0;
            if (wanted)
                comparison->figures[comparison->figure_count++] = figure;
        }
    }
}

bool comparison_open(RunComparison *comparison, const char *const *folders, size_t count, Error *error) {
    RunSummary *runs = calloc(count, sizeof *runs);
    *comparison = (RunComparison){.runs = runs,
                                  .run_count = runs ? count : 0,
                                  .test_sets = calloc(count, sizeof(size_t)),
                                  .figures = calloc(count * LENGTH(runs->history.figures), sizeof(Figure *))};
    if (!runs || !comparison->test_sets || !comparison->figures)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (!run_summary_open(&runs[i], folders[i], error))
            return false;
        comparison->by_epoch |= runs[i].session.train.batch_size != runs[0].session.train.batch_size;
    }
    for (size_t i = 0; i < count; i++)
        run_summary_read_logs(&runs[i], comparison->by_epoch);
    number_test_sets(comparison);
    list_figures(comparison, true);
    list_figures(comparison, false);
    Bytes keys = {0};
    const bool ok = differences_find(runs, count, &keys, error);
    comparison->keys = keys.data;
    comparison->key_count = keys.size / sizeof(ConfigKey);
    return ok;
}

void comparison_close(RunComparison *comparison) {
    for (size_t i = 0; i < comparison->run_count; i++)
        run_summary_close(&comparison->runs[i]);
    free(comparison->runs);
    free(comparison->test_sets);
    free(comparison->figures);
    free(comparison->keys);
}

static json_t *run_json(const RunSummary *run, size_t test_set) {
    const History *history = &run->history;
    json_t *best = run->best_line
                       ? json_pack("{sI so? sO}", "step", (json_int_t)metrics_step(run->best_line), "figure",
                                   json_real(monitor_figure(run->monitor, run->best_line)), "test", run->best_line)
                       : NULL;
    return json_pack("{so ss sI sf sf sI so? sb so? so? sO?}", "folder", json_from_text(run->folder), "state",
                     run->state, "step", (json_int_t)run->step, "epoch", history->epoch, "seconds", history->seconds,
                     "parameters", (json_int_t)run->session.net.parameter_count, "monitor",
                     json_sprintf("%s%s", run->monitor.averaged ? "averaged." : "", run->monitor.name),
                     "higher_is_better", run->monitor.rises, "best", best, "test_set",
                     test_set ? json_integer((json_int_t)test_set) : NULL, "train", run->train_line);
}

static json_t *key_json(const RunComparison *comparison, ConfigKey key) {
    json_t *values = json_array();
    for (size_t i = 0; i < comparison->run_count; i++) {
        const char *value = differences_value(&comparison->runs[i], key);
        json_array_append_new(values, value ? json_from_text(value) : json_null());
    }
    return json_pack("{so ss so}", "section", json_from_text(key.section), "key", key.key, "values", values);
}

json_t *comparison_json(const RunComparison *comparison) {
    json_t *runs = json_array(), *keys = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < comparison->run_count; i++)
        ok = json_array_append_new(runs, run_json(&comparison->runs[i], comparison->test_sets[i])) == 0;
    for (size_t i = 0; ok && i < comparison->key_count; i++)
        ok = json_array_append_new(keys, key_json(comparison, comparison->keys[i])) == 0;
    return json_pack("{so so so}", "runs", runs, "comparable",
                     ok ? json_boolean(comparison->test_set_count <= 1) : NULL, "keys", keys);
}
