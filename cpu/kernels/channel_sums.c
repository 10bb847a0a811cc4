#include "cpu/kernels/channel_sums.h"

// So many pixels are summed in float, relative to the first of them, before the sums move to double.
enum { CHUNK_PIXELS = 32 };

typedef double WideVec __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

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

INLINE void add_wide(double *to, const WideVec *value, size_t left) {
    if (left >= LANES) {
        *(WideVec *)to += *value;
    } else {
        for (size_t i = 0; i < left; i++)
            to[i] += (*value)[i];
    }
}

INLINE void add_chunk(const float *x, size_t stride, size_t pixels, size_t left, double *sums, double *squares) {
    const Vec origin = load_up_to(x, left);
    Vec sum[2] = {0}, square[2] = {0};
    for (size_t i = pixels % 2; i < pixels; i += 2) { // pixel 0 adds nothing, so an odd count skips it
        UNROLL for (size_t j = 0; j < 2; j++) {
            const Vec distance = load_up_to(x + (i + j) * stride, left) - origin;
            sum[j] += distance;
            square[j] = multiply_add(distance, distance, square[j]);
        }
    }
    // With x = o + d: Σx = Σd + n·o and Σx² = Σd² + o·(Σd + Σx).
    const WideVec o = __builtin_convertvector(origin, WideVec), d = __builtin_convertvector(sum[0] + sum[1], WideVec);
    const WideVec total = d + (double)pixels * o;
    const WideVec total_square = __builtin_convertvector(square[0] + square[1], WideVec) + o * (d + total);
    add_wide(sums, &total, left);
    add_wide(squares, &total_square, left);
}

void channel_sums_add(ChannelSums sums, size_t part, const float *x, size_t pixels, Range channels) {
    if (!sums.all)
        return;
    double *own = channel_sums_part(sums, part);
    const size_t stride = sums.channels, end = range_end(channels);
    for (size_t first = 0; first < pixels; first += CHUNK_PIXELS) {
        const size_t count = min_size(CHUNK_PIXELS, pixels - first);
        size_t c = channels.first;
        for (; c + LANES <= end; c += LANES)
            add_chunk(x + first * stride + c, stride, count, LANES, own + c, own + stride + c);
        if (c < end)
            add_chunk(x + first * stride + c, stride, count, end - c, own + c, own + stride + c);
    }
}

void channel_sums_gather(const Cpu *cpu, ChannelSums sums) {
    for (size_t part = 1; part < part_count(cpu); part++) {
        const double *own = channel_sums_part(sums, part);
        size_t i = 0;
        for (; i + LANES <= 2 * sums.channels; i += LANES)
            *(WideVec *)(sums.all + i) += *(const WideVec *)(own + i);
        for (; i < 2 * sums.channels; i++)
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
