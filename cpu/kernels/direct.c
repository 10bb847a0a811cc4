// A task packs a block of weights that fits its cache, and takes its lines through it a few at a time.
#include "cpu/kernels/direct.h"

#include "cpu/kernels/norm_blocks.h"
#include "cpu/kernels/pack.h"

enum { BLOCK_DEPTH = 576, BLOCK_PLACES = 96, TASK_PLACES = 384, LEAST_PLACES = 48 };

typedef struct {
    const SweepJob *job;
    size_t channels, columns, lines; // in a block
    size_t column_blocks, line_parts;
    bool in_place;
    size_t width;                                       // of a panel
    size_t packed, stage, tables, pairs, thread_floats; // each thread's workspace
} Blocking;

// Even few lines are shared out, so that each thread goes on with the pixels that it wrote in the layer before.
static size_t line_parts_of(const Cpu *cpu, const Sweep *sweep) {
    const size_t lines = sweep_lines(sweep), parts = task_count(cpu, lines, divide_up(TASK_PLACES, sweep->x.count));
    return min_size(max_size(parts, min_size(cpu->threads, lines * sweep->x.count / LEAST_PLACES)), lines);
}

static Blocking make_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    const size_t taps = sweep_taps(sweep), lines = sweep_lines(sweep);
    Blocking plan = {.job = job, .in_place = sweep_is_inside(sweep), .width = panel_width(sweep->columns)};
    plan.channels = min_size(sweep->depth, block_size(sweep->depth, BLOCK_DEPTH / taps, LINE_FLOATS));
    plan.lines = min_size(lines, divide_up(BLOCK_PLACES, sweep->x.count));
    plan.line_parts = line_parts_of(job->cpu, sweep);

    const size_t sharing = plan.line_parts * sweep->groups;
    const size_t wanted_blocks =
        sharing % job->cpu->threads == 0 ? 1 : divide_up(task_count(job->cpu, SIZE_MAX, 1) / 2, sharing);
    const size_t fitting = job->cpu->cache_floats / 4 / (taps * plan.channels);
    plan.columns =
        block_size(sweep->columns, min_size(fitting, sweep->columns / max_size(wanted_blocks, 1) + PANEL - 1), PANEL);
    plan.column_blocks = divide_up(sweep->columns, plan.columns);

    const bool stages = !plan.in_place || sweep_is_pointwise(sweep); // it may have a norm
    const size_t places = plan.lines * sweep->x.count;
    plan.packed = reserve(&plan.thread_floats, taps * plan.channels * plan.columns);
    plan.stage = reserve(&plan.thread_floats, stages ? staged_pixels(sweep, plan.lines) * plan.channels : 0);
    plan.tables = reserve(&plan.thread_floats, taps + plan.lines + 2 * places);
    plan.pairs = reserve(&plan.thread_floats, job->bf16 ? pairs_floats(places, plan.columns, taps, plan.channels) : 0);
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
    const size_t start = sweep_result_line(sweep, lines.first);
    for (size_t i = 0; i < lines.count; i++) {
        const size_t source_line = windows->lines[i];
        const size_t result_line = sweep_result_line(sweep, lines.first + i) - start;
        for (size_t place = 0; place < places; place++) {
            *a_rows++ = (uint32_t)(source_line + place * windows->place);
            *c_rows++ = (uint32_t)(result_line + place * result_step);
        }
    }
}

// A pointwise sweep needs no tables: its places are consecutive pixels in both tensors.
static void set_pixels(Product *product, const Blocking *plan, Range lines, Range channels, float *own) {
    static const uint32_t one_segment[] = {0};
    const Sweep *sweep = &plan->job->sweep;
    const InputNorm norm = plan->job->source_norm;
    const size_t first = lines.first * sweep->x.count, step = sweep->source.c;
    product->rows = lines.count * sweep->x.count;
    product->run = channels.count;
    product->segments = one_segment;
    product->segment_count = 1;
    product->a = plan->job->source + first * step + channels.first;
    product->a_stride = step;
    product->c_stride = sweep->result.c;
    if (!norm.coefficients)
        return;
    const NormBlock block = {product->rows,
                             channels.count,
                             step,
                             channels.count,
                             step,
                             norm.coefficients + channels.first,
                             norm.activation,
                             0};
    norm_block_apply(&block, &(Normalise){.x = product->a, .y = own + plan->stage});
    product->a = own + plan->stage;
    product->a_stride = channels.count;
}

static void set_windows(Product *product, const Blocking *plan, Range lines, Range channels, float *own) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    uint32_t *segments = (uint32_t *)(own + plan->tables), *line_table = segments + sweep_taps(sweep);
    const Windows windows = plan->in_place ? windows_in_place(sweep, job->source, lines, channels.first, line_table)
                                           : windows_staged(sweep, job->source, lines, channels, channels.count,
                                                            own + plan->stage, line_table);
    set_segments(product, sweep, &windows, channels.count, segments);
    set_rows(product, sweep, &windows, lines, line_table + plan->lines);
}

// A block of weights, packed.
typedef struct {
    WeightBlock block;
    const float *panels;
    Region unread; // weights that must still come from memory
} Panels;

