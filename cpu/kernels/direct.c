// A task packs a block of weights that fits its cache, and takes its lines through it a few at a time.
#include "cpu/kernels/direct.h"

#include "cpu/kernels/pack.h"

enum { BLOCK_DEPTH = 576, BLOCK_PLACES = 96, TASK_PLACES = 384 };

typedef struct {
    const SweepJob *job;
    size_t channels, columns, lines; // in a block
    size_t column_blocks, line_parts;
    bool in_place;
    size_t packed, stage, tables, thread_floats; // each thread's workspace
} Blocking;

static Blocking make_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    const size_t taps = sweep_taps(sweep), lines = sweep_lines(sweep);
    Blocking plan = {.job = job, .in_place = sweep_is_inside(sweep)};
    plan.channels = min_size(sweep->depth, block_size(sweep->depth, BLOCK_DEPTH / taps, LINE_FLOATS));
    plan.lines = min_size(lines, divide_up(BLOCK_PLACES, sweep->x.count));
    plan.line_parts = task_count(job->cpu, lines, divide_up(TASK_PLACES, sweep->x.count));

    const size_t wanted_blocks = divide_up(task_count(job->cpu, SIZE_MAX, 1) / 2, plan.line_parts * sweep->groups);
    const size_t fitting = job->cpu->cache_floats / 4 / (taps * plan.channels);
    plan.columns =
        block_size(sweep->columns, min_size(fitting, sweep->columns / max_size(wanted_blocks, 1) + PANEL - 1), PANEL);
    plan.column_blocks = divide_up(sweep->columns, plan.columns);

    plan.packed = reserve(&plan.thread_floats, taps * plan.channels * plan.columns);
    plan.stage = reserve(&plan.thread_floats, plan.in_place ? 0 : staged_pixels(sweep, plan.lines) * plan.channels);
    plan.tables = reserve(&plan.thread_floats, taps + plan.lines + 2 * plan.lines * sweep->x.count);
    return plan;
}

// Taps that lie side by side make one longer run.
static void set_segments(Product *product, const Sweep *sweep, const Windows *windows, size_t channels,
                         uint32_t *table) {
    const size_t joined = windows->tap.w == channels ? sweep->x.taps : 1;
    product->run = joined * channels;
    product->segments = table;
    product->segment_count = 0;
    for (size_t y = 0; y < sweep->y.taps; y++)
        for (size_t x = 0; x < sweep->x.taps; x += joined)
            table[product->segment_count++] = (uint32_t)(y * windows->tap.h + x * windows->tap.w);
}

static void set_rows(Product *product, const Sweep *sweep, const Windows *windows, Range lines, uint32_t *table) {
    const size_t places = sweep->x.count, result_step = sweep->x.every * sweep->result.c;
    product->rows = lines.count * places;
    uint32_t *a_rows = table, *c_rows = table + product->rows;
    product->a = windows->base;
    product->a_rows = a_rows;
    product->c_rows = c_rows;
    for (size_t i = 0; i < lines.count; i++) {
        const size_t source_line = windows->lines[i], result_line = sweep_result_line(sweep, lines.first + i);
        for (size_t place = 0; place < places; place++) {
            *a_rows++ = (uint32_t)(source_line + place * windows->place);
            *c_rows++ = (uint32_t)(result_line + place * result_step);
        }
    }
}

static void multiply_lines(const Blocking *plan, WeightBlock block, Range lines, Range next, float *own, size_t part) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    uint32_t *segments = (uint32_t *)(own + plan->tables), *line_table = segments + sweep_taps(sweep);
    const Range channels = {block.group * sweep->depth + block.channels.first, block.channels.count};
    const Windows windows = plan->in_place ? windows_in_place(sweep, job->source, lines, channels.first, line_table)
                                           : windows_staged(sweep, job->source, lines, channels, channels.count,
                                                            own + plan->stage, line_table);

    // A residual that is the result itself must be read before the first block of channels overwrites it.
    const Range columns = {block.group * sweep->columns + block.columns.first, block.columns.count};
    const bool adds_to_result = job->finish.residual == job->result, last = range_end(block.channels) == sweep->depth;
    const Finish finish = finish_from(&job->finish, columns.first, columns.first);
    const size_t width = panel_width(columns.count);
    Product product = {
        .columns = columns.count,
        .a_step = 1,
        .b = own + plan->packed,
        .b_panel = sweep_taps(sweep) * channels.count * width,
        .b_stride = width,
        .c = job->result + columns.first,
        .accumulate = block.channels.first > 0 || adds_to_result,
        .finish = last && !adds_to_result ? &finish : NULL,
        .ahead = {source_region(sweep, job->source, next, channels), result_region(sweep, job->result, next, columns)},
    };
    set_segments(&product, sweep, &windows, channels.count, segments);
    set_rows(&product, sweep, &windows, lines, line_table + plan->lines);
    multiply(&product);
    if (last)
        sweep_complete(job, part, product.c_rows[0], product.rows, columns);
}

static void pack_panels(const SweepJob *job, WeightBlock block, float *packed) {
    const Range columns = block.columns;
    const size_t width = panel_width(columns.count), panel = sweep_taps(&job->sweep) * block.channels.count * width;
    for (size_t first = columns.first; first < range_end(columns); first += PANEL, packed += panel) {
        block.columns = range_from(first, PANEL, range_end(columns));
        pack_weights(&job->sweep, job->weights, block, packed, width);
    }
}

static void sweep_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const Sweep *sweep = &plan->job->sweep;
    float *own = thread_scratch(plan->job->cpu, plan->job->workspace, plan->thread_floats, thread);
    const size_t blocks = sweep->groups * plan->column_blocks, part = task / blocks;
    const Range lines = range_part(sweep_lines(sweep), plan->line_parts, part);
    WeightBlock block = {.group = task % blocks / plan->column_blocks,
                         .columns =
                             range_from(task % plan->column_blocks * plan->columns, plan->columns, sweep->columns)};
    for (size_t channel = 0; channel < sweep->depth; channel += plan->channels) {
        block.channels = range_from(channel, plan->channels, sweep->depth);
        pack_panels(plan->job, block, own + plan->packed);
        for (Range now = range_from(lines.first, plan->lines, range_end(lines)), next; now.count; now = next) {
            next = range_from(range_end(now), plan->lines, range_end(lines));
            multiply_lines(plan, block, now, next, own, part);
        }
    }
}

static void direct_sweep(const SweepJob *job) {
    const Blocking plan = make_plan(job);
    workers_run(job->cpu->workers, plan.line_parts * job->sweep.groups * plan.column_blocks, sweep_task, &plan);
}

static size_t direct_sweep_floats(const SweepJob *job) {
    return thread_workspace(job->cpu, make_plan(job).thread_floats);
}

static size_t direct_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    out[0] = (Variant){.cost = plain_cost(shape, pass), .tolerance = PLAIN_TOLERANCE};
    return 1;
}

const Family direct_family = {
    .name = "direct",
    .variants = direct_variants,
    .sweep_floats = direct_sweep_floats,
    .gradient_floats = direct_gradient_floats,
    .sweep = direct_sweep,
    .gradient = direct_gradient,
};
