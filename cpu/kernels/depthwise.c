// Depthwise convolution, and groups narrower than a vector. A matrix product would leave most lanes empty; here every
// lane has a channel of its own. Groups of g channels take g turns. Each pairs every lane with another of its group.
#include "cpu/kernels/algorithm.h"
#include "cpu/kernels/pack.h"

enum { BLOCK_CHANNELS = 64, BLOCK_PLACES = 512, TILE_PLACES = 8, TILE_TAPS = 5 };

typedef struct {
    const Sweep *sweep;
    const SweepJob *sweep_job;
    const GradientJob *gradient_job;
    size_t lines, parts;
    size_t stage, table, thread_floats;
    size_t weights, weight_floats, floats; // weights by lane: [vector][turn][tap][LANES]
} Blocking;

// The gradient has a set of weights for each part.
static Blocking make_plan(const Cpu *cpu, const Sweep *sweep, bool gradient) {
    Blocking plan = {.sweep = sweep, .lines = min_size(sweep_lines(sweep), divide_up(BLOCK_PLACES, sweep->x.count))};
    plan.parts = task_count(cpu, sweep_lines(sweep), divide_up(plan.lines, 4));
    // The last tile of a line reads past it.
    const size_t overrun = TILE_PLACES * sweep->x.stride + 1;
    plan.stage =
        reserve(&plan.thread_floats, (staged_pixels(sweep, plan.lines) + overrun) * odd_stride(BLOCK_CHANNELS));
    plan.table = reserve(&plan.thread_floats, plan.lines);
    plan.weight_floats = round_up(sweep->result.c, LANES) * sweep->depth * sweep_taps(sweep);
    plan.floats = thread_workspace(cpu, plan.thread_floats);
    plan.weights = reserve(&plan.floats, (gradient ? plan.parts : 1) * plan.weight_floats);
    return plan;
}

static size_t lane_weight(const Sweep *sweep, size_t channel, size_t turn, size_t tap) {
    return ((channel / LANES * sweep->depth + turn) * sweep_taps(sweep) + tap) * LANES + channel % LANES;
}

// On each turn, result channel c reads source channel c ^ turn.
static size_t stored_weight(const Sweep *sweep, size_t channel, size_t turn, size_t tap) {
    const size_t filter = sweep->backward ? channel ^ turn : channel, input = filter ^ turn;
    return (filter * sweep->kernel.h * sweep->kernel.w + sweep_kernel_tap(sweep, tap)) * sweep->depth +
           input % sweep->depth;
}

static Windows stage_block(const Blocking *plan, const float *source, Range lines, Range channels, float *own) {
    return windows_staged(plan->sweep, source, lines, channels, odd_stride(channels.count), own + plan->stage,
                          (uint32_t *)(own + plan->table));
}

// Lanes past the last channel, and places past the line, hold leftovers that reach no stored value.
// Weights are kept in the source's lanes, so that only the sums of a turn need to be permuted.
static void convolve_tile(const Sweep *sweep, const Windows *windows, const float *x, const float *weights,
                          Vec out[TILE_PLACES]) {
    for (size_t turn = 0; turn < sweep->depth; turn++) {
        Vec sums[TILE_PLACES] = {0};
        for (size_t ty = 0; ty < sweep->y.taps; ty++) {
            for (size_t tx = 0; tx < sweep->x.taps; tx++, weights += LANES) {
                const float *tap = x + ty * windows->tap.h + tx * windows->tap.w;
                const Vec weight = load(weights);
                UNROLL for (size_t i = 0; i < TILE_PLACES; i++) sums[i] =
                    multiply_add(load(tap + i * windows->place), weight, sums[i]);
            }
        }
        UNROLL for (size_t i = 0; i < TILE_PLACES; i++) out[i] =
            turn ? out[i] + permute_lanes(sums[i], lane_numbers() ^ (int32_t)turn) : sums[i];
    }
}

static void convolve_line(const Blocking *plan, const Windows *windows, const float *x, size_t line, Range channels) {
    const SweepJob *job = plan->sweep_job;
    const Sweep *sweep = plan->sweep;
    const Finish finish = job->finish;
    const size_t start = sweep_result_line(sweep, line), step = sweep->x.every * sweep->result.c;
    for (size_t place = 0; place < sweep->x.count; place += TILE_PLACES) {
        for (size_t c = channels.first; c < range_end(channels); c += LANES) {
            Vec sums[TILE_PLACES];
            convolve_tile(sweep, windows, x + place * windows->place + c - channels.first,
                          job->workspace + plan->weights + lane_weight(sweep, c, 0, 0), sums);
            const size_t left = range_end(channels) - c, places = min_size(TILE_PLACES, sweep->x.count - place);
            for (size_t i = 0, offset = start + place * step + c; i < places; i++, offset += step)
                store_up_to(job->result + offset, finish_vector(&finish, sums[i], c, offset, left), left);
        }
    }
}

static void sweep_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const SweepJob *job = plan->sweep_job;
    const Sweep *sweep = plan->sweep;
    const Range share = range_part(sweep_lines(sweep), plan->parts, task);
    for (size_t line = share.first; line < range_end(share); line += plan->lines) {
        const Range lines = range_from(line, plan->lines, range_end(share));
        for (size_t c = 0; c < sweep->result.c; c += BLOCK_CHANNELS) {
            const Range channels = range_from(c, BLOCK_CHANNELS, sweep->result.c);
            const Windows windows = stage_block(plan, job->source, lines, channels,
                                                thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread));
            for (size_t i = 0; i < lines.count; i++)
                convolve_line(plan, &windows, windows.base + windows.lines[i], line + i, channels);
            sweep_complete(job, task, sweep_result_line(sweep, line), lines.count * sweep->x.count, channels);
        }
    }
}

