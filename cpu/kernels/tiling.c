// A run of tiles in one row of tiles is transformed in two stages, through a strip that stays in the nearest cache.
// The vertical stage works on whole image rows, so it reads memory in long streams, fills its vectors whatever the
// number of channels, and does the overlap of neighbouring tiles only once.
#include "cpu/kernels/tiling.h"

#include <assert.h>

enum { STRIP_FLOATS = 6144 };

static TileAxis tile_axis(const Axis *axis, size_t points) {
    TileAxis tile = {.taps = divide_up(axis->taps, axis->stride)};
    tile.points = tile.taps > 1 ? points : 1;
    tile.outputs = tile.points + 1 - tile.taps;
    tile.tiles = divide_up(axis->count, tile.outputs);
    tile.ragged = axis->count % tile.outputs != 0;
    tile.transform = toom_cook(tile.points, tile.taps);
    return tile;
}

// The floats in a row of the strip, which holds at least one tile of the source or of the result.
static size_t strip_row(const Tiling *tiling) {
    const Sweep *sweep = tiling->sweep;
    const size_t pixel = round_up(max_size(sweep->x.stride * sweep->source.c, sweep->result.c), LANES);
    return odd_stride(max_size(STRIP_FLOATS / tiling->y.points, tiling->x.points * pixel) + LANES);
}

Tiling tiling_of(const Sweep *sweep, size_t points) {
    Tiling tiling = {.sweep = sweep, .y = tile_axis(&sweep->y, points), .x = tile_axis(&sweep->x, points)};
    tiling.tiles = sweep->batch * tiling.y.tiles * tiling.x.tiles;
    tiling.planes = tiling.y.points * tiling.x.points;
    tiling.depth = sweep->y.stride * sweep->x.stride * sweep->depth;
    tiling.strip_floats = (tiling.y.points + 1) * strip_row(&tiling); // the last row is zeros
    return tiling;
}

Range tiling_lines(const Tiling *tiling, Range tiles) {
    if (tiles.count == 0)
        return tiles;
    const size_t height = tiling->sweep->y.count;
    const size_t top = tiles.first / tiling->x.tiles, bottom = (range_end(tiles) - 1) / tiling->x.tiles;
    const size_t first = top / tiling->y.tiles * height + top % tiling->y.tiles * tiling->y.outputs;
    const size_t end =
        bottom / tiling->y.tiles * height + min_size((bottom % tiling->y.tiles + 1) * tiling->y.outputs, height);
    return (Range){first, end - first};
}

void tiling_prepare(const Tiling *tiling, float *strip) {
    zero_floats(strip + tiling->y.points * strip_row(tiling), strip_row(tiling));
}

typedef struct {
    size_t image, row;
    Range columns; // of tiles
} Run;

// As many tiles from `tile` as share a row and fit the strip, if each has `reach` pixels of `pixel` floats.
static Run next_run(const Tiling *tiling, size_t tile, size_t end, size_t reach, size_t pixel) {
    assert(tiling->x.outputs > 0);
    const size_t fitting = ((strip_row(tiling) - LANES) / pixel - reach) / tiling->x.outputs + 1;
    const size_t row = tile / tiling->x.tiles;
    return (Run){row / tiling->y.tiles, row % tiling->y.tiles,
                 range_from(tile % tiling->x.tiles, min_size(fitting, end - tile), tiling->x.tiles)};
}

// An image and how tiles lie on it. Its cells start at `origin`, and a tile reaches over `reach` of them.
typedef struct {
    const float *values;
    Shape shape;
    Pair stride, reach;
    ptrdiff_t top, left;
    bool is_source;
} Image;

static void transform(const TileAxis *axis, const Image *image, const Lines *lines) {
    if (image->is_source)
        spread(&axis->transform.inputs, lines);
    else
        evaluate(&axis->transform.outputs, lines);
}

static size_t clamp(ptrdiff_t value, size_t limit) {
    return value < 0 ? 0 : min_size((size_t)value, limit);
}

