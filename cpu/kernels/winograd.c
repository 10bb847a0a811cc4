// The weights are transformed once. Then each task takes blocks of tiles through the source's transform, the products
// and the result's transform while they are in its cache.
//
// A transposed job runs the forward pass's tiles backwards. They overlap in dx, so a task takes whole images.
#include "cpu/kernels/winograd.h"

enum { CHUNK_COLUMNS = 64, LEAST_TILES = 24, MOST_TILES = 96 };
// Weights of this many times a thread's cache come from memory for each block, so their blocks are twice as large.
enum { LARGE_WEIGHTS = 8 };

typedef struct {
    const SweepJob *job;
    Tiling tiling;
    Sweep matrix;  // the sweep whose depth and columns are those of the products
    size_t depth;  // of each product: the input channels of a group, times the pixels that a stride folds into one
    size_t phases; // 1; in a transposed job, each of those pixels has its own products and does not add to the depth
    size_t block;  // tiles that are transformed and multiplied together
    size_t unit;   // a task takes a multiple of this many tiles
    size_t parts;  // of the tiles; a task takes one, and one of the chunks
    size_t chunk_parts;
    size_t columns; // output channels in a chunk, whose products are finished before the next chunk starts
    size_t chunks;  // for each group and phase
    size_t width;   // of a panel of weights
    size_t plane;   // floats between the weights' points, which are [group][phase][chunk][point][panel][depth][width]
    Planes source, products;
    size_t strip, source_at, products_at, slice, thread_floats;
    size_t weights, weight_floats, floats;
} Blocking;

static void set_matrix(Blocking *plan) {
    const Sweep *sweep = &plan->job->sweep;
    plan->matrix = *sweep;
    plan->depth = plan->tiling.depth;
    plan->phases = plan->unit = 1;
    if (plan->job->transposed) {
        plan->matrix.backward = true;
        plan->matrix.depth = plan->depth = sweep->columns;
        plan->matrix.columns = sweep->depth;
        plan->phases = sweep->y.stride * sweep->x.stride;
        plan->unit = plan->tiling.tiles / sweep->batch;
    }
    plan->width = panel_width(plan->matrix.columns);
    plan->columns = min_size(plan->matrix.columns, CHUNK_COLUMNS);
    plan->chunks = divide_up(plan->matrix.columns, plan->columns);
    plan->plane = odd_stride(packed_floats(plan->depth, plan->columns));
}

static size_t chunk_count(const Blocking *plan) {
    return plan->matrix.groups * plan->phases * plan->chunks;
}

static Blocking make_plan(const SweepJob *job) {
    const Sweep *sweep = &job->sweep;
    Blocking plan = {.job = job, .tiling = tiling_of(sweep, job->variant)};
    const Tiling *tiling = &plan.tiling;
    set_matrix(&plan);

    const size_t source_channels = job->transposed ? sweep->result.c : tiling_source_channels(tiling);
    const size_t tile_floats = tiling->planes * (source_channels + plan.columns), units = tiling->tiles / plan.unit;
    plan.weight_floats = chunk_count(&plan) * tiling->planes * plan.plane;
    const size_t least = plan.weight_floats > LARGE_WEIGHTS * job->cpu->cache_floats ? 2 * LEAST_TILES : LEAST_TILES;
    const size_t fitting = min_size(max_size(job->cpu->cache_floats / 2 / tile_floats, least), MOST_TILES);
    // With too few tiles to go round, as for one image, threads share out the weights and each transforms the source.
    const size_t threads = job->cpu->threads, sharers = divide_up(threads, max_size(tiling->tiles / LEAST_TILES, 1));
    plan.chunk_parts = job->transposed ? 1 : min_size(sharers, chunk_count(&plan));
    plan.parts =
        plan.chunk_parts > 1
            ? min_size(threads / plan.chunk_parts, units)
            : task_count(job->cpu, units, min_size(divide_up(fitting, plan.unit), divide_up(units, threads + 1)));
    plan.block = block_size(divide_up(units, plan.parts) * plan.unit, fitting, 6);
    plan.source = planes_for(plan.block, source_channels);
    plan.products = planes_for(plan.block, plan.columns);

    plan.strip = reserve(&plan.thread_floats, tiling->strip_floats);
    plan.source_at = reserve(&plan.thread_floats, tiling->planes * plan.source.plane);
    plan.products_at = reserve(&plan.thread_floats, tiling->planes * plan.products.plane);
    const size_t slice_rows = sweep_taps(sweep) + 1 + tiling->y.points * tiling->x.taps;
    plan.slice = reserve(&plan.thread_floats, slice_rows * SLICE_CHANNELS * plan.width);
    plan.floats = thread_workspace(job->cpu, plan.thread_floats);
    plan.weights = reserve(&plan.floats, plan.weight_floats);
    return plan;
}

