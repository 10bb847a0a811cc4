// Flags to a command, and its outcome to an exit status.
#include "base/log.h"
#include "base/version.h"
#include "cli/command_table.h"
#include "cli/start_up.h"
#include "trainer/launcher.h"
#include "trainer/ranks.h"
#include "trainer/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static void before_libraries(int argc, char **argv, char **environment) {
    (void)argc, (void)argv;
    const char *obstacle = start_up_before_libraries(environment);
    if (obstacle) {
        dprintf(STDERR_FILENO, "ctrain: error: %s\n", obstacle);
        _exit(STATUS_MACHINE);
    }
}

__attribute__((used, section(".preinit_array"))) static void (*const preinit)(int, char **, char **) = before_libraries;

// Were a standard stream closed, the next file to be opened would take its number and receive its output.
// Writing to the read-only stand-in fails as it did before.
static void occupy_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

static bool run_command(const Flags *flags, Error *error) {
    if (flags->help) {
        flags_print_help(flags, commands);
        return true;
    }
    if (flags->version) {
        printf("ctrain %s%s\n", CTRAIN_VERSION, ranks_have_mpi ? " with MPI" : "");
        return true;
    }
    const size_t launched = launcher_process_count();
    if (flags->command->ranks == RANKS_REFUSED && launched > 1)
        return fail_input(error, "%zu ranks of `ctrain %s` would all write one file; run it without mpirun or srun",
                          launched, flags->command->name);
    if (flags->command->ranks == RANKS_JOIN && launched > 0 && !ranks_join(launched, flags->rank_timeout, error))
        return false;
    log_set_quiet(flags->quiet || !ranks_is_first());
    return flags->command->run(flags, error);
}

static bool flush_results(const Flags *flags, Error *error) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    const bool trained = flags->command->trains && !flags->help && !flags->version;
    if (!trained || (flags->json && signals_exit_status() == 0))
        return fail_machine(error, "cannot write the results: standard output is closed or full; redirect it");
    // The run is saved, and only its human-readable summary is lost.
    log_warning("standard output is closed or full; the results are in the run's folder");
    return true;
}

int main(int argc, char **argv) {
    start_up_after_libraries();
    occupy_standard_streams();
    // A closed pipe and a limit on file size then fail a write, and do not kill the process.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    Flags flags;
    Error error = {0};
    const bool ok = flags_parse(&flags, commands, argc, argv, &error) && run_command(&flags, &error) &&
                    flush_results(&flags, &error);
    flags_free(&flags);
    log_progress_end();
    if (!ok && ranks_claim_failure(&error))
        log_error(&error);
    const int status = ok ? signals_exit_status() : (int)error.status;
    ranks_finish(status);
    return status;
}
