// ctrain test
#include "base/log.h"
#include "cli/print.h"
#include "cli/setup/setup.h"
#include "trainer/evaluate.h"
#include "trainer/metrics.h"
#include "trainer/monitor.h"

#include <inttypes.h>
#include <stdlib.h>

// Whether every record got the same class, although the labels differ.
static bool gives_one_answer(const uint32_t *counts, size_t classes) {
    size_t labels = 0;
    size_t answers = 0;
    for (size_t i = 0; i < classes; i++) {
        bool labelled = false;
        bool answered = false;
        for (size_t j = 0; j < classes; j++) {
            labelled |= counts[i * classes + j] > 0;
            answered |= counts[j * classes + i] > 0;
        }
        labels += labelled;
        answers += answered;
    }
    return answers == 1 && labels > 1;
}

static bool print_json(const Session *session, Plan *plan, const Measurement *measurement, Error *error) {
    uint32_t *counts = NULL;
    if (!evaluate_confusion(plan, &counts, error))
        return false;
    json_t *line = metrics_line(&session->net, measurement);
    const bool ok =
        metrics_add(line, "test_id", metrics_id(monitor_test_id(session))) &&
        (!counts || metrics_add(line, "one_answer", json_boolean(gives_one_answer(counts, plan->confusion_classes))));
    free(counts);
    if (ok && ranks_is_first())
        return print_json_line(line, error);
    json_decref(line);
    return ok || fail_memory(error);
}

static bool print_result(const Setup *setup, const Evaluation *result, Error *error) {
    const Session *session = &setup->session;
    const RunState *state = &session->checkpoint.notes.state; // zeros for plain weights
    const Measurement measurement = {.phase = PHASE_TEST,
                                     .step = state->step,
                                     .epoch = state->epoch,
                                     .tallies = result->tallies,
                                     .seconds = result->seconds,
                                     .samples_per_second = (double)result->samples / result->seconds,
                                     .samples = result->samples,
                                     .skipped = result->skipped};
    if (setup->flags->json)
        return print_json(session, setup->runner.plan, &measurement, error);
    if (!ranks_is_first())
        return true;
    printf("%" PRIu64 " sample%s", result->samples, result->samples == 1 ? "" : "s");
    if (result->skipped)
        printf(", %" PRIu64 " skipped", result->skipped);
    printf(": %s\n", metrics_text(&session->net, result->tallies).text);
    return true;
}

static bool test(Setup *setup, Error *error) {
    const Session *session = &setup->session;
    const Net *net = &session->net;
    if (net->head_count == 0)
        return fail_input(error, "%s: the net has nothing to report; add a loss or an accuracy layer",
                          session->config.file);
    Evaluation result;
    if (!setup_expect_labels(setup, error) ||
        !setup_open_runner(setup, (RunnerRequest){.test = true, .confusion = setup->flags->json}, error) ||
        !setup_load_weights(setup, error))
        return false;
    log_info("test data: %s", data_summary(session->data, SET_TEST));
    if (!evaluate(&setup->runner, BLOCK_WEIGHTS, &result, error))
        return false;
    log_progress_end();
    const size_t bad = metrics_bad_head(net, result.tallies);
    if (bad == NET_NONE)
        return print_result(setup, &result, error);
    error_set(error, STATUS_DIVERGED,
              "%s: the loss [%s] is not finite; check the weights, and the data's mean and scale",
              setup->flags->weights, net->layers[net->heads[bad]].name);
    return false;
}

static bool command_test(const Flags *flags, Error *error) {
    if (!flags->weights)
        return fail_input(error, "no weights to test; add --weights FILE, such as a run's last.safetensors");
    Setup setup = {0};
    const bool ok = setup_open(&setup, flags, DATA_FOR_TEST, error) && test(&setup, error);
    setup_close(&setup);
    return ok;
}

const Command test_command = {.name = "test",
                              .usage = "[-c NET.ini] -w WEIGHTS [FLAGS]",
                              .summary = "Evaluate every test record once",
                              .flags = NET_FLAGS RUNNER_FLAGS "weights-order average tested-data rank-timeout json",
                              .run = command_test,
                              .ranks = RANKS_JOIN,
                              .evaluates = true,
                              .verifies_gpu = true};