// Chunks are numbered by group, phase and columns.
static float *chunk_weights(const Blocking *plan, size_t chunk) {
    float *first = plan->job->prepared ? plan->job->prepared : plan->job->workspace + plan->weights;
    return first + chunk * plan->tiling.planes * plan->plane;
}

// `taps` holds `length` floats for each of the kernel's taps, then as many zeros, then room for the first stage.
// Takes the taps that meet pixel `phase` of a cell.
static void evaluate_kernel(const Blocking *plan, float *taps, size_t length, Pair phase, float *out) {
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
    const Blocking *plan = context;
    const Sweep *sweep = &plan->matrix;
    const WeightBlock block = slice_of(sweep, task);
    const size_t length = block.channels.count * plan->width;
    float *taps = thread_scratch(plan->job->cpu, plan->job->workspace, plan->thread_floats, thread) + plan->slice;
    const size_t filled = block.columns.count < plan->width ? 0 : sweep_taps(sweep) * length;
    zero_floats(taps + filled, (sweep_taps(sweep) + 1) * length - filled);
    pack_weights(sweep, plan->job->weights, block, taps, plan->width);

    float *out = chunk_weights(plan, block.group * plan->phases * plan->chunks + block.columns.first / plan->columns) +
                 block.columns.first % plan->columns * plan->depth + block.channels.first * plan->width;
    const size_t phase_step =
        plan->job->transposed ? plan->chunks * plan->tiling.planes * plan->plane : sweep->depth * plan->width;
    for (size_t y = 0; y < sweep->y.stride; y++)
        for (size_t x = 0; x < sweep->x.stride; x++, out += phase_step)
            evaluate_kernel(plan, taps, length, (Pair){y, x}, out);
}

// The rows, in a block's source and products, of the tiles that are not on the given ragged edges.
typedef struct {
    size_t count;
    uint32_t source[MOST_TILES], products[MOST_TILES];
} TileRows;

// A block of tiles in a thread's workspace.
typedef struct {
    Range tiles, chunks;
    TileRows without[EDGE_SETS];
    Planes source, products;
    Region next_source; // of the block after it
    bool is_first;      // of its task
    Region result;      // to fetch during the chunk in hand
} Block;

static void list_rows(const Blocking *plan, Block *block) {
    for (unsigned edges = 0; edges < EDGE_SETS; edges++)
        block->without[edges].count = 0;
    for (size_t i = 0; i < block->tiles.count; i++) {
        // Scattering reads every point.
        const unsigned own_edges = plan->job->transposed ? 0 : tile_edges(&plan->tiling, block->tiles.first + i);
        for (unsigned edges = 0; edges < EDGE_SETS; edges++) {
            TileRows *rows = &block->without[edges];
            rows->source[rows->count] = (uint32_t)(i * block->source.row);
            rows->products[rows->count] = (uint32_t)(i * block->products.row);
            rows->count += !(edges & own_edges);
        }
    }
}

// A chunk's columns, among those of all groups.
static Range chunk_columns(const Blocking *plan, size_t chunk) {
    Range columns = range_from(chunk % plan->chunks * plan->columns, plan->columns, plan->matrix.columns);
    columns.first += chunk / plan->chunks / plan->phases * plan->matrix.columns;
    return columns;
}

static void multiply_points(const Blocking *plan, const Block *block, size_t chunk) {
    const size_t depth = plan->depth, planes = plan->tiling.planes,
                 channel = chunk / plan->chunks / plan->phases * depth;
    const bool fetches = block->is_first || !is_near(plan->job->cpu, plan->weight_floats);
    const float *weights = chunk_weights(plan, chunk);
    Shares result = shares_of(block->result, planes);
    Shares next_source =
        shares_of(region_share(block->next_source, block->chunks.count, chunk - block->chunks.first), planes);
    Product product = {.columns = chunk_columns(plan, chunk).count,
                       .run = depth,
                       .segment_count = 1,
                       .segments = (const uint32_t[]){0},
                       .a_stride = block->source.row,
                       .a_step = 1,
                       .b_panel = depth * plan->width,
                       .b_stride = plan->width,
                       .c_stride = block->products.row};
    for (size_t point = 0; point < planes; point++) {
        const TileRows *rows = &block->without[spared_edges(&plan->tiling, point)];
        const bool all = rows->count == block->tiles.count;
        product.rows = rows->count;
        product.a_rows = all ? NULL : rows->source;
        product.c_rows = all ? NULL : rows->products;
        product.a = block->source.base + point * block->source.plane + channel;
        product.b = weights + point * plan->plane;
        product.c = block->products.base + point * block->products.plane;
        if (fetches) {
            product.ahead[0] = region_of(product.b + plan->plane, plan->plane);
            product.ahead[1] = plane_region(block->source, (point + 1) % planes, block->tiles.count, channel, depth);
        }
        product.ahead[2] = next_share(&result);
        product.ahead[3] = next_share(&next_source);
        multiply(&product);
    }
}

