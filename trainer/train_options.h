// The [train] section.
#pragma once

#include "base/options.h"

typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_ADAMW, OPTIMIZER_RMSPROP } Optimizer;
typedef enum { STYLE_PYTORCH, STYLE_CAFFE } UpdateStyle;
typedef enum { AVERAGE_NONE, AVERAGE_EMA, AVERAGE_SWA } Averaging;
typedef enum {
    SCHEDULE_CONSTANT,
    SCHEDULE_STEP,
    SCHEDULE_MULTISTEP,
    SCHEDULE_EXP,
    SCHEDULE_INV,
    SCHEDULE_POLY,
    SCHEDULE_COSINE,
    SCHEDULE_LINEAR,
} ScheduleKind;

#define NO_END SIZE_MAX // in place of a number of steps
#define MAX_STEPS 1e15
enum { MAX_BATCH_SIZE = 1 << 20 };

// What the table leaves without a default is 0, unless a comment says otherwise.
typedef struct {
    size_t batch_size, test_batch_size; // never 0
    size_t micro_batches;
    size_t steps; // or NO_END
    double epochs;
    size_t seed;

    Optimizer optimizer;
    UpdateStyle update_style;
    double learning_rate, momentum, beta1, beta2, epsilon, weight_decay, clip_norm;
    bool nesterov;

    ScheduleKind schedule;
    double gamma, power;
    size_t step_size, warmup_steps;
    Numbers milestones;

    Averaging average;
    double average_decay;
    size_t average_every, average_start, average_limit, average_refresh;

    size_t log_every, test_every, keep, patience;
    Interval checkpoint_every;
    const char *monitor; // owned by the config
} TrainOptions;

extern const Option train_options[];

// Only a run that is `training` needs a batch size, a rate and whatever its schedule asks for.
bool train_options_parse(TrainOptions *options, const Config *config, bool training, Error *error);
// Warns of keys that the chosen optimiser, schedule and average do not read.
void train_options_warn_idle(const TrainOptions *options, const Config *config);
