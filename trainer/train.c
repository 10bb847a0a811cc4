// ctrain train
#include "trainer/commands.h"

#include "base/log.h"
#include "trainer/metrics.h"
#include "trainer/run.h"
#include "trainer/signals.h"

#include <inttypes.h>

static bool print_json(const Run *run, Error *error) {
    json_t *result =
        json_pack("{ss sb sI so? sO?}", "outcome", run->outcome, "finished", run->finished, "step",
                  (json_int_t)run->state.step, "folder", json_string(run->folder.path), "test", run->last_test);
    return metrics_print(result, error);
}

static void print_result(const Run *run, bool idle) {
    const RunState *state = &run->state;
    printf("%s: %s%s at step %" PRIu64 "%s\n", run->folder.path, idle ? "already " : "", run->outcome, state->step,
           run->finished ? "" : "; --resume goes on from there");
    if (run->last_test)
        printf("test at step %" JSON_INTEGER_FORMAT ": %s\n",
               json_integer_value(json_object_get(run->last_test, "step")), run->last_test_text);
    if (state->tests > 1)
        printf("best test at step %" PRIu64 ": %s%s %.5g\n", state->best_step, run->monitor.averaged ? "averaged " : "",
               monitor_name(run->monitor, &run->session.net), state->best_figure);
}

bool command_train(const Flags *flags, Error *error) {
    signals_catch();
    Run run;
    bool ok = run_start(&run, flags, error);
    const bool idle = run.outcome[0] != '\0';
    ok = ok && (idle || run_loop(&run, error));
    log_progress_end();
    if (ok && ranks_is_first() && flags->json)
        ok = print_json(&run, error);
    else if (ok && ranks_is_first() && !flags->quiet)
        print_result(&run, idle);
    run_close(&run, ok ? run.outcome : error->message);
    return ok;
}