// For one row `phase` of the cells. What lies outside the image is zero.
static void transform_down(const Tiling *tiling, const Image *image, Run run, size_t phase, float *strip) {
    const Shape shape = image->shape;
    const size_t row = strip_row(tiling);
    const size_t pixels = ((run.columns.count - 1) * tiling->x.outputs + image->reach.w) * image->stride.w;
    const ptrdiff_t left = image->left + (ptrdiff_t)(run.columns.first * tiling->x.outputs * image->stride.w);
    const size_t first = clamp(-left, pixels), end = max_size(first, clamp((ptrdiff_t)shape.w - left, pixels));
    Lines lines = {
        .out = strip + first * shape.c, .out_step = row, .length = (end - first) * shape.c, .planes = 1, .lines = 1};
    for (size_t i = 0; i < image->reach.h; i++) {
        const size_t y = (size_t)image->top + (run.row * tiling->y.outputs + i) * image->stride.h + phase;
        lines.in[i] = y < shape.h && end > first // unsigned, so this covers rows above the image too
                          ? image->values + ((run.image * shape.h + y) * shape.w + (size_t)left + first) * shape.c
                          : strip + tiling->y.points * row;
    }
    transform(&tiling->y, image, &lines);
    for (size_t i = 0; i < tiling->y.points && end - first < pixels; i++) {
        zero_floats(strip + i * row, first * shape.c);
        zero_floats(strip + i * row + end * shape.c, (pixels - end) * shape.c);
    }
}

static void transform_tiles(const Tiling *tiling, const Image *image, Range tiles, Planes to, float *strip) {
    const size_t cell_row = image->stride.w * image->shape.c;
    Lines across = {.out_step = to.plane,
                    .length = cell_row,
                    .planes = tiling->y.points,
                    .in_plane = strip_row(tiling),
                    .out_plane = tiling->x.points * to.plane,
                    .in_line = tiling->x.outputs * cell_row,
                    .out_line = to.row};
    for (size_t i = 0; i < image->reach.w; i++)
        across.in[i] = strip + i * cell_row;
    for (size_t tile = tiles.first; tile < range_end(tiles); tile += across.lines) {
        const Run run = next_run(tiling, tile, range_end(tiles), image->reach.w, cell_row);
        across.lines = run.columns.count;
        for (size_t phase = 0; phase < image->stride.h; phase++) {
            transform_down(tiling, image, run, phase, strip);
            across.out = to.base + (tile - tiles.first) * to.row + phase * cell_row;
            transform(&tiling->x, image, &across);
        }
    }
}

void spread_source(const Tiling *tiling, const float *source, Range tiles, Planes to, float *strip) {
    const Sweep *sweep = tiling->sweep;
    const Image image = {source,
                         sweep->source,
                         {sweep->y.stride, sweep->x.stride},
                         {tiling->y.points, tiling->x.points},
                         sweep->y.origin,
                         sweep->x.origin,
                         true};
    transform_tiles(tiling, &image, tiles, to, strip);
}

void evaluate_result(const Tiling *tiling, const float *result, Range tiles, Planes to, float *strip) {
    const Image image = {result, tiling->sweep->result, {1, 1}, {tiling->y.outputs, tiling->x.outputs}, 0, 0, false};
    transform_tiles(tiling, &image, tiles, to, strip);
}

static void gather_down(const Tiling *tiling, const SweepJob *job, Run run, Range channels, size_t part,
                        const float *strip) {
    const Sweep *sweep = tiling->sweep;
    const Range rows = range_from(run.row * tiling->y.outputs, tiling->y.outputs, sweep->y.count);
    const Range places =
        range_from(run.columns.first * tiling->x.outputs, run.columns.count * tiling->x.outputs, sweep->x.count);
    const size_t pixel = sweep->x.every * sweep->result.c, row = sweep->y.every * sweep->result.w * sweep->result.c;
    const size_t start = sweep_result_line(sweep, run.image * sweep->y.count + rows.first) + places.first * pixel;
    Lines down = {.out = job->result + start + channels.first,
                  .out_step = row,
                  .length = channels.count,
                  .planes = 1,
                  .lines = places.count,
                  .in_line = round_up(channels.count, LANES),
                  .out_line = pixel};
    for (size_t i = 0; i < tiling->y.points; i++)
        down.in[i] = strip + i * strip_row(tiling);
    const Finish finish = finish_from(&job->finish, channels.first, start + channels.first);
    gather_finished(&tiling->y.transform.outputs, &down, rows.count, &finish);
    for (size_t i = 0; i < rows.count; i++)
        sweep_complete(job, part, start + i * row, places.count, channels);
}

