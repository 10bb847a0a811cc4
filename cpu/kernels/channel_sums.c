#include "cpu/kernels/channel_sums.h"

// So many pixels are summed in float, relative to the first of them, before the sums move to double.
enum { CHUNK_PIXELS = 64 };
// Vectors of a pixel that are summed side by side: at least a cache line.
enum { WIDE_VECTORS = 4 };

static size_t part_count(const Cpu *cpu) {
    return task_count(cpu, SIZE_MAX, 1);
}

size_t channel_sums_floats(const Cpu *cpu, size_t channels) {
    return round_up(part_count(cpu) * 2 * channels * (sizeof(double) / sizeof(float)), LINE_FLOATS);
}

ChannelSums channel_sums_start(const Cpu *cpu, void *memory, size_t channels) {
    if (memory)
        memset(memory, 0, channel_sums_floats(cpu, channels) * sizeof(float));
    return (ChannelSums){memory, channels};
}

// `left` is below LANES only for a single vector.
INLINE void add_chunk(const float *x, size_t stride, size_t pixels, const size_t vectors, size_t left, double *sums,
                      double *squares) {
    Vec origin[WIDE_VECTORS], sum[WIDE_VECTORS], square[WIDE_VECTORS];
    UNROLL for (size_t v = 0; v < vectors; v++) {
        origin[v] = load_up_to(x + v * LANES, left);
        sum[v] = square[v] = splat(0);
    }
    for (size_t i = 1; i < pixels; i++) {
        UNROLL for (size_t v = 0; v < vectors; v++) {
            const Vec distance = load_up_to(x + i * stride + v * LANES, left) - origin[v];
            sum[v] += distance;
            square[v] = multiply_add(distance, distance, square[v]);
        }
    }
    float of_d[WIDE_VECTORS * LANES], of_squares[WIDE_VECTORS * LANES];
    UNROLL for (size_t v = 0; v < vectors; v++) {
        store(of_d + v * LANES, sum[v]);
        store(of_squares + v * LANES, square[v]);
    }
    // With x = o + d: Σx = Σd + n·o and Σx² = Σd² + o·(Σd + Σx).
    const size_t count = vectors * min_size(left, LANES);
#pragma omp simd
    for (size_t c = 0; c < count; c++) {
        const double o = x[c], d = of_d[c], total = d + (double)pixels * o;
        sums[c] += total;
        squares[c] += of_squares[c] + o * (d + total);
    }
}

void channel_sums_add(ChannelSums sums, size_t part, const float *x, size_t pixels, Range channels) {
    if (!sums.all)
        return;
    double *own = channel_sums_part(sums, part);
    const size_t stride = sums.channels, end = range_end(channels);
    for (size_t first = 0, chunk = block_size(pixels, CHUNK_PIXELS, 1); first < pixels; first += chunk) {
        const size_t count = min_size(chunk, pixels - first);
        size_t c = channels.first;
        for (; c + WIDE_VECTORS * LANES <= end; c += WIDE_VECTORS * LANES)
            add_chunk(x + first * stride + c, stride, count, WIDE_VECTORS, LANES, own + c, own + stride + c);
        for (; c + 2 * LANES <= end; c += 2 * LANES)
            add_chunk(x + first * stride + c, stride, count, 2, LANES, own + c, own + stride + c);
        for (; c < end; c += LANES)
            add_chunk(x + first * stride + c, stride, count, 1, end - c, own + c, own + stride + c);
    }
}

void channel_sums_gather(const Cpu *cpu, ChannelSums sums) {
    for (size_t part = 1; part < part_count(cpu); part++) {
        const double *own = channel_sums_part(sums, part);
#pragma omp simd
        for (size_t i = 0; i < 2 * sums.channels; i++)
            sums.all[i] += own[i];
    }
}

void channel_sums_to_moments(const Cpu *cpu, ChannelSums sums, size_t pixels, float *moments) {
    if (!sums.all)
        return;
    channel_sums_gather(cpu, sums);
    for (size_t c = 0; c < sums.channels; c++) {
        const double mean = sums.all[c] / (double)pixels;
        const double variance = sums.all[sums.channels + c] / (double)pixels - mean * mean;
        moments[c] = (float)mean;
        moments[sums.channels + c] = variance < 0 ? 0 : (float)variance;
    }
}

typedef struct {
    ChannelSums sums;
    const float *x;
    size_t pixels, tasks;
} WholeTensor;

static void add_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    const WholeTensor *job = context;
    const Range pixels = range_part(job->pixels, job->tasks, task);
    const size_t channels = job->sums.channels;
    channel_sums_add(job->sums, task, job->x + pixels.first * channels, pixels.count, (Range){0, channels});
}

void channel_sums_add_all(const Cpu *cpu, ChannelSums sums, const float *x, size_t pixels) {
    const WholeTensor job = {sums, x, pixels, task_count(cpu, pixels, max_size(CHUNK_PIXELS, 8192 / sums.channels))};
    if (sums.all)
        workers_run(cpu->workers, job.tasks, add_task, &job);
}

void channel_totals(const Cpu *cpu, void *memory, const float *x, size_t pixels, size_t channels, float *totals,
                    bool accumulate) {
    const ChannelSums sums = channel_sums_start(cpu, memory, channels);
    channel_sums_add_all(cpu, sums, x, pixels);
    channel_sums_gather(cpu, sums);
    for (size_t c = 0; sums.all && c < channels; c++)
        totals[c] = (accumulate ? totals[c] : 0) + (float)sums.all[c];
}
