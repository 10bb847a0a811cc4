// For each point, sums[channel][filter] = Σ over tiles of spread(x)[channel] · evaluate(dy)[filter]; the sums are
// gathered to the kernel's taps once, at the end.
//
// While the sums are small, each task has its own, and its own tiles. Large ones exist once: the threads transform a
// block of tiles together and then share out the points.
#include "cpu/kernels/winograd.h"

enum { LEAST_TILES = 48, MOST_TILES = 128, SHORT_ROW = 12 };

typedef struct {
    const GradientJob *job;
    Tiling tiling;
    size_t parts;       // sets of transformed tiles and sums; 1 if the threads share them
    bool near;          // the sums and a block of tiles need no prefetching
    size_t block, unit; // in tiles; blocks are whole rows of tiles where those are short
    Planes x, dy, sums; // a row of the sums is a channel of a cell, with each group's columns on whole vectors
    size_t x_at, dy_at, sums_at;
    size_t strip, slice, thread_floats;
    size_t floats;
    Range tiles; // the shared block in hand
} Blocking;

static size_t group_stride(const Sweep *sweep) {
    return round_up(sweep->columns, LANES);
}

static Blocking make_plan(const GradientJob *job) {
    const Cpu *cpu = job->cpu;
    const Sweep *sweep = &job->sweep;
    Blocking plan = {.job = job, .tiling = tiling_of(sweep, job->variant)};
    const Tiling *tiling = &plan.tiling;
    plan.sums = planes_for(tiling->depth, sweep->groups * group_stride(sweep));
    const bool shared = tiling->planes * plan.sums.plane > 4 * cpu->cache_floats;
    plan.near = is_near(cpu, tiling->planes * plan.sums.plane);
    plan.unit = tiling->x.tiles <= SHORT_ROW ? tiling->x.tiles : 1;
    plan.parts = shared ? 1 : min_size(cpu->threads, tiling->tiles / plan.unit);

    const size_t tile_floats = tiling->planes * (tiling_source_channels(tiling) + sweep->result.c);
    const size_t fitting = min_size(max_size(cpu->cache_floats / 2 / tile_floats, LEAST_TILES), MOST_TILES);
    plan.block = block_size(divide_up(tiling->tiles, plan.parts), shared ? MOST_TILES : fitting, plan.unit);
    plan.x = planes_for(plan.block, tiling_source_channels(tiling));
    plan.dy = planes_for(plan.block, sweep->result.c);
    plan.strip = reserve(&plan.thread_floats, tiling->strip_floats);
    const size_t slice_rows = tiling->y.points * tiling->x.taps + sweep_taps(sweep);
    plan.slice = reserve(&plan.thread_floats, slice_rows * SLICE_CHANNELS * PANEL);
    plan.floats = thread_workspace(cpu, plan.thread_floats);

    size_t *part_floats = plan.parts > 1 ? &plan.thread_floats : &plan.floats;
    plan.x_at = reserve(part_floats, tiling->planes * plan.x.plane);
    plan.dy_at = reserve(part_floats, tiling->planes * plan.dy.plane);
    plan.sums_at = reserve(part_floats, tiling->planes * plan.sums.plane);
    if (plan.parts > 1)
        plan.floats = thread_workspace(cpu, plan.thread_floats);
    return plan;
}

static float *thread_memory(const Blocking *plan, size_t thread) {
    return thread_scratch(plan->job->cpu, plan->job->workspace, plan->thread_floats, thread);
}

// Each of several parts lies with the thread that most likely runs it.
static float *part_memory(const Blocking *plan, size_t part) {
    return plan->parts > 1 ? thread_memory(plan, part) : plan->job->workspace;
}

static void transform_tiles(const Blocking *plan, float *part, Range tiles, size_t first_row, size_t thread) {
    float *strip = thread_memory(plan, thread) + plan->strip;
    tiling_prepare(&plan->tiling, strip);
    spread_source(&plan->tiling, plan->job->x, tiles, planes_at(plan->x, part + plan->x_at, first_row), strip);
    evaluate_result(&plan->tiling, plan->job->dy, tiles, planes_at(plan->dy, part + plan->dy_at, first_row), strip);
}

// The tiles that count for a point, as runs of `length` in the transformed x and dy.
typedef struct {
    size_t count, length;
    uint32_t x[MOST_TILES], dy[MOST_TILES];
} TileRuns;

