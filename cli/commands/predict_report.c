#include "cli/commands/predict_report.h"

#include "base/log.h"
#include "trainer/signals.h"

bool predict_report_stop(const char *out, const char *outcome, Error *error) {
    signals_stopped_by(signals_stop_requested());
    error_set(error, STATUS_MACHINE, "stopped by %s, so %s %s", signals_name(signals_stop_requested()), out, outcome);
    if (signals_exit_status() == 0) // which would pass for success
        return false;
    log_warning("%s", error->message);
    return true;
}

bool predict_report_unreadable(size_t unreadable, size_t count, Error *error) {
    return !unreadable ||
           fail_input(error, "%zu of %zu files could not be read; name whole image files", unreadable, count);
}

bool predict_report_not_finite(const char *file, const char *weights, Error *error) {
    error_set(error, STATUS_DIVERGED, "%s: the net's output is not finite; check the weights in %s", file, weights);
    return false;
}
