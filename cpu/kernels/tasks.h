// Cutting work into tasks and a workspace into arrays.
#pragma once

#include "cpu/backend.h"
#include "cpu/kernels/vector.h"

typedef struct {
    size_t first, count;
} Range;

static inline size_t range_end(Range range) {
    return range.first + range.count;
}

// One of `parts` nearly equal parts of 0 to count - 1.
static inline Range range_part(size_t count, size_t parts, size_t part) {
    const size_t first = count * part / parts;
    return (Range){first, count * (part + 1) / parts - first};
}

// Up to `size` items from `first`, stopping at `end`.
static inline Range range_from(size_t first, size_t size, size_t end) {
    return (Range){first, min_size(size, end - first)};
}

// The size, a multiple of `unit`, of the fewest equal blocks of about `limit` or less that cover `count`.
static inline size_t block_size(size_t count, size_t limit, size_t unit) {
    const size_t blocks = divide_up(count, max_size(limit / unit, 1) * unit);
    return round_up(divide_up(count, max_size(blocks, 1)), unit);
}

// How many tasks to make of `count` items, if a task should hold at least `least` of them.
static inline size_t task_count(const Cpu *cpu, size_t count, size_t least) {
    const size_t tasks = min_size(count / max_size(least, 1), cpu->threads == 1 ? 1 : TASKS_PER_THREAD * cpu->threads);
    return tasks > cpu->threads ? tasks - tasks % cpu->threads : max_size(tasks, 1);
}

// The same for items of `floats` each that need only a few operations a float.
static inline size_t light_task_count(const Cpu *cpu, size_t count, size_t floats) {
    return task_count(cpu, count, divide_up(8192, floats));
}

// Adds an array to a layout of `*used` floats, and returns its offset, which is on a cache line.
static inline size_t reserve(size_t *used, size_t floats) {
    const size_t offset = *used;
    *used += round_up(floats, LINE_FLOATS);
    return offset;
}

// The workspace that `floats` of scratch for each thread take: none, if they fit Cpu.homes.
static inline size_t thread_workspace(const Cpu *cpu, size_t floats) {
    return floats <= cpu->home_floats ? 0 : cpu->threads * floats;
}

// A thread's scratch, if the workspace starts with thread_workspace. In Cpu.homes it lies last, so ASan sees overruns.
static inline float *thread_scratch(const Cpu *cpu, float *workspace, size_t floats, size_t thread) {
    return floats <= cpu->home_floats ? cpu->homes + (thread + 1) * cpu->home_floats - floats
                                      : workspace + thread * floats;
}

// A stride of an odd number of cache lines, which spreads a column over all of the cache's sets.
static inline size_t odd_stride(size_t floats) {
    return (divide_up(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

// Shares out `count` independent rows that each cost about as much as `floats` light elements.
typedef void (*Rows)(const void *context, Range rows, size_t thread);
void run_rows(const Cpu *cpu, size_t count, size_t floats, Rows rows, const void *context) PER_LEVEL(run_rows);
