#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 20, MAX_TASKS = 4, LONGEST_MESSAGE = 8192 };
static const double TERMINAL_PERIOD = 0.2, PLAIN_PERIOD = 10;

// Where a task stood when it was first reported, for its time left.
typedef struct {
    char name[48];
    uint64_t first_done;
    double start;
} Task;

static _Atomic bool muted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool quiet;
    bool terminal;
    Task tasks[MAX_TASKS]; // a stack, so that a test leaves the estimate of the training around it alone
    size_t task_count;
    double last_drawn;
    char bar[512]; // what is on the screen; empty if nothing
} state;

static void erase_bar(void) {
    if (state.bar[0])
        fputs("\r\033[K", stderr);
}

// Quiet drops the lines without a prefix.
static void print_line(const char *prefix, const char *raw) {
    char text[2 * LONGEST_MESSAGE];
    text_escape_controls(raw, text, sizeof text);
    pthread_mutex_lock(&lock);
    if (*prefix || !state.quiet) {
        erase_bar();
        fprintf(stderr, "%s%s\n%s", prefix, text, state.bar);
    }
    pthread_mutex_unlock(&lock);
}

static void print_message(const char *prefix, const char *format, va_list arguments) {
    char text[LONGEST_MESSAGE];
    vsnprintf(text, sizeof text, format, arguments);
    if (!muted)
        print_line(prefix, text);
}

void log_mute(bool mute) {
    muted = mute;
}

void log_set_quiet(bool quiet) {
    pthread_mutex_lock(&lock);
    state.quiet = quiet;
    pthread_mutex_unlock(&lock);
}

void log_info(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const Error *error) {
    print_line("ctrain: error: ", error->message);
}

static const Task *enter_task(const char *name, uint64_t done, double now) {
    for (size_t i = 0; i < state.task_count; i++) {
        if (strncmp(state.tasks[i].name, name, sizeof state.tasks[i].name - 1) != 0)
            continue;
        const bool goes_on = done >= state.tasks[i].first_done;
        state.task_count = i + goes_on;
        if (goes_on)
            return &state.tasks[i];
    }
    if (state.task_count == 0) {
        const char *kind = getenv("TERM");
        state.terminal = isatty(STDERR_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
        state.last_drawn = now;
    }
    state.task_count = min_size(state.task_count + 1, MAX_TASKS);
    Task *task = &state.tasks[state.task_count - 1];
    *task = (Task){.first_done = done, .start = now};
    snprintf(task->name, sizeof task->name, "%s", name);
    return task;
}

// ", 3m07s left", or nothing while that is unknown.
static void format_time_left(char *text, size_t size, const Task *task, uint64_t done, uint64_t total, double now) {
    text[0] = '\0';
    if (done == task->first_done || done >= total)
        return;
    const double left = (now - task->start) * (double)(total - done) / (double)(done - task->first_done);
    const uint32_t seconds = left < 4e9 ? (uint32_t)(left + 0.5) : UINT32_MAX;
    if (seconds >= 3600)
        snprintf(text, size, ", %uh%02um left", seconds / 3600, seconds / 60 % 60);
    else
        snprintf(text, size, ", %um%02us left", seconds / 60, seconds % 60);
}

static void draw(const Task *task, uint64_t done, uint64_t total, const char *detail, double now) {
    char cells[BAR_CELLS + 4] = "";
    char of_total[48] = "";
    char time_left[32];
    if (total) {
        const double share = done < total ? (double)done / (double)total : 1;
        const int full = (int)(share * BAR_CELLS);
        snprintf(of_total, sizeof of_total, "/%" PRIu64 " (%d%%)", total, (int)(100 * share));
        if (state.terminal)
            snprintf(cells, sizeof cells, " [%-*.*s]", BAR_CELLS, full, "####################");
    }
    format_time_left(time_left, sizeof time_left, task, done, total, now);
    char raw[sizeof state.bar];
    char line[sizeof state.bar];
    snprintf(raw, sizeof raw, "%s%s %" PRIu64 "%s%s%s%s", task->name, cells, done, of_total, time_left,
             *detail ? ", " : "", detail);
    text_escape_controls(raw, line, sizeof line);
    if (!state.terminal) {
        fprintf(stderr, "%s\n", line);
        return;
    }
    // A bar that wrapped could not be erased.
    struct winsize window = {0};
    const size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    line[min_size(columns, sizeof line) - 1] = '\0';
    memcpy(state.bar, line, sizeof line);
    fprintf(stderr, "\r%s\033[K", line);
}

void log_progress(const char *task, uint64_t done, uint64_t total, const char *detail) {
    const double now = clock_seconds();
    pthread_mutex_lock(&lock);
    const Task *entered = enter_task(task, done, now);
    if (!state.quiet && now - state.last_drawn >= (state.terminal ? TERMINAL_PERIOD : PLAIN_PERIOD)) {
        state.last_drawn = now;
        draw(entered, done, total, detail ? detail : "", now);
    }
    pthread_mutex_unlock(&lock);
}

void log_progress_end(void) {
    pthread_mutex_lock(&lock);
    erase_bar();
    state.bar[0] = '\0';
    if (state.task_count)
        state.task_count--;
    pthread_mutex_unlock(&lock);
}
