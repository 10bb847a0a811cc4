#include "cpu/kernels/tasks.h"

typedef struct {
    size_t count, tasks;
    Rows rows;
    const void *context;
} RowsJob;

static void rows_task(const void *context, size_t task, size_t thread) {
    const RowsJob *job = context;
    job->rows(job->context, range_part(job->count, job->tasks, task), thread);
}

void run_rows(const Cpu *cpu, size_t count, size_t floats, Rows rows, const void *context) {
    const RowsJob job = {count, light_task_count(cpu, count, floats), rows, context};
    workers_run(cpu->workers, job.tasks, rows_task, &job);
}
