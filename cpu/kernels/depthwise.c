// Depthwise convolution. A task takes whole lines in their order, and fetches the next one's pixels meanwhile.
#include "cpu/kernels/depthwise_tile.h"
#include "cpu/kernels/norm_blocks.h"
#include "cpu/kernels/pack.h"

enum { TASK_FLOATS = 16384, TASK_LINES = 8, EXPANDING_TASK_LINES = 32, ROUND_LINES = 64, COMPLETED_PIXELS = 32 };
// Of the backward pass: x, its slopes and dx of so many channels of a tile stay in the nearest cache.
enum { CHUNK_CHANNELS = 64 };

// Each task works out the rows around its lines again, so it should have a few; but no thread should be left without.
static size_t task_count_for(const Cpu *cpu, size_t lines, size_t line_floats, size_t wanted_lines) {
    const size_t least = min_size(wanted_lines, lines / cpu->threads);
    return task_count(cpu, lines, max_size(least, TASK_FLOATS / line_floats));
}

// The rows of the source that the line after this one reads, and this one does not.
static Region coming_rows(const Sweep *sweep, const float *source, size_t channels, size_t line) {
    const Axis *y = &sweep->y;
    const size_t row = sweep->source.w * channels, rows = sweep->batch * sweep->source.h;
    const ptrdiff_t last =
        y->origin + (ptrdiff_t)(line % y->count * y->stride + (max_size(y->taps, 1) - 1) * y->dilation);
    const size_t first = line / y->count * sweep->source.h + (last < 0 ? 0 : (size_t)last + 1);
    return first < rows ? region_of(source + first * row, min_size(y->stride, rows - first) * row) : (Region){0};
}

// Each thread would have a ring of as many rows as a window spans, so taller windows fuse nothing and have none.
enum { MOST_RING_ROWS = 9 };

static size_t ring_rows_of(const Sweep *sweep) {
    const size_t span = (sweep->y.taps - 1) * sweep->y.dilation + 1;
    return span <= MOST_RING_ROWS ? span : 0;
}

static bool depthwise_fuses_norms(const ConvShape *shape) {
    const Sweep sweep = sweep_forward(shape);
    return conv_is_depthwise(shape) && ring_rows_of(&sweep) > 0;
}

typedef struct {
    const SweepJob *job;
    size_t tasks, thread_floats, lanes_at, expansion_at, floats;
    const float *lanes;
    Source source;
} SweepPlan;

static SweepPlan make_sweep_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    SweepPlan plan = {job,
                      task_count_for(job->cpu, sweep_lines(sweep), sweep->x.count * sweep->result.c,
                                     job->expansion.weights ? EXPANDING_TASK_LINES : TASK_LINES),
                      .thread_floats = reader_floats(sweep->source, sweep->kernel, ring_rows_of(sweep))};
    plan.floats = thread_workspace(job->cpu, plan.thread_floats);
    plan.lanes_at = reserve(&plan.floats, lane_weight_floats(sweep));
    plan.expansion_at = reserve(&plan.floats, packed_floats(EXPANSION_CHANNELS, sweep->source.c));
    return plan;
}

static void sweep_line(const SweepPlan *plan, Reader *reader, size_t line) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    const size_t channels = sweep->result.c, start = sweep_result_line(sweep, line);
    const Range next = range_from(line + 1, 1, sweep_lines(sweep));
    const Region ahead[MAX_REGIONS] = {
        coming_rows(sweep, job->source, job->expansion.weights ? job->expansion.channels : channels, line),
        result_region(sweep, job->result, next, (Range){0, channels})};
    Prefetch prefetch = prefetch_start(ahead, divide_up(sweep->x.count, TILE_PLACES) * (channels / LANES), ROUND_LINES);
    const bool adds = job->finish.residual == job->result;
    reader_seek_line(reader, sweep, line);
    for (size_t place = 0; place < sweep->x.count; place += TILE_PLACES) {
        const Tile tile = {
            {0, channels}, min_size(TILE_PLACES, sweep->x.count - place), sweep->x.every * channels, &prefetch};
        const Finish finish = adds ? (Finish){0} : finish_from(&job->finish, 0, start + place * tile.step);
        reader_seek_place(reader, place);
        tile_convolve(reader, &tile, plan->lanes, job->result + start + place * tile.step, adds, &finish);
    }
}

