// Signals as requests that the step loop acts on between steps.
#pragma once

#include <stdbool.h>

// SIGINT, SIGTERM and SIGUSR1 ask for a checkpoint and a stop, SIGHUP for a checkpoint.
// Another SIGINT, a second or more after the first, kills the process.
void signals_catch(void);

// The first signal that asked for a stop, or 0.
int signals_stop_requested(void);
// "SIGTERM", for one of those.
const char *signals_name(int number);
// Whether SIGHUP has come since the last call.
bool signals_take_checkpoint_request(void);

// Notes the signal that the run stops for, which another rank may have received.
void signals_stopped_by(int number);
// 128 + that signal; 0 without one, and for SIGUSR1, with which a queue announces its time limit.
int signals_exit_status(void);
