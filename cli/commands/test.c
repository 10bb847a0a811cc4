// ctrain test
#include "base/log.h"
#include "cli/commands/test_findings.h"
#include "cli/output_file.h"
#include "cli/print.h"
#include "cli/setup/setup.h"
#include "data/record_name.h"
#include "trainer/evaluate.h"
#include "trainer/metrics.h"
#include "trainer/monitor.h"

#include <inttypes.h>

static bool print_json(const Setup *setup, const Measurement *measurement, Error *error) {
    const Findings *findings = judge_findings(setup->runner.judge);
    json_t *line = metrics_line(&setup->session.net, measurement);
    const bool ok = metrics_add(line, "test_id", metrics_id(monitor_test_id(&setup->session))) &&
                    (!findings || findings_add_to_line(findings, line));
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
        return print_json(setup, &measurement, error);
    if (!ranks_is_first())
        return true;
    const Findings *findings = judge_findings(setup->runner.judge);
    if (findings && !findings_log(findings, error))
        return false;
    printf("%" PRIu64 " sample%s", result->samples, result->samples == 1 ? "" : "s");
    if (result->skipped)
        printf(", %" PRIu64 " skipped", result->skipped);
    printf(": %s\n", metrics_text(&session->net, result->tallies).text);
    return true;
}

static OutputFile errors_output(const Flags *flags) {
    return (OutputFile){flags->errors, "test", flags->force};
}

// The file is opened before the test, so that a wrong path costs no time.
static bool open_errors(const Setup *setup, AtomicFile *file, Error *error) {
    const Session *session = &setup->session;
    const OutputFile output = errors_output(setup->flags);
    if (!data_names_records(session->data))
        return fail_input(error, "--errors: Leela Zero's positions have no names to list them by; leave the flag out");
    if (!judge_has_findings(setup->runner.judge))
        return fail_input(error, "--errors: %s predicts no classes or list of numbers; leave the flag out",
                          session->config.file);
    if (!ranks_is_first())
        return true;
    return output_file_spares(&output, setup->flags->weights, error) &&
           output_file_spares(&output, setup->flags->config, error) &&
           output_file_spares_data(&output, &session->config, error) &&
           (!data_has_image_file(session->data, output.path) || output_file_spares(&output, output.path, error)) &&
           output_file_check(&output, error) && output_file_open(file, output.path, error);
}

static bool write_errors(const Setup *setup, AtomicFile *file, Error *error) {
    const Findings *findings = judge_findings(setup->runner.judge);
    const OutputFile output = errors_output(setup->flags);
    if (!findings_write_wrong(findings, setup->session.data, file->stream))
        return fail_memory(error);
    if (!atomic_file_commit(file, error))
        return false;
    output_file_announce(&output);
    return true;
}

static bool test(Setup *setup, AtomicFile *errors, Error *error) {
    const Session *session = &setup->session;
    const Net *net = &session->net;
    if (net->head_count == 0)
        return fail_input(error, "%s: the net has nothing to report; add a loss or a metric", session->config.file);
    const RunnerRequest request = {.test = true,
                                   .records = data_known_count(session->data, SET_TEST),
                                   .most_wrong = setup->flags->errors ? SIZE_MAX : 0};
    Evaluation result;
    if (!setup_expect_labels(setup, error) || !setup_open_runner(setup, request, error) ||
        (setup->flags->errors && !open_errors(setup, errors, error)) || !setup_load_weights(setup, error))
        return false;
    log_info("test data: %s", data_summary(session->data, SET_TEST));
    if (!evaluate(&setup->runner, BLOCK_WEIGHTS, &result, error))
        return false;
    log_progress_end();
    const size_t bad = metrics_bad_head(net, result.tallies);
    if (bad == NET_NONE)
        return (!errors->stream || write_errors(setup, errors, error)) && print_result(setup, &result, error);
    error_set(error, STATUS_DIVERGED,
              "%s: the loss [%s] is not finite; check the weights, and the data's mean and scale",
              setup->flags->weights, net->layers[net->heads[bad]].name);
    return false;
}

static bool command_test(const Flags *flags, Error *error) {
    if (!flags->weights)
        return fail_input(error, "no weights to test; add --weights FILE, such as a run's last.safetensors");
    Setup setup = {0};
    AtomicFile errors = {0};
    const bool ok = setup_open(&setup, flags, DATA_FOR_TEST, error) && test(&setup, &errors, error);
    atomic_file_abandon(&errors);
    setup_close(&setup);
    return ok;
}

const Command test_command = {.name = "test",
                              .usage = "[-c NET.ini] -w WEIGHTS [FLAGS]",
                              .summary = "Evaluate every test record once",
                              .flags = NET_FLAGS RUNNER_FLAGS
                              "weights-order average tested-data rank-timeout errors force json",
                              .run = command_test,
                              .ranks = RANKS_JOIN,
                              .evaluates = true,
                              .verifies_gpu = true};
