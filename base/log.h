// Messages and the progress bar, on standard error. Safe to call from any thread. A message is one line:
// control characters in it are shown as \xHH.
#pragma once

#include "base/error.h"

// Quiet keeps only warnings and errors.
void log_set_quiet(bool quiet);
// While muted, only errors and progress are shown.
void log_mute(bool mute);
void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const Error *error);

// On a terminal, a bar with the time left, redrawn a few times a second and kept below other messages; elsewhere a
// plain line every ten seconds. Cheap enough to call on every step. A `total` of 0 means that there is no end.
void log_progress(const char *task, uint64_t done, uint64_t total, const char *detail);
void log_progress_end(void);
