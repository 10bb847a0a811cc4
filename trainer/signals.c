#include "trainer/signals.h"

#include "base/clock.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_int stop_signal;
static atomic_bool checkpoint_requested;
static atomic_llong first_interrupt_ms;
static int stopped_by;

// Wrappers such as timeout(1) deliver one signal twice, so only a repeat after a second counts as a second Ctrl-C.
static bool is_impatient_repeat(void) {
    const long long ms = (long long)(1000 * clock_seconds());
    long long first = 0;
    return !atomic_compare_exchange_strong(&first_interrupt_ms, &first, ms) && ms - first >= 1000;
}

static void note_signal(int number) {
    if (number == SIGHUP) {
        checkpoint_requested = true;
    } else if (number == SIGINT && is_impatient_repeat()) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    } else {
        int none = 0;
        atomic_compare_exchange_strong(&stop_signal, &none, number);
    }
}

void signals_catch(void) {
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
}

int signals_stop_requested(void) {
    return stop_signal;
}

const char *signals_name(int number) {
    if (number == SIGINT)
        return "SIGINT";
    return number == SIGTERM ? "SIGTERM" : "SIGUSR1";
}

bool signals_take_checkpoint_request(void) {
    return atomic_exchange(&checkpoint_requested, false);
}

void signals_stopped_by(int number) {
    stopped_by = number;
}

int signals_exit_status(void) {
    return stopped_by && stopped_by != SIGUSR1 ? 128 + stopped_by : 0;
}
