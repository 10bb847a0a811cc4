#include "gpu/probe.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SECONDS = 60 };

typedef struct {
    ProbeOutcome outcome;
    Error error;
} Report;

ProbeOutcome probe_in_child(bool (*work)(void *context, Error *error), void *context, Error *error) {
    Report *report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED)
        return PROBE_IMPOSSIBLE;
    report->outcome = PROBE_CRASHED;
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGALRM, SIG_DFL);
        alarm(MOST_SECONDS);
        report->outcome = work(context, &report->error) ? PROBE_PASSED : PROBE_FAILED;
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    const ProbeOutcome outcome = child > 0 ? report->outcome : PROBE_IMPOSSIBLE;
    if (outcome == PROBE_FAILED)
        *error = report->error;
    munmap(report, sizeof *report);
    return outcome;
}
