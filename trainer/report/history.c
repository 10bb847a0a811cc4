#include "trainer/report/history.h"

#include "trainer/folder/run_folder.h"
#include "trainer/metrics.h"

#include <string.h>

enum { SERIES_POINTS = 8 * CURVE_POINTS }; // in one series of all figures together

const char *const series_names[SERIES_COUNT] = {"train", "test", "averaged"};

static Figure *add_figure(History *history, const char *field, const char *title, Unit unit) {
    Figure *figure = &history->figures[history->figure_count++];
    figure->field = field;
    figure->title = title;
    figure->unit = unit;
    figure->judges = unit != UNIT_PLAIN && unit != UNIT_BYTES;
    return figure;
}

// A net's only loss would repeat the total.
void history_start(History *history, const Net *net) {
    add_figure(history, "loss", "loss", UNIT_LOSS);
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        const bool metric = layer_is(head, TRAIT_METRIC), rises = layer_is(head, TRAIT_HIGHER_IS_BETTER);
        if (metric || net->loss_count > 1)
            add_figure(history, head->name, head->name,
                       !metric ? UNIT_LOSS
                       : rises ? UNIT_SHARE
                               : UNIT_LABELS)
                ->rises = rises;
    }
    add_figure(history, "learning_rate", "learning rate", UNIT_PLAIN);
    add_figure(history, "samples_per_second", "samples a second", UNIT_PLAIN);
    add_figure(history, "memory_bytes", "memory", UNIT_BYTES);
    for (size_t i = 0; i < history->figure_count; i++)
        for (Series series = 0; series < SERIES_COUNT; series++)
            history->figures[i].curves[series].limit =
                min_size(SERIES_POINTS / history->figure_count / 2 * 2, CURVE_POINTS);
}

static void add_series(History *history, Series series, const json_t *fields) {
    for (Figure *figure = history->figures; figure < history->figures + history->figure_count; figure++) {
        const json_t *value = json_object_get(fields, figure->field);
        if (!json_is_number(value) || (series != SERIES_TRAIN && !figure->judges))
            continue;
        Curve *curve = &figure->curves[series];
        const double border = (double)history->compared_after;
        const bool anew = series != SERIES_TRAIN && border > 0 && curve->last.step <= border && history->step > border;
        curve_add(curve, history->by_epoch ? history->epoch : history->step, json_number_value(value));
        if (anew)
            curve->least = curve->most = curve->last;
    }
}

void history_add(History *history, const json_t *line) {
    history->step = json_number_value(json_object_get(line, "step"));
    history->epoch = json_number_value(json_object_get(line, "epoch"));
    history->seconds = json_number_value(json_object_get(line, "seconds"));
    add_series(history, metrics_is_test(line) ? SERIES_TEST : SERIES_TRAIN, line);
    add_series(history, SERIES_AVERAGED, json_object_get(line, "averaged"));
}

const Figure *history_figure(const History *history, const char *field) {
    for (size_t i = 0; i < history->figure_count; i++)
        if (strcmp(history->figures[i].field, field) == 0)
            return &history->figures[i];
    return NULL;
}

void history_visit_logs(const char *folder, LineVisitor *visit, void *context) {
    static const char *const names[] = {LOG_NAME, STOPS_NAME};
    FILE *logs[LENGTH(names)];
    json_t *lines[LENGTH(names)];
    for (size_t i = 0; i < LENGTH(names); i++) {
        logs[i] = fopen(run_folder_path(folder, names[i]).text, "re");
        lines[i] = logs[i] ? metrics_read_line(logs[i]) : NULL;
    }
    while (lines[0] || lines[1]) {
        const size_t next = !lines[0] || (lines[1] && metrics_step(lines[1]) < metrics_step(lines[0]));
        visit(lines[next], context);
        json_decref(lines[next]);
        lines[next] = metrics_read_line(logs[next]);
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        if (logs[i])
            fclose(logs[i]);
}
