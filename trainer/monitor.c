#include "trainer/monitor.h"

#include "trainer/metrics.h"

#include <math.h>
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
    if (session->train.patience && (!has_test || !session->train.test_every))
        return fail_config(error, section, "patience",
                           "`patience` counts tests, so it needs test data and `test_every`; add them, or remove it");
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
    return monitor->head != NET_NONE || strcasecmp(name, "loss") == 0 ||
           fail_config(error, section, "monitor", "'%s' is no loss or metric; did you mean '%s'?", name,
                       nearest_name(name, names, net->head_count + 1));
}

const char *monitor_name(Monitor monitor, const Net *net) {
    return monitor.head == NET_NONE ? "loss" : net->layers[net->heads[monitor.head]].name;
}

bool monitor_judge(Monitor monitor, const Net *net, const Tally *live, const Tally *averaged, RunState *state) {
    const Tally *tallies = monitor.averaged ? averaged : live;
    const bool whole_loss = monitor.head == NET_NONE;
    const double figure = whole_loss ? metrics_loss(net, tallies) : metrics_figure(&tallies[monitor.head]);
    if (!isfinite(figure))
        return false;
    const bool rises = !whole_loss && net->layers[net->heads[monitor.head]].kind == LAYER_ACCURACY;
    const bool best = state->tests == 0 || (rises ? figure > state->best_figure : figure < state->best_figure);
    state->tests++;
    state->stale_tests = best ? 0 : state->stale_tests + 1;
    if (best) {
        state->best_step = state->step;
        state->best_figure = figure;
    }
    return best;
}
