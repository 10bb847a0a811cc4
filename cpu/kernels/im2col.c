// The general algorithm: each thread writes out the windows of a few lines as a matrix, and OpenBLAS multiplies it.
#include "cpu/blas.h"
#include "cpu/kernels/algorithm.h"
#include "cpu/kernels/pack.h"

#include <cblas.h>

enum { BLOCK_PLACES = 384 };

typedef struct {
    const Sweep *sweep;
    size_t lines, parts;
    size_t width; // of the matrix: taps · depth
    size_t stage, table, matrix, product, thread_floats;
} Blocking;

static Blocking make_plan(const Cpu *cpu, const Sweep *sweep) {
    Blocking plan = {.sweep = sweep, .width = sweep_taps(sweep) * sweep->depth};
    plan.parts = min_size(cpu->threads, sweep_lines(sweep));
    plan.lines = block_size(divide_up(sweep_lines(sweep), plan.parts), BLOCK_PLACES / sweep->x.count, 1);
    plan.stage =
        reserve(&plan.thread_floats, sweep_is_inside(sweep) ? 0 : staged_pixels(sweep, plan.lines) * sweep->depth);
    plan.table = reserve(&plan.thread_floats, plan.lines);
    plan.matrix = reserve(&plan.thread_floats, plan.lines * sweep->x.count * plan.width);
    plan.product = reserve(&plan.thread_floats, plan.lines * sweep->x.count * sweep->columns);
    return plan;
}

// A row of taps · depth floats for each place.
static const float *write_windows(const Blocking *plan, const float *source, Range lines, size_t group, float *own) {
    const Sweep *sweep = plan->sweep;
    const Range channels = {group * sweep->depth, sweep->depth};
    uint32_t *table = (uint32_t *)(own + plan->table);
    const Windows windows = sweep_is_inside(sweep) ? windows_in_place(sweep, source, lines, channels.first, table)
                                                   : windows_staged(sweep, source, lines, channels, channels.count,
                                                                    own + plan->stage, table);
    float *to = own + plan->matrix;
    for (size_t i = 0; i < lines.count; i++) {
        for (size_t place = 0; place < sweep->x.count; place++) {
            const float *window = windows.base + windows.lines[i] + place * windows.place;
            for (size_t y = 0; y < sweep->y.taps; y++)
                for (size_t x = 0; x < sweep->x.taps; x++, to += channels.count)
                    copy_floats(to, window + y * windows.tap.h + x * windows.tap.w, channels.count);
        }
    }
    return own + plan->matrix;
}

typedef struct {
    Blocking plan;
    const SweepJob *job;
    size_t packed; // backward sweeps over several taps multiply by a rearranged copy of the weights
    size_t floats;
} SweepPlan;

static bool needs_packing(const Sweep *sweep) {
    return sweep->backward && sweep->kernel.h * sweep->kernel.w > 1;
}

static SweepPlan make_sweep_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    SweepPlan whole = {.plan = make_plan(job->cpu, sweep), .job = job};
    whole.floats = thread_workspace(job->cpu, whole.plan.thread_floats);
    if (needs_packing(sweep))
        whole.packed = reserve(&whole.floats, sweep->groups * whole.plan.width * round_up(sweep->columns, LANES));
    return whole;
}

static void finish_lines(const SweepJob *job, const float *product, Range lines, Range columns) {
    const Sweep *sweep = &job->sweep;
    for (size_t line = lines.first; line < range_end(lines); line++) {
        size_t offset = sweep_result_line(sweep, line) + columns.first;
        for (size_t place = 0; place < sweep->x.count; place++) {
            for (size_t j = 0; j < columns.count; j += LANES) {
                const size_t left = columns.count - j;
                const Vec value =
                    finish_vector(&job->finish, load_up_to(product + j, left), columns.first + j, offset + j, left);
                store_up_to(job->result + offset + j, value, left);
            }
            product += columns.count;
            offset += sweep->x.every * sweep->result.c;
        }
    }
}

static void sweep_task(const void *context, size_t task, size_t thread) {
    const SweepPlan *whole = context;
    const Blocking *plan = &whole->plan;
    const SweepJob *job = whole->job;
    const Sweep *sweep = &job->sweep;
    float *own = thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread);
    const float *weights = needs_packing(sweep) ? job->workspace + whole->packed : job->weights;
    const size_t columns = needs_packing(sweep) ? round_up(sweep->columns, LANES) : sweep->columns;
    const Range share = range_part(sweep_lines(sweep), plan->parts, task);
    for (size_t line = share.first; line < range_end(share); line += plan->lines) {
        const Range lines = range_from(line, plan->lines, range_end(share));
        const size_t places = lines.count * sweep->x.count;
        for (size_t group = 0; group < sweep->groups; group++) {
            const float *windows = write_windows(plan, job->source, lines, group, own);
            blas_enter();
            cblas_sgemm(CblasRowMajor, CblasNoTrans, sweep->backward ? CblasNoTrans : CblasTrans, (blasint)places,
                        (blasint)sweep->columns, (blasint)plan->width, 1, windows, (blasint)plan->width,
                        weights + group * plan->width * columns, (blasint)(sweep->backward ? columns : plan->width), 0,
                        own + plan->product, (blasint)sweep->columns);
            blas_leave();
            finish_lines(job, own + plan->product, lines, (Range){group * sweep->columns, sweep->columns});
        }
        sweep_complete(job, task, sweep_result_line(sweep, line), places, (Range){0, sweep->result.c});
    }
}

