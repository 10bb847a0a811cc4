#include "trainer/train_options.h"

#include "base/log.h"

#include <math.h>

static const char *const optimizers[] = {"sgd", "adam", "adamw", "rmsprop", NULL};
static const char *const styles[] = {"pytorch", "caffe", NULL};
static const char *const averages[] = {"none", "ema", "swa", NULL};
static const char *const schedules[] = {"constant", "step",   "multistep", "exp", "inv",
                                        "poly",     "cosine", "linear",    NULL};

#define KEY(member, kind) #member, kind, offsetof(TrainOptions, member)
#define BELOW_ONE 0.999999999
#define ANY_FLOAT 1e30
enum { DEFAULT_BATCH_SIZE = 32 }; // for nets that are only timed, tested or asked to predict

const Option train_options[] = {
    {KEY(batch_size, OPTION_SIZE), NULL, 1, MAX_BATCH_SIZE,
     .help = "Records in one step, over all ranks. Training needs it."},
    {KEY(test_batch_size, OPTION_SIZE), NULL, 1, MAX_BATCH_SIZE,
     .help = "Records in a test's batch; `batch_size` if absent."},
    {KEY(micro_batches, OPTION_SIZE), NULL, 1, MAX_BATCH_SIZE,
     .help = "Passes that a rank's batch is split into; the fewest that fit if absent."},
    {KEY(steps, OPTION_SIZE), NULL, 0, MAX_STEPS,
     .help = "Length of the run. Without it or `epochs`, the run goes on until stopped."},
    {KEY(epochs, OPTION_REAL), NULL, 1e-9, 1e9,
     .help = "Length of the run in passes over the data, rounded up to a whole step."},
    {KEY(seed, OPTION_SIZE), "1", .help = "Of start values, shuffling, augmentation and dropout."},
    {KEY(learning_rate, OPTION_REAL), NULL, 0, ANY_FLOAT,
     .help = "The rate that suits this file's `batch_size`. Training needs it."},
    {KEY(optimizer, OPTION_CHOICE), "sgd", .choices = optimizers, .help = "The update rule."},
    {KEY(update_style, OPTION_CHOICE), "pytorch", .choices = styles,
     .help = "With `caffe`, SGD's momentum holds the rate, and Adam adds `epsilon` to the uncorrected root."},
    {KEY(momentum, OPTION_REAL), "0.9", 0, BELOW_ONE, .help = "Of `sgd` and `rmsprop`."},
    {KEY(nesterov, OPTION_BOOL), "false", .help = "Nesterov's momentum, for `sgd`."},
    {KEY(beta1, OPTION_REAL), "0.9", 0, BELOW_ONE, .help = "Decay of Adam's first moment."},
    {KEY(beta2, OPTION_REAL), NULL, 0, BELOW_ONE,
     .help = "Decay of the second moment; if absent, 0.999 for Adam and 0.99 for `rmsprop`."},
    {KEY(epsilon, OPTION_REAL), "1e-8", 1e-30, ANY_FLOAT, .help = "Added to the root of the second moment."},
    {KEY(weight_decay, OPTION_REAL), "0", 0, ANY_FLOAT,
     .help = "On convolution and dense weights, unless a layer says otherwise."},
    {KEY(clip_norm, OPTION_REAL), "0", 0, ANY_FLOAT,
     .help = "Scales the whole batch's mean gradient down to this norm; 0 for no clipping."},
    {KEY(schedule, OPTION_CHOICE), "constant", .choices = schedules, .help = "How the rate changes."},
    {KEY(gamma, OPTION_REAL), NULL, 0, ANY_FLOAT,
     .help = "The factor of `step` and `multistep`, 0.1 if absent; `exp` and `inv` need it."},
    {KEY(power, OPTION_REAL), "1", 0, 1000, .help = "The exponent of `inv` and `poly`."},
    {KEY(step_size, OPTION_SIZE), NULL, 1, MAX_STEPS, .help = "Steps between the changes of `step`."},
    {KEY(milestones, OPTION_NUMBERS), NULL, 0, MAX_STEPS, .help = "The steps at which `multistep` changes the rate."},
    {KEY(warmup_steps, OPTION_SIZE), "0", 0, MAX_STEPS, .help = "The rate rises linearly over these first steps."},
    {KEY(average, OPTION_CHOICE), "none", .choices = averages,
     .help = "Keeps an average of the weights beside the live ones."},
    {KEY(average_start, OPTION_SIZE), "0", 0, MAX_STEPS, .help = "No earlier step's weights enter the average."},
    {KEY(average_every, OPTION_SIZE), NULL, 1, MAX_STEPS,
     .help = "Steps between updates of the average; if absent, 1 for `ema` and 100 for `swa`."},
    {KEY(average_decay, OPTION_REAL), "0.999", 0, BELOW_ONE, .help = "The share of itself that `ema` keeps."},
    {KEY(average_limit, OPTION_SIZE), "16", 0, MAX_STEPS,
     .help = "In `swa`, the old average counts as at most this many nets; 0 for a plain mean."},
    {KEY(average_refresh, OPTION_SIZE), "50", 1, 1e6,
     .help = "Batches on which the average's batch-norm statistics are measured."},
    {KEY(log_every, OPTION_SIZE), "100", 1, MAX_STEPS, .help = "Steps between train lines."},
    {KEY(test_every, OPTION_SIZE), "0", 0, MAX_STEPS, .help = "Steps between tests; 0 tests only at the end."},
    {KEY(checkpoint_every, OPTION_INTERVAL), "10m", .help = "Steps or a time between checkpoints; 0 for none between."},
    {KEY(keep, OPTION_SIZE), "3", 0, 1e9, .help = "Newest checkpoints kept beside the best; 0 keeps all."},
    {KEY(monitor, OPTION_TEXT), NULL,
     .help = "The figure that picks the best test: `loss` or a layer's name, maybe after `averaged.`. If absent, the "
             "classifier's accuracy, or else the loss."},
    {KEY(patience, OPTION_SIZE), "0", 0, 1e9,
     .help = "Ends the run after this many tests without a new best; 0 never does."},
    {0},
};

