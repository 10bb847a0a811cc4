// A task takes its pixels a block at a time through both products, with the norms on either side:
//   dweights[filter][channel] += Σ dy[pixel][filter] · x[pixel][channel],  dx = dy · weights.
// So x, dy and y come from memory once, and dx goes there once.
#include "cpu/kernels/direct.h"

#include "cpu/kernels/norm_blocks.h"
#include "cpu/kernels/pack.h"

// Larger layers are bound by their arithmetic, and gain more from the blocks of the separate passes.
enum { MOST_WEIGHTS = 96 << 10 };
enum { LEAST_PIXELS = 48, MOST_PIXELS = 96, PIXEL_MULTIPLE = 12, TASK_PIXELS = 1024 };

bool pointwise_suits(const ConvShape *shape) {
    return conv_is_pointwise(shape) && shape_pixels(shape->in) > 1 && conv_weight_count(shape) <= MOST_WEIGHTS;
}

typedef struct {
    const BackwardJob *job;
    size_t pixels, block, tasks;
    size_t x_step, dy_step; // floats between the pixels of a block
    size_t x, slopes, dy, sums, pairs, thread_floats;
    size_t packed, partials, partial_floats, floats; // each task has a whole gradient
} Blocking;

static Blocking make_plan(const BackwardJob *job) {
    const Cpu *cpu = job->cpu;
    const size_t channels = job->shape.in.c, filters = job->shape.out.c;
    Blocking plan = {job, job->shape.batch * shape_pixels(job->shape.in), .x_step = odd_stride(channels),
                     .dy_step = odd_stride(filters)};
    plan.tasks =
        task_count(cpu, plan.pixels, max_size(min_size(TASK_PIXELS, plan.pixels / cpu->threads), LEAST_PIXELS));
    const size_t fitting = cpu->cache_floats / 4 / (2 * (channels + filters));
    plan.block = block_size(divide_up(plan.pixels, plan.tasks), min_size(max_size(fitting, LEAST_PIXELS), MOST_PIXELS),
                            PIXEL_MULTIPLE);
    plan.x = reserve(&plan.thread_floats, plan.block * plan.x_step);
    plan.slopes = reserve(&plan.thread_floats, plan.block * plan.x_step);
    plan.dy = reserve(&plan.thread_floats, plan.block * plan.dy_step);
    plan.sums = reserve(&plan.thread_floats, norm_sums_floats(channels));
    const size_t pairs =
        max_size(pairs_floats(filters, channels, 1, plan.block), pairs_floats(plan.block, channels, 1, filters));
    plan.pairs = reserve(&plan.thread_floats, job->bf16 ? pairs : 0);
    plan.floats = thread_workspace(cpu, plan.thread_floats);
    plan.packed = reserve(&plan.floats, packed_floats(filters, channels));
    plan.partial_floats = round_up(filters * channels, LINE_FLOATS);
    plan.partials = reserve(&plan.floats, plan.tasks * plan.partial_floats);
    return plan;
}

static Region block_region(const void *tensor, Range pixels, size_t channels) {
    return tensor && pixels.count ? region_of((const float *)tensor + pixels.first * channels, pixels.count * channels)
                                  : (Region){0};
}

static void stage_dy(const Blocking *plan, Range pixels, float *to) {
    const FusedGradients *fused = &plan->job->fused;
    const size_t filters = plan->job->shape.out.c, at = pixels.first * filters;
    if (!fused->y) {
        pack_rows(plan->job->dy + at, filters, pixels.count, filters, to, plan->dy_step);
        return;
    }
    const NormBlock block = {pixels.count,  filters, filters,
                             plan->dy_step, filters, .coefficients = fused->y_coefficients};
    norm_block_gradient(&block, &(Gate){.x = (const float *)fused->y + at, .dy = plan->job->dy + at}, fused->y_means,
                        to);
}

// `partial` is added to unless `first`.
static void backward_block(const Blocking *plan, Range pixels, Range next, float *own, float *partial, bool first,
                           NormSums *sums) {
    const BackwardJob *job = plan->job;
    const InputNorm norm = job->fused.x_norm;
    const size_t channels = job->shape.in.c, filters = job->shape.out.c, width = panel_width(channels);
    const float *x = (const float *)job->fused.x + pixels.first * channels;
    float *dx = job->dx + pixels.first * channels, *pairs = job->bf16 ? own + plan->pairs : NULL;
    const NormBlock block = {pixels.count, channels,          channels,        plan->x_step,
                             channels,     norm.coefficients, norm.activation, 0};
    stage_dy(plan, pixels, own + plan->dy);
    if (norm.coefficients)
        norm_block_apply(&block, &(Normalise){.x = x, .y = own + plan->x, .slopes = own + plan->slopes});
    else
        pack_rows(x, channels, pixels.count, channels, own + plan->x, plan->x_step);
    multiply(&(Product){.rows = filters,
                        .columns = channels,
                        .run = pixels.count,
                        .segment_count = 1,
                        .segments = (const uint32_t[]){0},
                        .a = own + plan->dy,
                        .a_stride = 1,
                        .a_step = plan->dy_step,
                        .b = own + plan->x,
                        .b_panel = PANEL,
                        .b_stride = plan->x_step,
                        .c = partial,
                        .c_stride = channels,
                        .accumulate = !first,
                        .pairs = pairs,
                        .ahead = {block_region(job->dx, pixels, channels), block_region(job->dy, next, filters)}});
    multiply(
        &(Product){.rows = pixels.count,
                   .columns = channels,
                   .run = filters,
                   .segment_count = 1,
                   .segments = (const uint32_t[]){0},
                   .a = own + plan->dy,
                   .a_stride = plan->dy_step,
                   .a_step = 1,
                   .b = job->workspace + plan->packed,
                   .b_panel = filters * width,
                   .b_stride = width,
                   .c = dx,
                   .c_stride = channels,
                   .accumulate = job->accumulate,
                   .pairs = pairs,
                   .ahead = {block_region(job->fused.x, next, channels), block_region(job->fused.y, next, filters)}});
    if (!norm.coefficients)
        return;
    norm_block_sum(&block, &(Gate){x, dx, .slopes = own + plan->slopes}, sums, 0, dx);
    norm_sums_advance(sums, pixels.count, next.count == 0);
}

static void backward_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    const BackwardJob *job = plan->job;
    float *own = thread_scratch(job->cpu, job->workspace, plan->thread_floats, thread);
    float *partial = job->workspace + plan->partials + task * plan->partial_floats;
    NormSums sums = job->sums.all ? norm_sums_start(job->sums, task, own + plan->sums) : (NormSums){0};
    const Range share = range_part(plan->pixels, plan->tasks, task);
    for (Range now = range_from(share.first, plan->block, range_end(share)), next; now.count; now = next) {
        next = range_from(range_end(now), plan->block, range_end(share));
        backward_block(plan, now, next, own, partial, now.first == share.first, &sums);
    }
}

void pointwise_backward(const BackwardJob *job) {
    const Blocking plan = make_plan(job);
    const size_t channels = job->shape.in.c, filters = job->shape.out.c;
    const Sweep sweep = sweep_backward(&job->shape, 0);
    pack_panels(&sweep, job->weights, (WeightBlock){0, {0, filters}, {0, channels}}, job->workspace + plan.packed);
    workers_run(job->cpu->workers, plan.tasks, backward_task, &plan);
    sum_parts(job->cpu, job->workspace + plan.partials, plan.partial_floats, plan.tasks, filters * channels,
              job->fused.dweights, job->fused.accumulate);
}

size_t pointwise_backward_floats(const BackwardJob *job) {
    return make_plan(job).floats;
}
