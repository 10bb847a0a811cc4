#include "trainer/launcher.h"

#include "base/file.h"
#include "trainer/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// 0 if it is not set.
static long number_in(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : 0;
}

// Slurm's step variables can be set for a process that runs alone. `srun --pty bash` gives task 0 a terminal while the
// other shells exit, and a batch script inherits the variables if it was submitted from a step.
static bool is_alone_under_slurm(void) {
    const long process = number_in("SLURM_TASK_PID"); // the one that Slurm started: this one or an ancestor
    char path[64], parent[256]; // its parent's title: "slurmstepd: [JOB.STEP]", unless a container hides that
    snprintf(path, sizeof path, "/proc/%ld/cmdline", (long)process_stat(process, STAT_PARENT));
    file_read_start(path, parent, sizeof parent);
    if (strstr(parent, ".batch]"))
        return true;
    // A step that is started from such a shell inherits SLURM_PTY_PORT, but its tasks have no terminal.
    const bool in_plain_step = strstr(parent, "slurmstepd") && process_stat(process, STAT_TERMINAL) == 0;
    return getenv("SLURM_PTY_PORT") && number_in("SLURM_PROCID") == 0 && process != getpid() && !in_plain_step;
}

// SLURM_NTASKS would not do, since a batch script or salloc's shell has it too.
size_t launcher_process_count(void) {
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return (size_t)number_in("OMPI_COMM_WORLD_SIZE");
    // Both Slurm and MPICH's mpiexec set PMI_SIZE, but only the latter MPI_LOCALNRANKS.
    if (getenv("SLURM_STEP_NUM_TASKS") && !getenv("MPI_LOCALNRANKS") && is_alone_under_slurm())
        return 0;
    return (size_t)number_in(getenv("PMI_SIZE") ? "PMI_SIZE" : "SLURM_STEP_NUM_TASKS");
}