static bool require(const Config *config, const char *key, const char *why, const char *example, Error *error) {
    const ConfigSection *section = config_section(config, "train");
    if (!section)
        return fail_input(error, "%s: training needs a [train] section; add one with batch_size and learning_rate",
                          config->file);
    return config_entry(section, key) ||
           fail_config(error, section, NULL, "%s needs `%s`; add a line such as `%s = %s`", why, key, key, example);
}

static bool check_schedule(const TrainOptions *options, const Config *config, Error *error) {
    const ConfigSection *section = config_section(config, "train");
    switch (options->schedule) {
    case SCHEDULE_CONSTANT:
        return true;
    case SCHEDULE_STEP:
        return require(config, "step_size", "the step schedule", "10000", error);
    case SCHEDULE_EXP:
        return require(config, "gamma", "the exp schedule", "0.9999", error);
    case SCHEDULE_INV:
        return require(config, "gamma", "the inv schedule", "0.0001", error);
    case SCHEDULE_MULTISTEP:
        for (size_t i = 0; i < options->milestones.count; i++) {
            const double *milestone = &options->milestones.values[i];
            if (*milestone != floor(*milestone) || (i > 0 && *milestone < milestone[-1]))
                return fail_config(error, section, "milestones",
                                   "milestone %g is not a whole step in rising order; write them like 30000, 60000",
                                   *milestone);
        }
        return require(config, "milestones", "the multistep schedule", "30000, 60000", error);
    default:
        return options->steps != NO_END || options->epochs > 0 ||
               fail_config(error, section, "schedule", "the %s schedule needs the run's end; give `steps` or `epochs`",
                           schedules[options->schedule]);
    }
}

bool train_options_parse(TrainOptions *options, const Config *config, bool training, Error *error) {
    static const ConfigSection absent = {.name = "train", .file = ""};
    const ConfigSection *section = config_section(config, "train");
    *options = (TrainOptions){.batch_size = DEFAULT_BATCH_SIZE, .steps = NO_END, .gamma = 0.1, .beta2 = -1};
    const OptionGroup group = {train_options, options};
    if (!options_parse(section ? section : &absent, &group, 1, error))
        return false;
    if (!options->test_batch_size)
        options->test_batch_size = options->batch_size;
    if (options->beta2 < 0)
        options->beta2 = options->optimizer == OPTIMIZER_RMSPROP ? 0.99 : 0.999;
    if (!options->average_every)
        options->average_every = options->average == AVERAGE_SWA ? 100 : 1;

    if (options->steps != NO_END && options->epochs > 0)
        return fail_config(error, section, "epochs", "`steps` and `epochs` both give the run's length; keep one");
    return !training ||
           (require(config, "batch_size", "training", "64", error) &&
            require(config, "learning_rate", "training", "0.01", error) && check_schedule(options, config, error));
}

#define BIT(choice) (1U << (choice))

// Only a warning, since one --set may switch the choice of a file that is otherwise left as it is.
void train_options_warn_idle(const TrainOptions *options, const Config *config) {
    const struct Choice {
        const char *key, *name;
        unsigned bit;
    } optimizer = {"optimizer", optimizers[options->optimizer], BIT(options->optimizer)},
      schedule = {"schedule", schedules[options->schedule], BIT(options->schedule)},
      average = {"average", averages[options->average], BIT(options->average)};
    const struct {
        const char *key;
        const struct Choice *choice;
        unsigned readers;
    } keys[] = {
        {"momentum", &optimizer, BIT(OPTIMIZER_SGD) | BIT(OPTIMIZER_RMSPROP)},
        {"nesterov", &optimizer, BIT(OPTIMIZER_SGD)},
        {"beta1", &optimizer, BIT(OPTIMIZER_ADAM) | BIT(OPTIMIZER_ADAMW)},
        {"beta2", &optimizer, ~BIT(OPTIMIZER_SGD)},
        {"epsilon", &optimizer, ~BIT(OPTIMIZER_SGD)},
        {"gamma", &schedule, BIT(SCHEDULE_STEP) | BIT(SCHEDULE_MULTISTEP) | BIT(SCHEDULE_EXP) | BIT(SCHEDULE_INV)},
        {"power", &schedule, BIT(SCHEDULE_INV) | BIT(SCHEDULE_POLY)},
        {"step_size", &schedule, BIT(SCHEDULE_STEP)},
        {"milestones", &schedule, BIT(SCHEDULE_MULTISTEP)},
        {"average_start", &average, ~BIT(AVERAGE_NONE)},
        {"average_every", &average, ~BIT(AVERAGE_NONE)},
        {"average_refresh", &average, ~BIT(AVERAGE_NONE)},
        {"average_decay", &average, BIT(AVERAGE_EMA)},
        {"average_limit", &average, BIT(AVERAGE_SWA)},
    };
    const ConfigSection *section = config_section(config, "train");
    for (size_t i = 0; i < LENGTH(keys); i++) {
        const struct Choice *choice = keys[i].choice;
        if (!config_entry(section, keys[i].key) || keys[i].readers & choice->bit)
            continue;
        config_warning(section, keys[i].key, "`%s` has no effect with `%s = %s`", keys[i].key, choice->key,
                       choice->name);
    }
}