static void sweep_task(const void *context, size_t task, size_t thread) {
    const SweepPlan *plan = context;
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    Reader reader = reader_start(plan->source, sweep->kernel, ring_rows_of(sweep),
                                 thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread));
    const Range share = range_part(sweep_lines(sweep), plan->tasks, task);
    const size_t step = max_size(COMPLETED_PIXELS / sweep->x.count, 1);
    for (size_t first = share.first; first < range_end(share); first += step) {
        const Range lines = range_from(first, step, range_end(share));
        for (size_t line = first; line < range_end(lines); line++)
            sweep_line(plan, &reader, line);
        sweep_complete(job, task, sweep_result_line(sweep, first), lines.count * sweep->x.count,
                       (Range){0, sweep->result.c});
    }
}

static void depthwise_sweep(const SweepJob *job) {
    SweepPlan plan = make_sweep_plan(job);
    float *lanes = job->prepared ? job->prepared : job->workspace + plan.lanes_at;
    if (!job->is_prepared)
        weights_to_lanes(&job->sweep, job->weights, lanes);
    plan.lanes = lanes;
    plan.source = (Source){job->source, job->sweep.source, job->source_norm, .expansion = job->expansion};
    if (job->expansion.weights) {
        const ConvShape shape = conv_pointwise(1, job->sweep.source, job->expansion.channels);
        const Sweep sweep = sweep_forward(&shape);
        float *packed = job->workspace + plan.expansion_at;
        pack_panels(&sweep, job->expansion.weights, (WeightBlock){0, {0, sweep.depth}, {0, sweep.columns}}, packed);
        plan.source.expansion.weights = packed;
    }
    workers_run(job->cpu->workers, plan.tasks, sweep_task, &plan);
}

// Both gradients go through the rows of x. A place of x meets the same window of dy in either: with the weights for dx,
// and with x for the weights' gradient.
typedef struct {
    const BackwardJob *job;
    Sweep sweep; // of phase 0, for the weights' layout
    size_t ring_rows, tasks;
    size_t reader, x, slopes, sums, thread_floats;
    size_t lanes, partials, floats; // each task has a whole gradient by lane
} BackwardPlan;

static BackwardPlan make_backward_plan(const BackwardJob *job) {
    const ConvShape *s = &job->shape;
    BackwardPlan plan = {job, sweep_backward(s, 0),
                         depthwise_fuses_norms(s) ? (s->kernel.h - 1) * s->dilation.h / s->stride.h + 1 : 0,
                         .tasks = task_count_for(job->cpu, s->batch * s->in.h, s->in.w * s->in.c, TASK_LINES)};
    plan.reader = reserve(&plan.thread_floats, reader_floats(s->out, s->kernel, plan.ring_rows));
    plan.x = reserve(&plan.thread_floats, (size_t)TILE_PLACES * CHUNK_CHANNELS);
    plan.slopes = reserve(&plan.thread_floats, (size_t)TILE_PLACES * CHUNK_CHANNELS);
    plan.sums = reserve(&plan.thread_floats, norm_sums_floats(s->in.c));
    plan.floats = thread_workspace(job->cpu, plan.thread_floats);
    plan.lanes = reserve(&plan.floats, lane_weight_floats(&plan.sweep));
    plan.partials = reserve(&plan.floats, plan.tasks * lane_weight_floats(&plan.sweep));
    return plan;
}

// What a task carries from tile to tile.
typedef struct {
    const BackwardPlan *plan;
    float *own, *partial;
    Reader reader;
    NormSums sums;
} Progress;

// `at` is the tile's first pixel in x and dx.
static void backward_tile(Progress *progress, Tile tile, size_t at) {
    const BackwardPlan *plan = progress->plan;
    const BackwardJob *job = plan->job;
    const InputNorm norm = job->fused.x_norm;
    const size_t first = tile.channels.first;
    const float *x = (const float *)job->fused.x + at + first;
    if (job->dx)
        tile_convolve(&progress->reader, &tile, job->workspace + plan->lanes, job->dx + at, job->accumulate, NULL);
    if (!norm.coefficients) {
        tile_correlate(&progress->reader, &tile, x, progress->partial);
        return;
    }
    float *normalised = progress->own + plan->x, *slopes = progress->own + plan->slopes, *dx = job->dx + at + first;
    const NormBlock block = {tile.places,     tile.channels.count,       tile.step,       CHUNK_CHANNELS,
                             job->shape.in.c, norm.coefficients + first, norm.activation, 0};
    norm_block_apply(&block, &(Normalise){.x = x, .y = normalised, .slopes = slopes});
    tile.step = CHUNK_CHANNELS;
    tile_correlate(&progress->reader, &tile, normalised, progress->partial);
    norm_block_sum(&block, &(Gate){x, dx, .slopes = slopes}, &progress->sums, first, dx);
}

