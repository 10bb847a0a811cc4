// Turns the losses' and metrics' sums into lines of metrics.jsonl and text for people.
#pragma once

#include "plan/plan.h"

#include <jansson.h>

// The weighted sum of the losses.
double metrics_loss(const Net *net, const Tally *tallies);
// NaN if the head counted no record.
double metrics_figure(const Tally *tally);
// The head whose term first stopped being finite, or NET_NONE.
size_t metrics_bad_head(const Net *net, const Tally *tallies);

typedef struct {
    Phase phase;
    uint64_t step;
    double epoch;
    const Tally *tallies;
    double seconds, samples_per_second;
    double learning_rate;          // of training
    uint64_t samples;              // of the batch in training, or of the whole test
    uint64_t skipped;              // test records that could not be read
    const Tally *averaged_tallies; // of a test of the averaged weights, or NULL
} Measurement;

// A line of metrics.jsonl. NULL if memory ran out.
json_t *metrics_line(const Net *net, const Measurement *measurement);
// Adds a field to a line and takes over the value, unless a loss or metric already has that name.
bool metrics_add(json_t *line, const char *key, json_t *value);
// A hash as hex digits.
json_t *metrics_id(uint64_t id);
uint64_t metrics_step(const json_t *line);
bool metrics_is_test(const json_t *line);
// The next line of a log that is an object, or NULL at its end. The caller owns it.
json_t *metrics_read_line(FILE *log);
// False if `value` is NULL, or if memory ran out or the stream failed.
bool metrics_write_line(FILE *out, const json_t *value);

// "loss 0.0312, accuracy 0.9903". A loss layer that is the whole loss is not repeated.
typedef struct {
    char text[1024];
} FiguresText;
FiguresText metrics_text(const Net *net, const Tally *tallies);
