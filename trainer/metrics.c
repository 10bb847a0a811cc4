#include "trainer/metrics.h"

#include "base/file.h"
#include "formats/json_fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const Layer *head_layer(const Net *net, size_t head) {
    return &net->layers[net->heads[head]];
}

double metrics_figure(const Tally *tally) {
    return tally->count > 0 ? tally->sum / tally->count : NAN;
}

double metrics_loss(const Net *net, const Tally *tallies) {
    double loss = 0;
    for (size_t i = 0; i < net->head_count; i++)
        if (head_layer(net, i)->head.weight != 0 && tallies[i].count > 0)
            loss += head_layer(net, i)->head.weight * metrics_figure(&tallies[i]);
    return loss;
}

size_t metrics_bad_head(const Net *net, const Tally *tallies) {
    size_t bad = NET_NONE;
    for (size_t i = 0; i < net->head_count; i++)
        if (head_layer(net, i)->head.weight != 0 && tallies[i].first_bad_step &&
            (bad == NET_NONE || tallies[i].first_bad_step < tallies[bad].first_bad_step))
            bad = i;
    return bad;
}

static bool put_real(json_t *object, const char *key, double value) {
    return json_object_set_new(object, key, json_real_or_null(value)) == 0;
}

static bool put_whole(json_t *object, const char *key, uint64_t value) {
    return json_object_set_new(object, key, json_integer((json_int_t)value)) == 0;
}

static bool put_figures(json_t *object, const Net *net, Phase phase, const Tally *tallies) {
    bool ok = put_real(object, "loss", metrics_loss(net, tallies));
    for (size_t i = 0; ok && i < net->head_count; i++)
        if (phase == PHASE_TEST || !head_layer(net, i)->type->set_metric)
            ok = put_real(object, head_layer(net, i)->name, metrics_figure(&tallies[i]));
    return ok;
}

// 0 where the system does not tell.
static uint64_t resident_bytes(void) {
    char text[128]; // pages: "SIZE RESIDENT ..."
    file_read_start("/proc/self/statm", text, sizeof text);
    const char *second = strchr(text, ' ');
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

json_t *metrics_line(const Net *net, const Measurement *measurement) {
    const bool training = measurement->phase == PHASE_TRAIN;
    json_t *line = json_pack("{sI sf ss}", "step", (json_int_t)measurement->step, "epoch", measurement->epoch, "phase",
                             training ? "train" : "test");
    bool ok = put_figures(line, net, measurement->phase, measurement->tallies);
    if (ok && measurement->averaged_tallies)
        ok = json_object_set_new(line, "averaged", json_object()) == 0 &&
             put_figures(json_object_get(line, "averaged"), net, PHASE_TEST, measurement->averaged_tallies);
    ok = ok && (!training || put_real(line, "learning_rate", measurement->learning_rate)) &&
         put_whole(line, training ? "batch_size" : "samples", measurement->samples) &&
         (training || metrics_add(line, "skipped", json_integer((json_int_t)measurement->skipped))) &&
         put_real(line, "seconds", measurement->seconds) &&
         put_real(line, "samples_per_second", measurement->samples_per_second) &&
         put_whole(line, "memory_bytes", resident_bytes());
    if (ok)
        return line;
    json_decref(line);
    return NULL;
}

bool metrics_add(json_t *line, const char *key, json_t *value) {
    if (!json_object_get(line, key))
        return json_object_set_new(line, key, value) == 0;
    json_decref(value);
    return true;
}

json_t *metrics_id(uint64_t id) {
    return json_sprintf("%016" PRIx64, id);
}

uint64_t metrics_step(const json_t *line) {
    return (uint64_t)json_integer_value(json_object_get(line, "step"));
}

bool metrics_is_test(const json_t *line) {
    const char *phase = json_string_value(json_object_get(line, "phase"));
    return phase && strcmp(phase, "test") == 0;
}

json_t *metrics_read_line(FILE *log) {
    char *text = NULL;
    json_t *line = NULL;
    for (size_t capacity = 0; !json_is_object(line);) {
        json_decref(line);
        line = NULL;
        if (getline(&text, &capacity, log) <= 0)
            break;
        line = json_loads(text, 0, NULL);
    }
    free(text);
    return line;
}

bool metrics_write_line(FILE *out, const json_t *value) {
    return json_dumpf(value, out, JSON_REAL_PRECISION(10)) == 0 && fputc('\n', out) != EOF;
}

FiguresText metrics_text(const Net *net, const Tally *tallies) {
    FiguresText result;
    snprintf(result.text, sizeof result.text, "loss %.5g", metrics_loss(net, tallies));
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *layer = head_layer(net, i);
        if (tallies[i].count == 0 || (net->loss_count == 1 && layer->head.weight == 1))
            continue;
        const size_t used = strlen(result.text);
        snprintf(result.text + used, sizeof result.text - used,
                 layer_is(layer, TRAIT_HIGHER_IS_BETTER) ? ", %s %.4f" : ", %s %.5g", layer->name,
                 metrics_figure(&tallies[i]));
    }
    return result;
}