static void list_runs(const Blocking *plan, size_t point, Range tiles, TileRuns *runs) {
    const Tiling *tiling = &plan->tiling;
    const unsigned edges = plan->unit == tiling->x.tiles ? spared_edges(tiling, point) : 0;
    const size_t step = edges ? plan->unit : tiles.count;
    runs->length = step - (edges & RIGHT_EDGE ? 1 : 0);
    runs->count = 0;
    for (size_t i = 0; i < tiles.count; i += step) {
        runs->x[runs->count] = (uint32_t)(i * plan->x.row);
        runs->dy[runs->count] = (uint32_t)(i * plan->dy.row);
        runs->count += !(edges & tile_edges(tiling, tiles.first + i));
    }
}

// What to fetch of the next block's x and dy.
typedef struct {
    Shares x, dy;
} Upcoming;

static Upcoming upcoming_after(const Blocking *plan, Range tiles, size_t end) {
    const Sweep *sweep = plan->tiling.sweep;
    const Range lines = tiling_lines(&plan->tiling, range_from(range_end(tiles), plan->block, end));
    const size_t parts = plan->tiling.planes * sweep->groups;
    return (Upcoming){shares_of(source_region(sweep, plan->job->x, lines, (Range){0, sweep->source.c}), parts),
                      shares_of(result_region(sweep, plan->job->dy, lines, (Range){0, sweep->result.c}), parts)};
}

// Without `upcoming`, it fetches the next point's operands.
static void add_point(const Blocking *plan, float *part, size_t point, Range tiles, bool accumulate,
                      Upcoming *upcoming) {
    const Tiling *tiling = &plan->tiling;
    const Sweep *sweep = tiling->sweep;
    const size_t depth = tiling->depth, next = (point + 1) % tiling->planes;
    const Planes x = planes_at(plan->x, part + plan->x_at, 0), dy = planes_at(plan->dy, part + plan->dy_at, 0);
    const Planes sums = planes_at(plan->sums, part + plan->sums_at, 0);
    TileRuns runs;
    list_runs(plan, point, tiles, &runs);
    for (size_t group = 0; group < sweep->groups; group++) {
        const size_t channel = group * depth, filter = group * sweep->columns, column = group * group_stride(sweep);
        Product product = {.rows = depth,
                           .columns = sweep->columns,
                           .run = runs.length,
                           .segment_count = runs.count,
                           .segments = runs.x,
                           .a = x.base + point * x.plane + channel,
                           .a_stride = 1,
                           .a_step = x.row,
                           .b = dy.base + point * dy.plane + filter,
                           .b_segments = runs.count == 1 && runs.dy[0] == 0 ? NULL : runs.dy,
                           .b_panel = PANEL,
                           .b_stride = dy.row,
                           .c = sums.base + point * sums.plane + column,
                           .c_stride = sums.row,
                           .accumulate = accumulate};
        if (upcoming) {
            product.ahead[0] = next_share(&upcoming->x);
            product.ahead[1] = next_share(&upcoming->dy);
        } else {
            product.ahead[0] = plane_region(x, next, tiles.count, channel, depth);
            product.ahead[1] = plane_region(dy, next, tiles.count, filter, sweep->columns);
            product.ahead[2] = plane_region(sums, next, depth, column, sweep->columns);
        }
        multiply(&product);
    }
}

static void part_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    float *part = part_memory(plan, task);
    const Range share = tiling_share(&plan->tiling, plan->unit, plan->parts, task);
    for (size_t tile = share.first; tile < range_end(share); tile += plan->block) {
        const Range tiles = range_from(tile, plan->block, range_end(share));
        transform_tiles(plan, part, tiles, 0, thread);
        Upcoming upcoming = upcoming_after(plan, tiles, range_end(share));
        for (size_t point = 0; point < plan->tiling.planes; point++)
            add_point(plan, part, point, tiles, tile > share.first, plan->near ? &upcoming : NULL);
    }
}

static size_t shared_transform_tasks(const Blocking *plan) {
    return task_count(plan->job->cpu, plan->tiles.count, 4);
}

static void shared_transform_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const Range rows = range_part(plan->tiles.count, shared_transform_tasks(plan), task);
    transform_tiles(plan, plan->job->workspace, (Range){plan->tiles.first + rows.first, rows.count}, rows.first,
                    thread);
}