static void depthwise_sweep(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    Blocking plan = make_plan(job->cpu, sweep, false);
    plan.sweep_job = job;
    float *weights = job->workspace + plan.weights;
    zero_floats(weights, plan.weight_floats);
    for (size_t tap = 0; tap < sweep_taps(sweep); tap++)
        for (size_t turn = 0; turn < sweep->depth; turn++)
            for (size_t c = 0; c < sweep->result.c; c++)
                weights[lane_weight(sweep, c ^ turn, turn, tap)] = job->weights[stored_weight(sweep, c, turn, tap)];
    workers_run(job->cpu->workers, plan.parts, sweep_task, &plan);
}

// Adds one turn's sums for up to TILE_TAPS taps, in the source's lanes.
static void add_taps(const Blocking *plan, const Windows *windows, Range lines, const float *x, const float *dy,
                     size_t left, size_t turn, Range taps, float *gradient) {
    const Sweep *sweep = plan->sweep;
    const float *tap[TILE_TAPS];
    UNROLL for (size_t i = 0; i < TILE_TAPS; i++) {
        const size_t index = taps.first + min_size(i, taps.count - 1);
        tap[i] = x + index / sweep->x.taps * windows->tap.h + index % sweep->x.taps * windows->tap.w;
    }
    const IntVec partners = lane_numbers() ^ (int32_t)turn;
    Vec sums[TILE_TAPS] = {0};
    for (size_t line = 0; line < lines.count; line++) {
        size_t offset = windows->lines[line];
        for (size_t place = 0; place < sweep->x.count; place++, offset += windows->place, dy += sweep->result.c) {
            const Vec factor = turn ? permute_lanes(load_up_to(dy, left), partners) : load_up_to(dy, left);
            UNROLL for (size_t i = 0; i < TILE_TAPS; i++) sums[i] =
                multiply_add(load(tap[i] + offset), factor, sums[i]);
        }
    }
    UNROLL for (size_t i = 0; i < TILE_TAPS; i++) if (i < taps.count)
        store(gradient + i * LANES, load(gradient + i * LANES) + sums[i]);
}

static void gradient_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const GradientJob *job = plan->gradient_job;
    const Sweep *sweep = plan->sweep;
    float *gradient = job->workspace + plan->weights + task * plan->weight_floats;
    zero_floats(gradient, plan->weight_floats);
    const Range share = range_part(sweep_lines(sweep), plan->parts, task);
    for (size_t line = share.first; line < range_end(share); line += plan->lines) {
        const Range lines = range_from(line, plan->lines, range_end(share));
        for (size_t first = 0; first < sweep->result.c; first += BLOCK_CHANNELS) {
            const Range channels = range_from(first, BLOCK_CHANNELS, sweep->result.c);
            const Windows windows = stage_block(plan, job->x, lines, channels,
                                                thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread));
            for (size_t c = first; c < range_end(channels); c += LANES)
                for (size_t turn = 0; turn < sweep->depth; turn++)
                    for (size_t tap = 0; tap < sweep_taps(sweep); tap += TILE_TAPS)
                        add_taps(plan, &windows, lines, windows.base + c - first,
                                 job->dy + sweep_result_line(sweep, line) + c, range_end(channels) - c, turn,
                                 range_from(tap, TILE_TAPS, sweep_taps(sweep)),
                                 gradient + lane_weight(sweep, c, turn, tap));
        }
    }
}

static void depthwise_gradient(const GradientJob *job) {
    const Sweep *sweep = &job->sweep;
    Blocking plan = make_plan(job->cpu, sweep, true);
    plan.gradient_job = job;
    workers_run(job->cpu->workers, plan.parts, gradient_task, &plan);
    float *sums = job->workspace + plan.weights;
    sum_parts(job->cpu, sums, plan.weight_floats, plan.parts, plan.weight_floats, sums, false);
    for (size_t tap = 0; tap < sweep_taps(sweep); tap++) {
        for (size_t turn = 0; turn < sweep->depth; turn++) {
            for (size_t c = 0; c < sweep->result.c; c++) {
                float *weight = job->dweights + stored_weight(sweep, c, turn, tap);
                *weight = (job->accumulate ? *weight : 0) + sums[lane_weight(sweep, c ^ turn, turn, tap)];
            }
        }
    }
}

static size_t depthwise_sweep_floats(const SweepJob *job) {
    return make_plan(job->cpu, &job->sweep, false).floats;
}

static size_t depthwise_gradient_floats(const GradientJob *job) {
    return make_plan(job->cpu, &job->sweep, true).floats;
}

static size_t depthwise_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    const size_t group = shape->in.c / shape->groups;
    if (shape->groups == 1 || shape->in.c != shape->out.c || LANES % group != 0)
        return 0;
    out[0] =
        (Variant){.cost = plain_cost(shape, pass) * 1.5 * (double)group / (double)LANES, .tolerance = PLAIN_TOLERANCE};
    return 1;
}

const Family depthwise_family = {
    .name = "depthwise",
    .variants = depthwise_variants,
    .sweep_floats = depthwise_sweep_floats,
    .gradient_floats = depthwise_gradient_floats,
    .sweep = depthwise_sweep,
    .gradient = depthwise_gradient,
};
