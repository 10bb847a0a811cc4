// ctrain test
#include "trainer/commands.h"

#include "base/log.h"
#include "trainer/evaluate.h"
#include "trainer/metrics.h"

#include <inttypes.h>

static bool print_result(const Session *session, const Evaluation *result, Error *error) {
    const RunState *state = &session->checkpoint.notes.state; // zeros for plain weights
    const Measurement measurement = {.phase = PHASE_TEST,
                                     .step = state->step,
                                     .epoch = state->epoch,
                                     .tallies = result->tallies,
                                     .seconds = result->seconds,
                                     .samples_per_second = (double)result->samples / result->seconds,
                                     .samples = result->samples};
    if (session->flags->json)
        return metrics_print(metrics_line(&session->net, &measurement), error);
    printf("%" PRIu64 " sample%s: %s\n", result->samples, result->samples == 1 ? "" : "s",
           metrics_text(&session->net, result->tallies).text);
    return true;
}

static bool test(Session *session, Runner *runner, Error *error) {
    const Net *net = &session->net;
    if (net->head_count == 0)
        return fail_input(error, "%s: the net has nothing to report; add a loss or an accuracy layer",
                          session->config.file);
    Evaluation result;
    if (!session_expect_labels(session, error) ||
        !runner_open(runner, session, &(RunnerRequest){.test = true}, error) || !session_load_weights(session, error))
        return false;
    if (session->flags->data && !session->flags->test_data)
        log_warning("--data names the training data; to test on all of it, give it with --test-data");
    log_info("test data: %s", data_summary(session->data, SET_TEST));
    if (!evaluate(runner, BLOCK_WEIGHTS, &result, error))
        return false;
    log_progress_end();
    const size_t bad = metrics_bad_head(net, result.tallies);
    if (bad == NET_NONE)
        return !ranks_is_first() || print_result(session, &result, error);
    error_set(error, STATUS_DIVERGED,
              "%s: the loss [%s] is not finite; check the weights, and the data's mean and scale",
              session->flags->weights, net->layers[net->heads[bad]].name);
    return false;
}

bool command_test(const Flags *flags, Error *error) {
    if (!flags->weights)
        return fail_input(error, "no weights to test; add --weights FILE, such as a run's last.safetensors");
    Session session = {0};
    Runner runner = {0};
    const bool ok = session_open(&session, flags, DATA_FOR_TEST, error) && test(&session, &runner, error);
    runner_close(&runner);
    session_close(&session);
    return ok;
}