// From the products to the strip, where a pixel takes `pixel` floats: its channels, rounded up to whole vectors.
static Lines lines_to_strip(const Tiling *tiling, Planes from, size_t row, Run run, size_t pixel, float *strip) {
    Lines across = {.out_step = pixel,
                    .length = pixel,
                    .planes = tiling->y.points,
                    .in_plane = tiling->x.points * from.plane,
                    .out_plane = strip_row(tiling),
                    .lines = run.columns.count,
                    .in_line = from.row,
                    .out_line = tiling->x.outputs * pixel};
    across.out = strip;
    for (size_t i = 0; i < tiling->x.points; i++)
        across.in[i] = from.base + i * from.plane + row * from.row;
    return across;
}

void gather_result(const Tiling *tiling, const SweepJob *job, Planes from, Range tiles, Range channels, size_t part,
                   float *strip) {
    const size_t pixel = round_up(channels.count, LANES);
    for (size_t tile = tiles.first; tile < range_end(tiles);) {
        const Run run = next_run(tiling, tile, range_end(tiles), tiling->x.outputs, pixel);
        const Lines across = lines_to_strip(tiling, from, tile - tiles.first, run, pixel, strip);
        gather(&tiling->x.transform.outputs, &across);
        gather_down(tiling, job, run, channels, part, strip);
        tile += run.columns.count;
    }
}

// Of `count` pixels from `start` and `stride` apart, those from 0 to size - 1.
static Range inside(ptrdiff_t start, size_t stride, size_t count, size_t size) {
    const size_t first = min_size(divide_up(clamp(-start, SIZE_MAX), stride), count);
    const size_t end = min_size(divide_up(clamp((ptrdiff_t)size - start, SIZE_MAX), stride), count);
    return (Range){first, end - first};
}

static size_t run_cells(const Tiling *tiling, Run run) {
    return (run.columns.count - 1) * tiling->x.outputs + tiling->x.points;
}

static void scatter_down(const Tiling *tiling, float *source, Run run, Range channels, Pair phase, const float *strip) {
    const Sweep *sweep = tiling->sweep;
    const Shape shape = sweep->source;
    const ptrdiff_t top = sweep->y.origin + (ptrdiff_t)(run.row * tiling->y.outputs * sweep->y.stride + phase.h);
    const ptrdiff_t left =
        sweep->x.origin + (ptrdiff_t)(run.columns.first * tiling->x.outputs * sweep->x.stride + phase.w);
    const Range rows = inside(top, sweep->y.stride, tiling->y.points, shape.h);
    const Range cells = inside(left, sweep->x.stride, run_cells(tiling, run), shape.w);
    if (rows.count == 0 || cells.count == 0)
        return;
    const size_t y = (size_t)top + rows.first * sweep->y.stride, x = (size_t)left + cells.first * sweep->x.stride;
    Lines down = {.out_step = sweep->y.stride * shape.w * shape.c,
                  .length = channels.count,
                  .planes = 1,
                  .lines = cells.count,
                  .in_line = round_up(channels.count, LANES),
                  .out_line = sweep->x.stride * shape.c};
    down.out = source + ((run.image * shape.h + y) * shape.w + x) * shape.c + channels.first;
    for (size_t i = 0; i < tiling->y.points; i++)
        down.in[i] = strip + i * strip_row(tiling) + cells.first * down.in_line;
    scatter(&tiling->y.transform.inputs, &down, rows);
}

void scatter_source(const Tiling *tiling, float *source, Planes from, Range tiles, Range channels, Pair phase,
                    float *strip) {
    const size_t pixel = round_up(channels.count, LANES);
    for (size_t tile = tiles.first; tile < range_end(tiles);) {
        const Run run = next_run(tiling, tile, range_end(tiles), tiling->x.points, pixel);
        for (size_t i = 0; i < tiling->y.points; i++)
            zero_floats(strip + i * strip_row(tiling), run_cells(tiling, run) * pixel);
        const Lines across = lines_to_strip(tiling, from, tile - tiles.first, run, pixel, strip);
        scatter(&tiling->x.transform.inputs, &across, (Range){0, tiling->x.points});
        scatter_down(tiling, source, run, channels, phase, strip);
        tile += run.columns.count;
    }
}