static void im2col_sweep(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    const SweepPlan whole = make_sweep_plan(job);
    const size_t stride = round_up(sweep->columns, LANES);
    for (size_t group = 0; needs_packing(sweep) && group < sweep->groups; group++)
        pack_weights(sweep, job->weights, (WeightBlock){group, {0, sweep->depth}, {0, sweep->columns}},
                     job->workspace + whole.packed + group * whole.plan.width * stride, stride);
    workers_run(job->cpu->workers, whole.plan.parts, sweep_task, &whole);
}

static size_t im2col_sweep_floats(const SweepJob *job) {
    return make_sweep_plan(job).floats;
}

// Tasks share out the lines, each with a gradient of its own, or the filters if that is the smaller thing to repeat.
typedef struct {
    Blocking plan;
    const GradientJob *job;
    size_t line_parts, filter_parts;
    size_t weight_count, partials, floats;
} GradientPlan;

static GradientPlan make_gradient_plan(const GradientJob *job) {
    const Sweep *sweep = &job->sweep;
    GradientPlan whole = {.plan = make_plan(job->cpu, sweep), .job = job};
    const bool by_lines = sweep_lines(sweep) * sweep->x.count > 4 * sweep->columns;
    whole.line_parts = by_lines ? whole.plan.parts : 1;
    whole.filter_parts = by_lines ? 1 : min_size(job->cpu->threads, sweep->columns);
    whole.weight_count = sweep->result.c * whole.plan.width;
    whole.floats = thread_workspace(job->cpu, whole.plan.thread_floats);
    whole.partials = reserve(&whole.floats, whole.line_parts > 1 ? whole.line_parts * whole.weight_count : 0);
    return whole;
}

static void gradient_task(const void *context, size_t task, size_t thread) {
    const GradientPlan *whole = context;
    const Blocking *plan = &whole->plan;
    const GradientJob *job = whole->job;
    const Sweep *sweep = &job->sweep;
    float *own = thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread);
    const bool alone = whole->line_parts == 1;
    float *gradient = alone ? job->dweights : job->workspace + whole->partials + task * whole->weight_count;
    const Range share = range_part(sweep_lines(sweep), whole->line_parts, task / whole->filter_parts);
    const Range filters = range_part(sweep->columns, whole->filter_parts, task % whole->filter_parts);
    for (size_t line = share.first; line < range_end(share); line += plan->lines) {
        const Range lines = range_from(line, plan->lines, range_end(share));
        const bool accumulate = line > share.first || (alone && job->accumulate);
        for (size_t group = 0; group < sweep->groups; group++) {
            const size_t filter = group * sweep->columns + filters.first;
            const float *windows = write_windows(plan, job->x, lines, group, own);
            blas_enter();
            cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (blasint)filters.count, (blasint)plan->width,
                        (blasint)(lines.count * sweep->x.count), 1, job->dy + sweep_result_line(sweep, line) + filter,
                        (blasint)sweep->result.c, windows, (blasint)plan->width, accumulate ? 1 : 0,
                        gradient + filter * plan->width, (blasint)plan->width);
            blas_leave();
        }
    }
}

static void im2col_gradient(const GradientJob *job) {
    const GradientPlan whole = make_gradient_plan(job);
    workers_run(job->cpu->workers, whole.line_parts * whole.filter_parts, gradient_task, &whole);
    if (whole.line_parts > 1)
        sum_parts(job->cpu, job->workspace + whole.partials, whole.weight_count, whole.line_parts, whole.weight_count,
                  job->dweights, job->accumulate);
}

static size_t im2col_gradient_floats(const GradientJob *job) {
    return make_gradient_plan(job).floats;
}

static size_t im2col_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    out[0] = (Variant){.cost = 1.5 * plain_cost(shape, pass), .tolerance = PLAIN_TOLERANCE};
    return 1;
}

const Family im2col_family = {
    .name = "im2col",
    .variants = im2col_variants,
    .sweep_floats = im2col_sweep_floats,
    .gradient_floats = im2col_gradient_floats,
    .sweep = im2col_sweep,
    .gradient = im2col_gradient,
};
