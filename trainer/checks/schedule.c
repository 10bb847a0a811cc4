// Schedules in the wrong unit, rates that vanish or explode, and spans that outlast the run.
#include "trainer/checks/checks.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/schedule.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_LIKELY_EPOCHS = 300, // a larger bare number is not taken for epochs, unless the run has that many
    EARLY_STEPS = 2000,
};
static const double dead_factor = 1e-4;

static const ConfigSection *train_section(const Session *session) {
    return config_section(&session->config, "train");
}

// NO_END if it is not known.
static uint64_t known_steps(const TrainOptions *options, RunLength length) {
    return options->epochs > 0 && length.records == 0 ? NO_END : length.steps;
}

static bool fail_unit(const Session *session, const char *key, const char *effect, Error *error) {
    const char *value = config_value(train_section(session), key);
    return fail_config(error, train_section(session), key,
                       "`%s` counts steps unless it names a unit, so %s; write `%s = %s epochs`, or `%s = %s steps` "
                       "if you mean that",
                       key, effect, key, value, key, value);
}

static bool fits_epochs(const TrainOptions *options, RunLength length, Span span) {
    const bool alike = length.records > 0 && length.records <= length.batch; // an epoch takes one step
    return span.unit == SPAN_BARE && span.count > 0 && span.count <= options->epochs && !alike;
}

static bool check_units(const Session *session, RunLength length, Error *error) {
    const TrainOptions *options = &session->train;
    const uint64_t steps = known_steps(options, length);
    if (options->schedule == SCHEDULE_MULTISTEP && options->milestones.count > 0) {
        const Span last = options->milestones.values[options->milestones.count - 1];
        const bool all_at_start = last.unit == SPAN_BARE && last.count > 0 && last.count <= MOST_LIKELY_EPOCHS &&
                                  options->gamma < 1 && steps != NO_END && 20 * last.count < (double)steps;
        const bool first_fits =
            fits_epochs(options, length, options->milestones.values[0]) && 4 * last.count < (double)steps;
        if (fits_epochs(options, length, last) || all_at_start || (first_fits && steps != NO_END))
            return fail_unit(session, "milestones", "all of them would fall at the start of the run", error);
    }
    if (options->schedule == SCHEDULE_STEP && fits_epochs(options, length, options->step_size))
        return fail_unit(session, "step_size", "the rate would change many times at the start of the run", error);
    if (options->average != AVERAGE_NONE && options->average_start.count > 1 &&
        fits_epochs(options, length, options->average_start))
        return fail_unit(session, "average_start", "barely trained weights would enter the average", error);
    if (options->patience > 0 && fits_epochs(options, length, options->test_every) &&
        (double)options->patience * options->test_every.count * length.batch < length.records / 4)
        return fail_unit(session, "test_every", "`patience` would end the run within its first epoch", error);
    return true;
}

// Refuses a rate that vanishes early. Other trainers apply these schedules once an epoch, and ctrain at every step.
static bool check_decay(const Session *session, RunLength length, Error *error) {
    TrainOptions options = session->train;
    const bool stepped = options.schedule == SCHEDULE_STEP && options.step_size.unit == SPAN_BARE;
    if (!stepped && options.schedule != SCHEDULE_EXP && options.schedule != SCHEDULE_INV)
        return true;
    const uint64_t step = min_size(known_steps(&options, length) / 4, EARLY_STEPS);
    options.learning_rate = 1;
    options.warmup = (Span){0};
    // A factor of 0.01 after a quarter of the run is 1e-8 at its end.
    const bool by_epochs = options.schedule == SCHEDULE_EXP && options.epochs > 1;
    if (schedule_rate(&options, length, step) >= (by_epochs ? 1e-2 : dead_factor))
        return true;
    char effect[80];
    snprintf(effect, sizeof effect, "the rate would be gone by step %" PRIu64, step);
    if (stepped)
        return fail_unit(session, "step_size", effect, error);
    return fail_config(error, train_section(session), "gamma",
                       "`gamma` acts at every step, so %s; for a factor an epoch, write `schedule = step` and "
                       "`step_size = 1 epoch`",
                       effect);
}

// Whether the key comes from the user's file. A flag is taken as deliberate, and a run's config.ini may hold flags.
static bool is_from_users_file(const Session *session, const char *key) {
    const ConfigEntry *entry = config_entry(train_section(session), key);
    const char *file = session->config_path;
    return entry && entry->line > 0 && file && strcmp(path_name(file), "config.ini") != 0;
}

static bool check_rate(const Session *session, RunLength length, Error *error) {
    const TrainOptions *options = &session->train;
    const bool repeats = options->schedule == SCHEDULE_STEP ||
                         (options->schedule == SCHEDULE_MULTISTEP && options->milestones.count > 1);
    if (repeats && options->gamma >= 2 && is_from_users_file(session, "gamma"))
        return fail_config(error, train_section(session), "gamma",
                           "`gamma` multiplies the rate, again and again; to divide it by %g, write `gamma = %.4g`",
                           options->gamma, 1 / options->gamma);
    return options->learning_rate > 0 || known_steps(options, length) == 0 ||
           !is_from_users_file(session, "learning_rate") ||
           fail_config(error, train_section(session), "learning_rate",
                       "at a rate of 0 the net learns nothing; write one such as 0.01, or if you mean it, give "
                       "--learning-rate 0");
}

static bool check_within_run(const Session *session, RunLength length, const char *key, Span span, Error *error) {
    const uint64_t steps = known_steps(&session->train, length);
    if (steps == 0 || (span.unit == SPAN_EPOCHS && length.records == 0) || span_steps(span, length) <= steps ||
        !(is_from_users_file(session, "steps") || is_from_users_file(session, "epochs")))
        return true;
    // Less data or a larger batch shortens a run in epochs, and the file is not at fault.
    if (session->train.epochs > 0 && span.unit != SPAN_EPOCHS) {
        log_info("the run ends after %" PRIu64 " steps, before `%s` has passed", steps, key);
        return true;
    }
    return fail_config(error, train_section(session), key,
                       "`%s` comes to %" PRIu64 " steps, but the run ends after %" PRIu64
                       "; lower it, or for a short trial give the length with --steps",
                       key, span_steps(span, length), steps);
}

bool mistakes_in_schedule(const Session *session, RunLength length, Error *error) {
    const TrainOptions *options = &session->train;
    return check_units(session, length, error) && check_decay(session, length, error) &&
           check_rate(session, length, error) &&
           check_within_run(session, length, "warmup_steps", options->warmup, error) &&
           (options->average == AVERAGE_NONE ||
            check_within_run(session, length, "average_start", options->average_start, error));
}
