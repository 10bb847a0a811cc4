// What the scores and targets of a loss or metric mean, and how one record's become a TestAnswer.
#pragma once

#include "data/labels.h"
#include "net/net.h"
#include "net/set_metric.h"

typedef struct {
    Task task;
    const Layer *head;
    size_t scores;      // of a record, or with masks of a pixel
    bool class_numbers; // are the target; otherwise it has as many floats as there are scores
    double threshold;
    LabelUnits *units;
    char *number_names;
    // The last TestAnswer's arrays.
    float pair[2];
    double *predicted, *actual;
    bool *labelled, *chosen;
} HeadReading;

// Refuses a metric that does not suit the data. Call reading_close whatever happened.
bool reading_open(HeadReading *reading, const Net *net, const Layer *head, const Data *data, Error *error);
void reading_close(HeadReading *reading);

// The record has the class number `label`, or else the floats `targets`. The result lasts until the next call.
TestAnswer reading_answer(HeadReading *reading, const float *scores, int32_t label, const float *targets);
