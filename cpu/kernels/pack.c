#include "cpu/kernels/pack.h"

#include "cpu/kernels/transpose.h"

// `filters` stored rows of `depth` floats become `depth` rows of the matrix.
static void transpose_from_stored(const float *stored, size_t stored_stride, size_t filters, size_t depth,
                                  float *matrix, size_t stride) {
    for (size_t k = 0; k < filters; k += LANES) {
        for (size_t d = 0; d < depth; d += LANES) {
            const float *from = stored + k * stored_stride + d;
            if (k + LANES <= filters && d + LANES <= depth)
                transpose_tile(from, stored_stride, LANES, LANES, matrix + d * stride + k, stride, LANES, false);
            else
                transpose_tile(from, stored_stride, filters - k, depth - d, matrix + d * stride + k, stride, LANES,
                               false);
        }
    }
}

static void transpose_to_stored(const float *matrix, size_t stride, size_t filters, size_t depth, float *stored,
                                size_t stored_stride, bool accumulate) {
    for (size_t k = 0; k < filters; k += LANES) {
        for (size_t d = 0; d < depth; d += LANES) {
            const float *from = matrix + d * stride + k;
            float *to = stored + k * stored_stride + d;
            if (k + LANES <= filters && d + LANES <= depth && !accumulate)
                transpose_tile(from, stride, LANES, LANES, to, stored_stride, LANES, false);
            else
                transpose_tile(from, stride, depth - d, filters - k, to, stored_stride, depth - d, accumulate);
        }
    }
}

void pack_rows(const float *from, size_t from_stride, size_t rows, size_t columns, float *to, size_t to_stride) {
    for (size_t i = 0; i < rows; i++, from += from_stride, to += to_stride) {
        if (columns == PANEL) {
            UNROLL for (size_t j = 0; j < PANEL; j += LANES) store(to + j, load(from + j));
        } else {
            for (size_t j = 0; j < columns; j += LANES)
                store(to + j, load_up_to(from + j, columns - j));
        }
    }
}

// A forward block is `count` runs of `length` floats in each filter: one run if it has all channels.
typedef struct {
    size_t filter_floats, offset, count, length;
} Runs;

static Runs forward_runs(const Sweep *sweep, WeightBlock block) {
    const size_t taps = sweep_taps(sweep), filter_floats = taps * sweep->depth;
    const size_t offset = (block.group * sweep->columns + block.columns.first) * filter_floats + block.channels.first;
    if (block.channels.count == sweep->depth)
        return (Runs){filter_floats, offset, 1, filter_floats};
    return (Runs){filter_floats, offset, taps, block.channels.count};
}

void pack_weights(const Sweep *sweep, const float *weights, WeightBlock block, float *matrix, size_t stride) {
    if (!sweep->backward) {
        const Runs runs = forward_runs(sweep, block);
        for (size_t i = 0; i < runs.count; i++)
            transpose_from_stored(weights + runs.offset + i * sweep->depth, runs.filter_floats, block.columns.count,
                                  runs.length, matrix + i * runs.length * stride, stride);
        return;
    }
    // Going backward, the filters are the channels, and the columns already lie side by side.
    const size_t filter_floats = sweep->kernel.h * sweep->kernel.w * sweep->columns;
    const float *first =
        weights + (block.group * sweep->depth + block.channels.first) * filter_floats + block.columns.first;
    for (size_t tap = 0; tap < sweep_taps(sweep); tap++)
        pack_rows(first + sweep_kernel_tap(sweep, tap) * sweep->columns, filter_floats, block.channels.count,
                  block.columns.count, matrix + tap * block.channels.count * stride, stride);
}

void pack_panels(const Sweep *sweep, const float *weights, WeightBlock block, float *packed) {
    const Range columns = block.columns;
    const size_t width = panel_width(sweep->columns), panel = sweep_taps(sweep) * block.channels.count * width;
    for (size_t first = columns.first; first < range_end(columns); first += PANEL, packed += panel) {
        block.columns = range_from(first, PANEL, range_end(columns));
        pack_weights(sweep, weights, block, packed, width);
    }
}

void unpack_weights(const Sweep *sweep, const float *matrix, size_t stride, WeightBlock block, float *weights,
                    bool accumulate) {
    const Runs runs = forward_runs(sweep, block);
    for (size_t i = 0; i < runs.count; i++)
        transpose_to_stored(matrix + i * runs.length * stride, stride, block.columns.count, runs.length,
                            weights + runs.offset + i * sweep->depth, runs.filter_floats, accumulate);
}

typedef struct {
    const float *first;
    size_t stride, parts, count, tasks;
    float *total;
    bool accumulate;
} PartSums;

static void sum_parts_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    const PartSums job = *(const PartSums *)context;
    const Range vectors = range_part(divide_up(job.count, LANES), job.tasks, task);
    for (size_t i = vectors.first * LANES; i < range_end(vectors) * LANES; i += LANES) {
        const size_t left = job.count - i;
        Vec sum = job.accumulate ? load_up_to(job.total + i, left) : splat(0);
        for (size_t part = 0; part < job.parts; part++)
            sum += load_up_to(job.first + part * job.stride + i, left);
        store_up_to(job.total + i, sum, left);
    }
}

void sum_parts(const Cpu *cpu, const float *first, size_t stride, size_t parts, size_t count, float *total,
               bool accumulate) {
    const PartSums job = {first, stride, parts, count, light_task_count(cpu, count, parts), total, accumulate};
    workers_run(cpu->workers, job.tasks, sum_parts_task, &job);
}
