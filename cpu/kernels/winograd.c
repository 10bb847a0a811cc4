// The weights are transformed once. Then each task takes blocks of tiles through the source's transform, the products
// and the result's transform while they are in its cache.
#include "cpu/kernels/winograd.h"

#include <stdlib.h>
#define KNOB(name, preset) (getenv(name) ? (size_t)atol(getenv(name)) : (size_t)(preset))

enum { CHUNK_COLUMNS = 64, LEAST_TILES = 24, MOST_TILES = 96 };

typedef struct {
    const SweepJob *job;
    Tiling tiling;
    size_t block, parts;    // tiles in a block; tasks
    size_t columns, chunks; // the products of a chunk of columns are finished before the next
    size_t width;
    size_t plane; // floats between the weights' points, which are [group][chunk][point][panel][depth][width]
    Planes source, products;
    size_t strip, source_at, products_at, slice, thread_floats;
    size_t weights, floats;
} Plan;

static Plan make_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    Plan plan = {.job = job, .tiling = tiling_of(sweep, job->variant), .width = panel_width(sweep->columns)};
    const Tiling *tiling = &plan.tiling;
    plan.columns = min_size(sweep->columns, KNOB("CHUNK", CHUNK_COLUMNS));
    plan.chunks = divide_up(sweep->columns, plan.columns);
    plan.plane = odd_stride(packed_floats(tiling->depth, plan.columns));

    const size_t tile_floats = tiling->planes * (tiling_source_channels(tiling) + plan.columns);
    const size_t fitting =
        min_size(max_size(job->cpu->cache_floats / 2 / tile_floats, KNOB("LEAST", LEAST_TILES)), MOST_TILES);
    plan.parts =
        task_count(job->cpu, tiling->tiles, min_size(fitting, divide_up(tiling->tiles, job->cpu->threads + 1)));
    plan.block = block_size(divide_up(tiling->tiles, plan.parts), fitting, 6);
    plan.source = planes_for(plan.block, tiling_source_channels(tiling));
    plan.products = planes_for(plan.block, plan.columns);

    plan.strip = reserve(&plan.thread_floats, tiling->strip_floats);
    plan.source_at = reserve(&plan.thread_floats, tiling->planes * plan.source.plane);
    plan.products_at = reserve(&plan.thread_floats, tiling->planes * plan.products.plane);
    const size_t slice_rows = sweep_taps(sweep) + 1 + tiling->y.points * tiling->x.taps;
    plan.slice = reserve(&plan.thread_floats, slice_rows * SLICE_CHANNELS * plan.width);
    plan.floats = job->cpu->threads * plan.thread_floats;
    plan.weights = reserve(&plan.floats, sweep->groups * plan.chunks * tiling->planes * plan.plane);
    return plan;
}

static float *chunk_weights(const Plan *plan, size_t group, size_t chunk) {
    return plan->job->workspace + plan->weights + (group * plan->chunks + chunk) * plan->tiling.planes * plan->plane;
}

// `taps` holds `length` floats for each of the kernel's taps, then as many zeros, then room for the first stage.
// Takes the taps that meet pixel `phase` of a cell.
static void evaluate_kernel(const Plan *plan, float *taps, size_t length, Pair phase, float *out) {
    const Tiling *tiling = &plan->tiling;
    const Sweep *sweep = tiling->sweep;
    float *zeros = taps + sweep_taps(sweep) * length, *middle = zeros + length;
    Lines down = {.out_step = tiling->x.taps * length, .length = length, .planes = 1, .lines = 1};
    Lines across = {.out = out,
                    .out_step = plan->plane,
                    .length = length,
                    .planes = tiling->y.points,
                    .in_plane = down.out_step,
                    .out_plane = tiling->x.points * plan->plane,
                    .lines = 1};
    for (size_t j = 0; j < tiling->x.taps; j++) {
        for (size_t i = 0; i < tiling->y.taps; i++) {
            const size_t y = i * sweep->y.stride + phase.h, x = j * sweep->x.stride + phase.w;
            down.in[i] = y < sweep->y.taps && x < sweep->x.taps ? taps + (y * sweep->x.taps + x) * length : zeros;
        }
        across.in[j] = down.out = middle + j * length;
        evaluate(&tiling->y.transform.weights, &down);
    }
    evaluate(&tiling->x.transform.weights, &across);
}

static void weights_task(const void *context, size_t task, size_t thread) {
    const Plan *plan = context;
    const Sweep *sweep = &plan->job->sweep;
    const WeightBlock block = slice_of(sweep, task);
    const size_t length = block.channels.count * plan->width;
    float *taps = plan->job->workspace + thread * plan->thread_floats + plan->slice;
    const size_t filled = block.columns.count < plan->width ? 0 : sweep_taps(sweep) * length;
    zero_floats(taps + filled, (sweep_taps(sweep) + 1) * length - filled);
    pack_weights(sweep, plan->job->weights, block, taps, plan->width);

    float *out = chunk_weights(plan, block.group, block.columns.first / plan->columns) +
                 block.columns.first % plan->columns * plan->tiling.depth + block.channels.first * plan->width;
    for (size_t y = 0; y < sweep->y.stride; y++)
        for (size_t x = 0; x < sweep->x.stride; x++, out += sweep->depth * plan->width)
            evaluate_kernel(plan, taps, length, (Pair){y, x}, out);
}

