#include "trainer/launcher.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// 0 if it is not set.
static long number_in(const char *variable) {
    const char *value = getenv(variable);
    return value ? strtol(value, NULL, 10) : 0;
}

typedef struct {
    char text[256]; // empty if the file cannot be read
} Line;

static Line process_line(long process, const char *name) {
    Line line = {""};
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", process, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line.text, sizeof line.text, file))
        line.text[0] = '\0';
    if (file)
        fclose(file);
    return line;
}

// The process that Slurm started, which is this one or an ancestor.
typedef struct {
    bool has_terminal;
    Line starter; // its parent's title: "slurmstepd: [JOB.STEP]", unless a container hides that
} Task;

static Task describe_task(long process) {
    Line stat = process_line(process, "stat"); // "PID (NAME) STATE PARENT GROUP SESSION TERMINAL ..."
    char *cursor = strrchr(stat.text, ')');
    if (!cursor || strlen(cursor) < strlen(") S "))
        return (Task){0};
    cursor += strlen(") S ");
    long fields[4];
    for (size_t i = 0; i < 4; i++)
        fields[i] = strtol(cursor, &cursor, 10);
    return (Task){.has_terminal = fields[3] != 0, .starter = process_line(fields[0], "cmdline")};
}

// A step's variables outlive their meaning in two places. `srun --pty bash` gives task 0 a terminal, while the other
// shells find no input and exit. And a batch script, which runs once, inherits them if it was submitted from a step.
static bool is_alone_under_slurm(void) {
    const long process = number_in("SLURM_TASK_PID");
    const Task task = describe_task(process);
    if (strstr(task.starter.text, ".batch]"))
        return true;
    // A step that is started from such a shell inherits SLURM_PTY_PORT, but its tasks have no terminal.
    const bool in_plain_step = strstr(task.starter.text, "slurmstepd") && !task.has_terminal;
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