static void shared_point_task(const void *context, size_t point, size_t thread) {
    (void)thread;
    const Blocking *plan = context;
    add_point(plan, plan->job->workspace, point, plan->tiles, plan->tiles.first > 0, NULL);
}

// Adds the other parts' sums to `sums`, a block of the first part's.
static void merge_parts(const Blocking *plan, float *sums, WeightBlock block) {
    const size_t part_floats = (size_t)(part_memory(plan, 1) - part_memory(plan, 0));
    for (size_t point = 0; point < plan->tiling.planes; point++) {
        for (size_t channel = 0; channel < block.channels.count; channel++) {
            float *row = sums + point * plan->sums.plane + channel * plan->sums.row;
            for (size_t j = 0; j < block.columns.count; j += LANES) {
                Vec sum = load(row + j);
                for (size_t part = 1; part < plan->parts; part++)
                    sum += load(row + j + part * part_floats);
                store(row + j, sum);
            }
        }
    }
}

// From the sums for pixel `phase` of a cell to the kernel's taps that meet it, as [tap][channel][PANEL] in `taps`.
static void gather_kernel(const Blocking *plan, const float *sums, WeightBlock block, Pair phase, float *taps) {
    const Tiling *tiling = &plan->tiling;
    const Sweep *sweep = tiling->sweep;
    const size_t tap = block.channels.count * PANEL, tap_row = tiling->x.taps * tap;
    float *middle = taps + sweep_taps(sweep) * tap;
    Lines lines = {.out = middle,
                   .out_step = tap,
                   .length = block.columns.count,
                   .planes = tiling->y.points,
                   .in_plane = tiling->x.points * plan->sums.plane,
                   .out_plane = tap_row,
                   .lines = block.channels.count,
                   .in_line = plan->sums.row,
                   .out_line = PANEL};
    for (size_t i = 0; i < tiling->x.points; i++)
        lines.in[i] = sums + i * plan->sums.plane;
    gather(&tiling->x.transform.weights, &lines);

    for (size_t i = 0; i < tiling->y.points; i++)
        lines.in[i] = middle + i * tap_row;
    lines.out = taps + (phase.h * sweep->x.taps + phase.w) * tap;
    lines.out_step = sweep->y.stride * sweep->x.taps * tap;
    lines.planes = divide_up(sweep->x.taps - phase.w, sweep->x.stride);
    lines.in_plane = tap;
    lines.out_plane = sweep->x.stride * tap;
    lines.in_line = PANEL;
    gather_finished(&tiling->y.transform.weights, &lines, divide_up(sweep->y.taps - phase.h, sweep->y.stride),
                    &(Finish){0});
}

static void weights_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const GradientJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    const WeightBlock block = slice_of(sweep, task);
    float *taps = thread_memory(plan, thread) + plan->slice;
    for (size_t y = 0; y < min_size(sweep->y.stride, sweep->y.taps); y++) {
        for (size_t x = 0; x < min_size(sweep->x.stride, sweep->x.taps); x++) {
            const size_t row = (y * sweep->x.stride + x) * sweep->depth + block.channels.first;
            float *sums = part_memory(plan, 0) + plan->sums_at + row * plan->sums.row +
                          block.group * group_stride(sweep) + block.columns.first;
            if (plan->parts > 1)
                merge_parts(plan, sums, block);
            gather_kernel(plan, sums, block, (Pair){y, x}, taps);
        }
    }
    unpack_weights(sweep, taps, PANEL, block, job->dweights, job->accumulate);
}

void winograd_gradient(const GradientJob *job) {
    Workers *workers = job->cpu->workers;
    Blocking plan = make_plan(job);
    if (plan.parts > 1 || plan.near) {
        workers_run(workers, plan.parts, part_task, &plan);
    } else {
        for (size_t tile = 0; tile < plan.tiling.tiles; tile += plan.block) {
            plan.tiles = range_from(tile, plan.block, plan.tiling.tiles);
            workers_run(workers, shared_transform_tasks(&plan), shared_transform_task, &plan);
            workers_run(workers, plan.tiling.planes, shared_point_task, &plan);
        }
    }
    workers_run(workers, slice_count(&job->sweep), weights_task, &plan);
}

size_t winograd_gradient_floats(const GradientJob *job) {
    return make_plan(job).floats;
}