static void multiply_points(const Plan *plan, Planes source, Planes products, size_t tiles, size_t group, size_t chunk,
                            size_t columns) {
    const size_t depth = plan->tiling.depth;
    Product product = {.rows = tiles,
                       .columns = columns,
                       .run = depth,
                       .segment_count = 1,
                       .segments = ONE_RUN,
                       .a_stride = source.row,
                       .a_step = 1,
                       .b_panel = depth * plan->width,
                       .b_stride = plan->width,
                       .c_stride = products.row,
                       .next_floats = KNOB("PF", 1) * plan->plane};
    for (size_t point = 0; point < plan->tiling.planes; point++) {
        product.a = source.base + point * source.plane + group * depth;
        product.b = chunk_weights(plan, group, chunk) + point * plan->plane;
        product.c = products.base + point * products.plane;
        product.next = product.b + plan->plane;
        multiply(&product);
    }
}

static void tiles_task(const void *context, size_t task, size_t thread) {
    const Plan *plan = context;
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    float *own = job->workspace + thread * plan->thread_floats, *strip = own + plan->strip;
    const Planes source = planes_at(plan->source, own + plan->source_at, 0);
    const Planes products = planes_at(plan->products, own + plan->products_at, 0);
    tiling_prepare(&plan->tiling, strip);
    const Range share = range_part(plan->tiling.tiles, plan->parts, task);
    for (size_t tile = share.first; tile < range_end(share); tile += plan->block) {
        const Range tiles = range_from(tile, plan->block, range_end(share));
        spread_source(&plan->tiling, job->source, tiles, source, strip);
        for (size_t group = 0; group < sweep->groups; group++) {
            for (size_t chunk = 0; chunk < plan->chunks; chunk++) {
                Range columns = range_from(chunk * plan->columns, plan->columns, sweep->columns);
                multiply_points(plan, source, products, tiles.count, group, chunk, columns.count);
                columns.first += group * sweep->columns;
                gather_result(&plan->tiling, job, products, tiles, columns, task, strip);
            }
        }
    }
}

static void winograd_sweep(const SweepJob *job) {
    const Plan plan = make_plan(job);
    workers_run(job->cpu->workers, slice_count(&job->sweep), weights_task, &plan);
    workers_run(job->cpu->workers, plan.parts, tiles_task, &plan);
}

static size_t winograd_sweep_floats(const SweepJob *job) {
    return make_plan(job).floats;
}

// Rounding grows about 2.3 times with each point.
static const float TOLERANCES[MAX_POINTS + 1] = {[4] = 1e-5F, 1e-5F, 2e-5F, 4e-5F, 1e-4F, 2.5e-4F, 6e-4F};

enum { LEAST_POINTS = 4, LISTED = 3 };

// The products, plus the transforms at what a vector at one point costs.
static double estimate(const Sweep *sweep, size_t points) {
    const double image_cost = 12, weight_cost = 24;
    const Tiling tiling = tiling_of(sweep, points);
    const size_t vectors = sweep->groups * divide_up(sweep->columns, LANES);
    const size_t source_vectors = sweep->y.stride * divide_up(sweep->x.stride * sweep->source.c, LANES);
    const double tiles = (double)tiling.tiles;
    return (double)tiling.planes * ((tiles + weight_cost) * (double)(vectors * tiling.depth) +
                                    tiles * image_cost * (double)(vectors + source_vectors));
}

static size_t winograd_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    const bool strided = shape->stride.h * shape->stride.w > 1;
    const size_t taps =
        max_size(divide_up(shape->kernel.h, shape->stride.h), divide_up(shape->kernel.w, shape->stride.w));
    if (taps == 1 || shape->dilation.h * shape->dilation.w > 1 ||
        (strided && (shape->groups > 1 || pass == PASS_DATA_GRADIENT)))
        return 0;
    const Sweep sweep = pass == PASS_DATA_GRADIENT ? sweep_backward(shape, 0) : sweep_forward(shape);
    // Small kernels gain too little from more than 8 points to be worth the rounding.
    const size_t most_points = taps > 5 ? MAX_POINTS : 8;
    size_t count = 0;
    for (size_t points = max_size(taps + 1, LEAST_POINTS); points <= most_points; points++) {
        const Variant variant = {points, estimate(&sweep, points), TOLERANCES[points]};
        size_t place = count;
        for (; place > 0 && out[place - 1].cost > variant.cost; place--)
            out[place] = out[place - 1];
        out[place] = variant;
        count = min_size(count + 1, LISTED);
    }
    // Those far behind the best would only waste the tuner's time.
    while (count > 1 && out[count - 1].cost > 1.25 * out[0].cost)
        count--;
    return count;
}

const Family winograd_family = {"winograd",     winograd_variants, winograd_sweep_floats, winograd_gradient_floats,
                                winograd_sweep, winograd_gradient};
