// dweights[tap, channel][filter] = Σ x[place, tap, channel] · dy[place][filter]. A task sums one block of the gradient,
// which stays in its cache, over its share of the lines.
#include "cpu/kernels/direct.h"

#include "cpu/kernels/pack.h"

enum { BLOCK_COLUMNS = 256, BLOCK_PLACES = 96, TASK_PLACES = 512 };

typedef struct {
    const GradientJob *job;
    size_t channels, columns, lines; // in a block
    size_t channel_blocks, column_blocks, blocks, line_parts;
    size_t pixel;                                             // floats between staged pixels
    size_t sums, stage, packed, tables, pairs, thread_floats; // each thread's workspace
    size_t weight_count, partials, floats;                    // with several line parts, a whole gradient for each
} Blocking;

static void choose_blocks(Blocking *plan) {
    const Cpu *cpu = plan->job->cpu;
    const Sweep *sweep = &plan->job->sweep;
    const size_t wanted = divide_up(task_count(cpu, SIZE_MAX, 1), 2);
    const size_t most_parts = task_count(cpu, sweep_lines(sweep), divide_up(TASK_PLACES, sweep->x.count));
    plan->columns = block_size(sweep->columns, BLOCK_COLUMNS, PANEL);
    plan->column_blocks = divide_up(sweep->columns, plan->columns);
    const size_t fitting = cpu->cache_floats / 4 / plan->columns / sweep_taps(sweep);
    const size_t shared = divide_up(sweep->depth, divide_up(wanted, most_parts * sweep->groups * plan->column_blocks));
    plan->channels =
        min_size(sweep->depth, block_size(sweep->depth, min_size(fitting, shared + LINE_FLOATS - 1), LINE_FLOATS));
    plan->channel_blocks = divide_up(sweep->depth, plan->channels);
    plan->blocks = sweep->groups * plan->column_blocks * plan->channel_blocks;
    plan->line_parts = min_size(most_parts, divide_up(wanted, plan->blocks));
    // With only a few long tasks, their number should be a multiple of the threads.
    while (plan->line_parts < most_parts && plan->blocks < 2 * wanted && plan->blocks * plan->line_parts % cpu->threads)
        plan->line_parts++;
}

static Blocking make_plan(const GradientJob *job) {
    const Sweep *sweep = &job->sweep;
    Blocking plan = {.job = job, .lines = min_size(sweep_lines(sweep), divide_up(BLOCK_PLACES, sweep->x.count))};
    choose_blocks(&plan);
    const size_t rows = sweep_taps(sweep) * plan.channels;
    plan.pixel = plan.channels > 2 * LINE_FLOATS ? odd_stride(plan.channels) : plan.channels;
    plan.sums = reserve(&plan.thread_floats, rows * odd_stride(plan.columns));
    plan.stage = reserve(&plan.thread_floats, staged_pixels(sweep, plan.lines) * plan.pixel);
    plan.packed = reserve(&plan.thread_floats, plan.lines * sweep->x.count * plan.columns);
    plan.tables = reserve(&plan.thread_floats, rows + plan.lines);
    plan.pairs =
        reserve(&plan.thread_floats, job->bf16 ? pairs_floats(rows, plan.columns, plan.lines, sweep->x.count) : 0);

    plan.weight_count = sweep->result.c * sweep_taps(sweep) * sweep->depth;
    plan.floats = thread_workspace(job->cpu, plan.thread_floats);
    plan.partials = reserve(&plan.floats, plan.line_parts > 1 ? plan.line_parts * plan.weight_count : 0);
    return plan;
}

static void set_rows(const Sweep *sweep, const Windows *windows, size_t channels, uint32_t *rows) {
    for (size_t y = 0; y < sweep->y.taps; y++)
        for (size_t x = 0; x < sweep->x.taps; x++)
            for (size_t c = 0; c < channels; c++)
                *rows++ = (uint32_t)(y * windows->tap.h + x * windows->tap.w + c);
}

static void add_lines(const Blocking *plan, WeightBlock block, Range lines, Range next, float *own, bool first) {
    const GradientJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    const size_t places = lines.count * sweep->x.count, width = panel_width(block.columns.count);
    const Range columns = {block.group * sweep->columns + block.columns.first, block.columns.count};
    const float *dy = job->dy + sweep_result_line(sweep, lines.first) + columns.first;
    for (size_t column = 0; column < block.columns.count; column += PANEL)
        pack_rows(dy + column, sweep->result.c, places, min_size(PANEL, block.columns.count - column),
                  own + plan->packed + column * places, width);

    uint32_t *line_table = (uint32_t *)(own + plan->tables), *rows = line_table + plan->lines;
    const Range channels = {block.group * sweep->depth + block.channels.first, block.channels.count};
    const Windows windows = windows_staged(sweep, job->x, lines, channels, plan->pixel, own + plan->stage, line_table);
    if (first)
        set_rows(sweep, &windows, channels.count, rows);
    const bool one_run = sweep_taps(sweep) == 1; // the staged lines follow each other
    multiply(&(Product){
        .rows = sweep_taps(sweep) * channels.count,
        .columns = block.columns.count,
        .run = one_run ? places : sweep->x.count,
        .segment_count = one_run ? 1 : lines.count,
        .segments = line_table,
        .a = windows.base,
        .a_rows = rows,
        .a_step = windows.place,
        .b = own + plan->packed,
        .b_panel = places * width,
        .b_stride = width,
        .c = own + plan->sums,
        .c_stride = odd_stride(block.columns.count),
        .accumulate = !first,
        .ahead = {result_region(sweep, job->dy, next, columns), source_region(sweep, job->x, next, channels)},
        .pairs = job->bf16 ? own + plan->pairs : NULL,
    });
}

static void gradient_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const GradientJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    float *own = thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread);
    const size_t part = task / plan->blocks, panel = task % plan->blocks / plan->channel_blocks;
    const WeightBlock block = {
        .group = panel / plan->column_blocks,
        .channels = range_from(task % plan->channel_blocks * plan->channels, plan->channels, sweep->depth),
        .columns = range_from(panel % plan->column_blocks * plan->columns, plan->columns, sweep->columns),
    };
    const Range lines = range_part(sweep_lines(sweep), plan->line_parts, part);
    for (Range now = range_from(lines.first, plan->lines, range_end(lines)), next; now.count; now = next) {
        next = range_from(range_end(now), plan->lines, range_end(lines));
        add_lines(plan, block, now, next, own, now.first == lines.first);
    }

    const bool alone = plan->line_parts == 1;
    unpack_weights(sweep, own + plan->sums, odd_stride(block.columns.count), block,
                   alone ? job->dweights : job->workspace + plan->partials + part * plan->weight_count,
                   alone && job->accumulate);
}

void direct_gradient(const GradientJob *job) {
    const Blocking plan = make_plan(job);
    workers_run(job->cpu->workers, plan.line_parts * plan.blocks, gradient_task, &plan);
    if (plan.line_parts > 1)
        sum_parts(job->cpu, job->workspace + plan.partials, plan.weight_count, plan.line_parts, plan.weight_count,
                  job->dweights, job->accumulate);
}

size_t direct_gradient_floats(const GradientJob *job) {
    return make_plan(job).floats;
}
