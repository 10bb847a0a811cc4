#include "trainer/monitor.h"

#include "base/random.h"
#include "trainer/metrics.h"
#include "trainer/ranks.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// The strictest accuracy of the net's output, or else any accuracy.
static size_t default_head(const Net *net) {
    size_t best = NET_NONE;
    size_t best_place = SIZE_MAX;
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = &net->layers[net->heads[i]];
        if (layer->kind != LAYER_ACCURACY)
            continue;
        const size_t place = layer->head.top_k + (layer->inputs[0] == net->output ? 0 : TENSOR_MAX_ELEMENTS);
        if (place < best_place) {
            best = i;
            best_place = place;
        }
    }
    return best;
}

bool monitor_choose(Monitor *monitor, const Session *session, bool has_test, Error *error) {
    static const char prefix[] = "averaged.";
    const Net *net = &session->net;
    const ConfigSection *section = config_section(&session->config, "train");
    const char *name = session->train.monitor;
    *monitor = (Monitor){.head = default_head(net), .averaged = name && strncasecmp(name, prefix, strlen(prefix)) == 0};
    if (session->train.patience && (!has_test || !train_options_test_between(&session->train)))
        return fail_config(error, section, "patience",
                           "`patience` counts tests, so it needs test data, and a `test_every` that is not 0; see to "
                           "that, or remove it");
    if (!name)
        return true;
    if (monitor->averaged && session->train.average == AVERAGE_NONE)
        return fail_config(error, section, "monitor", "there is no average to monitor; set `average` to ema or swa");
    name += monitor->averaged ? strlen(prefix) : 0;

    const char *names[MAX_HEADS + 1] = {"loss"};
    monitor->head = NET_NONE;
    for (size_t i = 0; i < net->head_count; i++) {
        names[i + 1] = net->layers[net->heads[i]].name;
        if (strcmp(names[i + 1], name) == 0)
            monitor->head = i;
    }
    if (monitor->head != NET_NONE || strcasecmp(name, "loss") == 0)
        return true;
    const char *meant = close_name(name, names, net->head_count + 1);
    if (meant)
        return fail_config(error, section, "monitor", "'%s' is no loss or metric; did you mean '%s'?", name, meant);
    return fail_config(error, section, "monitor",
                       "'%s' is no loss or metric; write `loss`, or the name of a loss or accuracy layer", name);
}

const char *monitor_name(Monitor monitor, const Net *net) {
    return monitor.head == NET_NONE ? "loss" : net->layers[net->heads[monitor.head]].name;
}

bool monitor_rises(Monitor monitor, const Net *net) {
    return monitor.head != NET_NONE && net->layers[net->heads[monitor.head]].kind == LAYER_ACCURACY;
}

bool monitor_is_better(Monitor monitor, const Net *net, double figure, double than) {
    return monitor_rises(monitor, net) ? figure > than : figure < than;
}

double monitor_figure(Monitor monitor, const Net *net, const json_t *line) {
    const json_t *figures = monitor.averaged ? json_object_get(line, "averaged") : line;
    const json_t *figure = json_object_get(figures, monitor_name(monitor, net));
    return json_is_number(figure) ? json_number_value(figure) : NAN;
}

// Spaces, letter case and the spelling of numbers do not count.
static uint64_t hash_value(uint64_t hash, const char *text) {
    while (*text) {
        char *end = NULL;
        const double number = strtod(text, &end);
        char part[32] = {(char)tolower((unsigned char)*text)};
        if (end > text)
            snprintf(part, sizeof part, "%.9g", number);
        if (end > text || !strchr(" \t,", *text))
            hash = random_key(hash, part);
        text = end > text ? end : text + 1;
    }
    return hash;
}

uint64_t monitor_test_id(const Session *session) {
    const ConfigSection *section = config_section(&session->config, "data");
    const char *mean_image = data_notes(session->data).mean_image;
    uint64_t id = random_key(data_fingerprint(session->data, SET_TEST), mean_image ? mean_image : "");
    for (const char *const *key = data_input_keys; *key; key++)
        if (config_value(section, *key) && strcmp(*key, "mean_file") != 0)
            id = hash_value(random_key(id, *key), config_value(section, *key));
    ranks_broadcast(&id, sizeof id);
    return id;
}

uint64_t monitor_comparison(Monitor monitor, const Net *net, uint64_t test_id) {
    return random_key(random_bits(test_id, monitor.averaged), monitor_name(monitor, net));
}

bool monitor_judge(Monitor monitor, const Net *net, const Tally *live, const Tally *averaged, RunState *state) {
    const Tally *tallies = monitor.averaged ? averaged : live;
    const bool whole_loss = monitor.head == NET_NONE;
    const double figure = whole_loss ? metrics_loss(net, tallies) : metrics_figure(&tallies[monitor.head]);
    if (!isfinite(figure))
        return false;
    const bool best = state->tests == 0 || monitor_is_better(monitor, net, figure, state->best_figure);
    state->tests++;
    state->stale_tests = best ? 0 : state->stale_tests + 1;
    if (best) {
        state->best_step = state->step;
        state->best_figure = figure;
    }
    return best;
}