static void convolve_block(const Blocking *plan, Block *block, Range next_lines, size_t part, float *strip) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    block->next_source = source_region(sweep, job->source, next_lines, (Range){0, sweep->source.c});
    spread_source(&plan->tiling, job->source, block->tiles, block->source, strip);
    for (size_t chunk = block->chunks.first; chunk < range_end(block->chunks); chunk++) {
        const Range columns = chunk_columns(plan, chunk);
        block->result = result_region(sweep, job->result, tiling_lines(&plan->tiling, block->tiles), columns);
        multiply_points(plan, block, chunk);
        gather_result(&plan->tiling, job, block->products, block->tiles, columns, part, strip);
    }
}

// Unless the job adds to dx, zeroes the images that start in the block.
static void clear_images(const Blocking *plan, Range tiles) {
    const SweepJob *job = plan->job;
    const size_t image = shape_size(job->sweep.source), first = divide_up(tiles.first, plan->unit);
    if (!job->finish.residual)
        zero_floats(job->result + first * image, (divide_up(range_end(tiles), plan->unit) - first) * image);
}

static void transpose_block(const Blocking *plan, Block *block, Range next_lines, float *strip) {
    const SweepJob *job = plan->job;
    const Sweep *sweep = &job->sweep;
    const Region next_dx = source_region(sweep, job->result, next_lines, (Range){0, sweep->source.c});
    block->next_source = result_region(sweep, job->source, next_lines, (Range){0, sweep->result.c});
    evaluate_result(&plan->tiling, job->source, block->tiles, block->source, strip);
    clear_images(plan, block->tiles);
    for (size_t chunk = 0; chunk < chunk_count(plan); chunk++) {
        const size_t phase = chunk / plan->chunks % plan->phases;
        block->result = region_share(next_dx, chunk_count(plan), chunk);
        multiply_points(plan, block, chunk);
        scatter_source(&plan->tiling, job->result, block->products, block->tiles, chunk_columns(plan, chunk),
                       (Pair){phase / sweep->x.stride, phase % sweep->x.stride}, strip);
    }
}

static void tiles_task(const void *context, size_t task, size_t thread) {
    const Blocking *plan = context;
    float *own = thread_scratch(plan->job->cpu, plan->job->workspace, plan->thread_floats, thread),
          *strip = own + plan->strip;
    const size_t part = task / plan->chunk_parts;
    Block block = {.chunks = range_part(chunk_count(plan), plan->chunk_parts, task % plan->chunk_parts),
                   .source = planes_at(plan->source, own + plan->source_at, 0),
                   .products = planes_at(plan->products, own + plan->products_at, 0)};
    tiling_prepare(&plan->tiling, strip);
    const Range share = tiling_share(&plan->tiling, plan->unit, plan->parts, part);
    for (size_t tile = share.first; tile < range_end(share); tile += plan->block) {
        block.tiles = range_from(tile, plan->block, range_end(share));
        const Range next_lines =
            tiling_lines(&plan->tiling, range_from(range_end(block.tiles), plan->block, plan->tiling.tiles));
        block.is_first = tile == share.first;
        list_rows(plan, &block);
        if (plan->job->transposed)
            transpose_block(plan, &block, next_lines, strip);
        else
            convolve_block(plan, &block, next_lines, part, strip);
    }
}

void winograd_sweep(const SweepJob *job) {
    const Blocking plan = make_plan(job);
    if (!job->is_prepared)
        workers_run(job->cpu->workers, slice_count(&plan.matrix), weights_task, &plan);
    workers_run(job->cpu->workers, plan.parts * plan.chunk_parts, tiles_task, &plan);
}

size_t winograd_prepared_floats(const SweepJob *job) {
    return make_plan(job).weight_floats;
}

size_t winograd_sweep_floats(const SweepJob *job) {
    return make_plan(job).floats;
}