static void backward_line(Progress *progress, const Sweep *sweep, size_t line, Prefetch *prefetch) {
    const size_t channels = sweep->result.c, start = sweep_result_line(sweep, line), step = sweep->x.every * channels;
    const size_t chunk = block_size(channels, CHUNK_CHANNELS, LINE_FLOATS);
    reader_seek_line(&progress->reader, sweep, line);
    for (size_t place = 0; place < sweep->x.count; place += TILE_PLACES) {
        reader_seek_place(&progress->reader, place);
        for (size_t c = 0; c < channels; c += chunk)
            backward_tile(
                progress,
                (Tile){range_from(c, chunk, channels), min_size(TILE_PLACES, sweep->x.count - place), step, prefetch},
                start + place * step);
    }
}

// `row` is counted through the batch. It has a line for each phase of the stride along x.
static void backward_row(Progress *progress, size_t row) {
    const BackwardJob *job = progress->plan->job;
    const ConvShape *s = &job->shape;
    const size_t first_phase = row % s->in.h % s->stride.h * s->stride.w, phases = min_size(s->stride.w, s->in.w);
    const Sweep first = sweep_backward(s, first_phase);
    const size_t line = row / s->in.h * first.y.count + row % s->in.h / s->stride.h, floats = s->in.w * s->in.c;
    Region ahead[MAX_REGIONS] = {0};
    if (row + 1 < s->batch * s->in.h) {
        ahead[0] = region_of((const float *)job->fused.x + (row + 1) * floats, floats);
        ahead[1] = job->dx ? region_of(job->dx + (row + 1) * floats, floats) : (Region){0};
    }
    ahead[2] = coming_rows(&first, job->dy, s->out.c, line);
    ahead[3] = job->fused.y ? coming_rows(&first, job->fused.y, s->out.c, line) : (Region){0};
    const size_t tiles = phases * divide_up(first.x.count, TILE_PLACES);
    Prefetch prefetch = prefetch_start(ahead, (job->dx ? 2 : 1) * tiles * (s->in.c / LANES), ROUND_LINES);
    for (size_t phase = 0; phase < phases; phase++) {
        const Sweep sweep = phase ? sweep_backward(s, first_phase + phase) : first;
        backward_line(progress, &sweep, line, &prefetch);
    }
}

static void backward_task(const void *context, size_t task, size_t thread) {
    const BackwardPlan *plan = context;
    const BackwardJob *job = plan->job;
    const ConvShape *s = &job->shape;
    const FusedGradients *fused = &job->fused;
    float *own = thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread);
    const Source dy = {job->dy, s->out, {fused->y ? fused->y_coefficients : NULL, {0}}, fused->y, fused->y_means, {0}};
    Progress progress = {plan, own, job->workspace + plan->partials + task * lane_weight_floats(&plan->sweep),
                         .reader = reader_start(dy, s->kernel, plan->ring_rows, own + plan->reader)};
    if (job->sums.all)
        progress.sums = norm_sums_start(job->sums, task, own + plan->sums);
    zero_floats(progress.partial, lane_weight_floats(&plan->sweep));
    const Range share = range_part(s->batch * s->in.h, plan->tasks, task);
    for (size_t row = share.first; row < range_end(share); row++) {
        backward_row(&progress, row);
        if (job->sums.all)
            norm_sums_advance(&progress.sums, s->in.w, row + 1 == range_end(share));
    }
}

static void depthwise_backward(const BackwardJob *job) {
    const BackwardPlan plan = make_backward_plan(job);
    const size_t floats = lane_weight_floats(&plan.sweep);
    float *partials = job->workspace + plan.partials;
    if (job->dx)
        weights_to_lanes(&plan.sweep, job->weights, job->workspace + plan.lanes);
    workers_run(job->cpu->workers, plan.tasks, backward_task, &plan);
    sum_parts(job->cpu, partials, floats, plan.tasks, floats, partials, false);
    weights_from_lanes(&plan.sweep, partials, job->fused.dweights, job->fused.accumulate);
}

static size_t depthwise_sweep_floats(const SweepJob *job) {
    return make_sweep_plan(job).floats;
}

static size_t depthwise_prepared_floats(const SweepJob *job) {
    return lane_weight_floats(&job->sweep);
}

static size_t depthwise_backward_floats(const BackwardJob *job) {
    return make_backward_plan(job).floats;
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
    .sweep = depthwise_sweep,
    .prepared_floats = depthwise_prepared_floats,
    .fuses_norms = depthwise_fuses_norms,
    .backward_floats = depthwise_backward_floats,
    .backward = depthwise_backward,
};