static void multiply_lines(const Blocking *plan, const Panels *weights, Range lines, Range next, float *own,
                           size_t part) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    const WeightBlock block = weights->block;
    const Range channels = {block.group * sweep->depth + block.channels.first, block.channels.count};
    const Range columns = {block.group * sweep->columns + block.columns.first, block.columns.count};
    const size_t start = sweep_result_line(sweep, lines.first);

    // A residual that is the result itself must be read before the first block of channels overwrites it.
    const bool adds_to_result = job->finish.residual == job->result, last = range_end(block.channels) == sweep->depth;
    const Finish finish = finish_from(&job->finish, columns.first, start + columns.first);
    Product product = {
        .columns = columns.count,
        .a_step = 1,
        .b = weights->panels,
        .b_panel = sweep_taps(sweep) * channels.count * plan->width,
        .b_stride = plan->width,
        .c = job->result + start + columns.first,
        .accumulate = block.channels.first > 0 || adds_to_result,
        .finish = last && !adds_to_result ? &finish : NULL,
        .ahead = {weights->unread, source_region(sweep, job->source, next, channels),
                  result_region(sweep, job->result, next, columns),
                  last && finish.residual && !adds_to_result ? result_region(sweep, job->finish.residual, next, columns)
                                                             : (Region){0}},
        .pairs = job->bf16 ? own + plan->pairs : NULL,
    };
    (sweep_is_pointwise(sweep) ? set_pixels : set_windows)(&product, plan, lines, channels, own);
    multiply(&product);
    if (last)
        sweep_complete(job, part, start, product.rows, columns);
}

// Blocks of columns are numbered through the groups.
static WeightBlock block_of(const Blocking *plan, size_t column_block, size_t channel) {
    const Sweep *sweep = &plan->job->sweep;
    return (WeightBlock){column_block / plan->column_blocks, range_from(channel, plan->channels, sweep->depth),
                         range_from(column_block % plan->column_blocks * plan->columns, plan->columns, sweep->columns)};
}

// Prepared weights are all the packed blocks, in the order in which a thread reads them.
static size_t prepared_offset(const Blocking *plan, WeightBlock block) {
    const Sweep *sweep = &plan->job->sweep;
    const size_t earlier_columns = block.group * round_up(sweep->columns, plan->width) + block.columns.first;
    return sweep_taps(sweep) *
           (earlier_columns * sweep->depth + block.channels.first * round_up(block.columns.count, plan->width));
}

static size_t direct_prepared_floats(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    return sweep->groups * packed_floats(sweep_taps(sweep) * sweep->depth, sweep->columns);
}

static void prepare_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    const Blocking *plan = context;
    for (size_t channel = 0; channel < plan->job->sweep.depth; channel += plan->channels) {
        const WeightBlock block = block_of(plan, task, channel);
        pack_panels(&plan->job->sweep, plan->job->weights, block, plan->job->prepared + prepared_offset(plan, block));
    }
}

static Panels provide_panels(const Blocking *plan, WeightBlock block, float *own) {
    const SweepJob *job = plan->job;
    if (!job->prepared) {
        pack_panels(&plan->job->sweep, plan->job->weights, block, own + plan->packed);
        return (Panels){block, .panels = own + plan->packed};
    }
    // The fetching runs one panel ahead.
    const size_t offset = prepared_offset(plan, block), depth = sweep_taps(&job->sweep) * block.channels.count;
    const size_t first = offset + depth * plan->width, left = direct_prepared_floats(job) - first;
    const size_t length = min_size(depth * round_up(block.columns.count, plan->width), left);
    return (Panels){block, job->prepared + offset, length ? region_of(job->prepared + first, length) : (Region){0}};
}

static void sweep_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const Sweep *sweep = &plan->job->sweep;
    float *own = thread_scratch(plan->job->cpu, plan->job->workspace, plan->thread_floats, thread);
    const size_t blocks = sweep->groups * plan->column_blocks, part = task / blocks;
    const Range lines = range_part(sweep_lines(sweep), plan->line_parts, part);
    for (size_t channel = 0; channel < sweep->depth; channel += plan->channels) {
        Panels weights = provide_panels(plan, block_of(plan, task % blocks, channel), own);
        for (Range now = range_from(lines.first, plan->lines, range_end(lines)), next; now.count; now = next) {
            next = range_from(range_end(now), plan->lines, range_end(lines));
            multiply_lines(plan, &weights, now, next, own, part);
            weights.unread = (Region){0};
        }
    }
}

static void direct_sweep(const SweepJob *job) {
    const Blocking plan = make_plan(job);
    const size_t blocks = job->sweep.groups * plan.column_blocks;
    if (job->prepared && !job->is_prepared)
        workers_run(job->cpu->workers, blocks, prepare_task, &plan);
    workers_run(job->cpu->workers, plan.line_parts * blocks, sweep_task, &plan);
}

static size_t direct_sweep_floats(const SweepJob *job) {
    return thread_workspace(job->cpu, make_plan(job).thread_floats);
}

static size_t direct_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    out[0] = (Variant){.cost = plain_cost(shape, pass), .tolerance = PLAIN_TOLERANCE};
    return 1;
}

// Where the instruction is worth having, it does twice the products. Packing the pairs takes some of that back.
static size_t bf16_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    out[0] = (Variant){.cost = 0.65 * plain_cost(shape, pass), .tolerance = 1e-2F};
    return !conv_is_depthwise(shape);
}

#define DIRECT_FUNCTIONS                                                                                    \
    .sweep_floats = direct_sweep_floats, .gradient_floats = direct_gradient_floats, .sweep = direct_sweep,  \
    .gradient = direct_gradient, .prepared_floats = direct_prepared_floats, .fuses_norms = pointwise_suits, \
    .backward_floats = pointwise_backward_floats, .backward = pointwise_backward

const Family direct_family = {"direct", direct_variants, DIRECT_FUNCTIONS};
const Family bf16_family = {"bf16", bf16_variants, DIRECT_FUNCTIONS, .bf16 = true};
