#include "device/self_test/self_test.h"

#include "base/random.h"
#include "device/reference/reference.h"
#include "device/self_test/cases.h"
#include "device/self_test/conv_shapes.h"

#include <inttypes.h>
#include <string.h>

enum {
    USUAL_CASES = 35,
    BRIEF_CASES = 9, // one for each family of convolutions
    LARGE_EVERY = 8, // shares no factor with the number of families of shapes of any case, so each has its turn
    REPEAT_EVERY = 3,
    MAX_FAMILIES = 32,
    SHOWN_FAILURES = 8, // per operation
};

typedef struct {
    const char *name;
    Case *run;
    bool fused; // only for a device that fuses norms into convolutions
} Operation;

#define CASE_ENTRY(name, Arguments) {#name, case_##name, false},
static const Operation operations[] = {{"conv_fused_forward", case_conv_fused_forward, true},
                                       {"conv_fused_gradients", case_conv_fused_gradients, true},
                                       DEVICE_OPERATIONS(CASE_ENTRY) CASE_ENTRY(conv_transposed, )
                                           CASE_ENTRY(runtime, )};

// The results of one operation, or of one family of its algorithms.
typedef struct {
    char family[sizeof(ConvAlgorithm){0}.name];
    size_t checks, failures;
    double error;
} Score;

typedef struct {
    Device *device, *reference;
    const SelfTestOptions *options;
    const Operation *operation;
    Score scores[MAX_FAMILIES];
    size_t score_count, failures;
    SelfTestResult *result;
} Run;

static Score *score_of(Run *run, const char *algorithm) {
    Score fresh = {0};
    memcpy(fresh.family, algorithm, strcspn(algorithm, "-"));
    for (size_t i = 0; i < run->score_count; i++)
        if (strcmp(run->scores[i].family, fresh.family) == 0 || i == MAX_FAMILIES - 1)
            return &run->scores[i];
    run->scores[run->score_count] = fresh;
    return &run->scores[run->score_count++];
}

static void record(Run *run, const Trial *trial, const Comparison *verdict) {
    Score *score = score_of(run, trial->chosen.name);
    score->checks++;
    score->error = fmax(score->error, verdict->error);
    if (!verdict->fault[0])
        return;
    score->failures++;
    if (!run->result->first_fault[0])
        snprintf(run->result->first_fault, sizeof run->result->first_fault, "in %s%s%s, %s", run->operation->name,
                 trial->chosen.name[0] ? " by " : "", trial->chosen.name, verdict->fault);
    if (run->failures++ < SHOWN_FAILURES && run->options->out)
        fprintf(run->options->out, "FAILED %s %s (seed %" PRIu64 ", case %zu): %s\n    %s\n", run->operation->name,
                trial->chosen.name, run->options->seed, trial->index, verdict->fault, trial->description);
}

// Runs the case on the device as `setting` says, and moves that on to the next algorithm; to 0 after the last. One
// that a library refuses is no fault, since a plan passes it over too, unless all are refused.
static bool check(Run *run, Trial *setting, const Trial *expected, size_t *checks, Error *error) {
    Trial actual = *setting, again = *setting;
    again.repeat = true;
    bool ok = trial_run(&actual, run->operation->run, error);
    const size_t next = run->options->brief && !actual.refused ? actual.next_form : actual.algorithm + 1;
    setting->algorithm = next < actual.algorithm_count ? next : 0;
    if (ok && actual.refused && !setting->algorithm && !*checks) {
        ok = fail_machine(error, "%s refuses to run every algorithm", run->device->name);
    } else if (ok && !actual.refused && !(run->options->brief && actual.fault)) { // a poor list is no wrong result
        ++*checks;
        Comparison verdict = trial_compare(expected, &actual, false);
        const bool deterministic = !actual.algorithm_count || actual.chosen.deterministic;
        if (!verdict.fault[0] && deterministic && actual.index % REPEAT_EVERY == 0) {
            ok = trial_run(&again, run->operation->run, error);
            if (ok && !again.refused)
                memcpy(verdict.fault, trial_compare(&actual, &again, true).fault, sizeof verdict.fault);
        }
        record(run, &actual, &verdict);
    }
    if (!ok)
        error_prefix(error, "%s %s (%s)", run->operation->name, actual.chosen.name, actual.description);
    trial_free(&again);
    trial_free(&actual);
    return ok;
}

static bool run_case(Run *run, size_t index, Error *error) {
    // The reference takes seconds over a large convolution.
    const bool small = run->options->small || (run->options->brief && strstr(run->operation->name, "conv"));
    Trial setting = {
        .device = run->device,
        .key = random_bits(random_key(run->options->seed, run->operation->name), index),
        .index = index,
        .large = !small && index % LARGE_EVERY == LARGE_EVERY - 1,
        .coarse = run->device->element_bytes == sizeof(uint16_t),
    };
    Trial expected = setting;
    expected.device = run->reference;
    bool ok = trial_run(&expected, run->operation->run, error);
    size_t checks = 0;
    do
        ok = ok && check(run, &setting, &expected, &checks, error);
    while (ok && setting.algorithm);
    trial_free(&expected);
    return ok;
}

static void report(const Run *run) {
    SelfTestResult *result = run->result;
    FILE *out = run->options->out;
    for (const Score *score = run->scores; score < run->scores + run->score_count; score++) {
        result->checks += score->checks;
        result->failures += score->failures;
        if (!out)
            continue;
        fprintf(out, "%-21s %-12s %4zu checks, ", run->operation->name, score->family, score->checks);
        if (score->failures)
            fprintf(out, "%zu FAILED\n", score->failures);
        else
            fprintf(out, "largest error %.0f%% of its bound\n", 100 * score->error);
        fflush(out);
    }
}

static bool fuses_norms(const Device *device) {
    const ConvShape shape = conv_pointwise(1, (Shape){8, 4, 4}, 8);
    return device->operations.conv_fusions(&shape).norms;
}

bool self_test(Device *device, const SelfTestOptions *options, SelfTestResult *result, Error *error) {
    *result = (SelfTestResult){0};
    Device *reference = reference_open(error);
    if (!reference)
        return false;
    reference_fuse_convolutions(reference);
    bool ok = true;
    for (size_t i = 0; ok && i < LENGTH(operations); i++) {
        if ((options->filter && !strstr(operations[i].name, options->filter)) ||
            (operations[i].fused && !fuses_norms(device)))
            continue;
        Run run = {.device = device,
                   .reference = reference,
                   .options = options,
                   .operation = &operations[i],
                   .result = result};
        const size_t brief = strstr(operations[i].name, "activate") ? ACTIVATION_COUNT : BRIEF_CASES;
        const size_t usual = operations[i].run == case_conv_transposed ? PASS_COUNT * TRANSPOSED_SHAPES : USUAL_CASES;
        const size_t cases = options->cases ? options->cases : options->brief ? brief : usual;
        for (size_t index = 0; ok && index < cases; index++)
            ok = run_case(&run, index, error);
        report(&run);
    }
    reference->runtime.close(reference);
    if (ok && !result->checks)
        return fail_input(error, "no operation's name holds \"%s\"; try conv, pool, norm or loss", options->filter);
    return ok;
}
