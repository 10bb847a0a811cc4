// The command line, parsed. The table in flags.c says which commands take each flag.
#pragma once

#include "config/options.h"

// "Not given", for the numeric flags that may be 0.
#define FLAG_ABSENT SIZE_MAX

typedef enum { SCALING_SQRT, SCALING_LINEAR, SCALING_NONE } RateScaling;
typedef enum { FLAG_PRECISION_AUTO, FLAG_FP32, FLAG_TF32, FLAG_BF16 } PrecisionFlag;
typedef enum { TIME_TRAIN, TIME_TEST } TimedPhase;
typedef enum { WEIGHTS_ORDER_UNSET = -1, WEIGHTS_RGB, WEIGHTS_BGR } WeightsOrder;
typedef enum { EXPORT_UNSET = -1, EXPORT_LEELAZ, EXPORT_CAFFE, EXPORT_ONNX, EXPORT_SAFETENSORS } ExportFormat;

typedef struct {
    const char **items;
    size_t count;
} Words;

// Texts point into argv. What was not given is NULL, false or 0, unless a comment says otherwise.
typedef struct {
    const struct Command *command;
    bool command_named; // not just the default
    Words arguments;    // what is not a flag: the files of predict, pack and import
    bool help, version, quiet, json;

    const char *config, *weights, *out;
    const char *data, *test_data;
    Words settings;             // of --set
    bool force;                 // replace an output that this command did not write
    bool average;               // take a checkpoint's averaged weights, not the live ones
    WeightsOrder weights_order; // WEIGHTS_ORDER_UNSET if not given

    const char *device; // "auto" if not given
    PrecisionFlag precision;
    size_t threads;
    double gpu_memory_fraction; // 0 if not given
    size_t memory_limit;        // bytes
    bool deterministic;

    size_t batch_size;
    RateScaling lr_scaling;
    double learning_rate; // negative if not given
    size_t steps;         // FLAG_ABSENT if not given
    double epochs;
    size_t seed; // FLAG_ABSENT if not given
    size_t start_step, stop_at;
    double time_limit; // seconds
    bool resume;
    double rank_timeout; // seconds

    TimedPhase phase;   // time
    double seconds;     // time; 1 if not given
    bool no_data;       // check
    size_t top_k;       // predict
    Pair resize;        // pack
    bool no_antialias;  // pack
    size_t channels;    // pack
    double max_skipped; // pack; 0.01 if not given
    bool encoded;       // pack
    const char *mean;   // pack
    const char *root;   // pack
    ExportFormat format;
    bool self_test; // devices
} Flags;

// Call flags_free afterwards, also after a failure.
bool flags_parse(Flags *flags, int argc, char **argv, Error *error);
void flags_free(Flags *flags);
// The help of one command, or the overview if it is NULL.
void flags_print_help(FILE *out, const struct Command *command);
