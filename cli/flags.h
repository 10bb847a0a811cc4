// The command line: what describes a command, and its flags once parsed.
#pragma once

#include "config/options.h"
#include "trainer/planning.h"

// "Not given", for the numeric flags that may be 0.
#define FLAG_ABSENT SIZE_MAX

typedef enum { SCALING_SQRT, SCALING_LINEAR, SCALING_NONE } RateScaling;
extern const char *const rate_scaling_names[]; // ends with NULL
typedef enum { FLAG_PRECISION_AUTO, FLAG_FP32, FLAG_TF32, FLAG_BF16 } PrecisionFlag;
typedef enum { WEIGHTS_ORDER_UNSET = -1, WEIGHTS_RGB, WEIGHTS_BGR } WeightsOrder;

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
    const char *tested_data;    // the --data of `ctrain test`
    Words settings;             // of --set
    bool force;                 // replace an output that this command did not write
    bool average;               // take a checkpoint's averaged weights, not the live ones
    WeightsOrder weights_order; // WEIGHTS_ORDER_UNSET if not given

    const char *device; // "auto" if not given
    PrecisionFlag precision;
    size_t threads;
    MemoryCap memory_cap;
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

    Phase phase;        // time
    double seconds;     // time; 1 if not given
    bool no_data;       // check
    size_t top_k;       // predict; 5 if not given
    const char *layer;  // predict
    const char *errors; // test
    Pair resize;        // pack
    bool no_antialias;  // pack
    size_t channels;    // pack
    double max_skipped; // pack; 0.01 if not given
    bool encoded;       // pack
    const char *mean;   // pack
    const char *root;   // pack
    const char *format; // export
    Shape shape;        // import
    bool self_test;     // devices
} Flags;

// What a command does when mpirun or srun starts several copies of it.
typedef enum { RANKS_INDEPENDENT, RANKS_JOIN, RANKS_REFUSED } RankPolicy;

// Flags that several commands share, for Command.flags.
#define NET_FLAGS " config weights test-data set "
#define RUNNER_FLAGS " batch-size seed device precision threads gpu-memory-fraction memory-limit deterministic "

typedef struct Command {
    const char *name;
    const char *usage; // what follows the name
    const char *summary;
    const char *flags; // keys of the table in flags.c, parted by spaces. All commands take --quiet, --help, --version
    size_t min_arguments, max_arguments; // beside flags
    // Prints its results on standard output.
    bool (*run)(const Flags *, Error *);
    RankPolicy ranks;

    // How cli/setup/ treats the config and --weights.
    bool trains;            // needs a batch size, a learning rate and a schedule
    bool checks_config;     // refuses mistakes that would spoil a new run
    bool evaluates;         // uses the net as it was trained: --weights must fill it, and --config may not change it
    bool reads_image_files; // normalises them itself, so the config must say how
    bool verifies_gpu;      // its results rest on the GPU's arithmetic, so that is tested on first use
} Command;

// `commands` ends with NULL, and the first is the default. Call flags_free afterwards, also after a failure.
bool flags_parse(Flags *flags, const Command *const *commands, int argc, char **argv, Error *error);
void flags_free(Flags *flags);
// The help of the command, or the overview if none was named.
void flags_print_help(const Flags *flags, const Command *const *commands);
