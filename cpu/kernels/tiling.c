// A run of tiles in one row of tiles is transformed in two stages, through a strip that stays in the nearest cache.
// The vertical stage works on whole image rows, so it reads memory in long streams, fills its vectors whatever the
// number of channels, and does the overlap of neighbouring tiles only once.
#include "cpu/kernels/tiling.h"

enum { STRIP_FLOATS = 6144 };

static TileAxis tile_axis(const Axis *axis, size_t points) {
    TileAxis tile = {.taps = divide_up(axis->taps, axis->stride)};
    tile.points = tile.taps > 1 ? points : 1;
    tile.outputs = tile.points + 1 - tile.taps;
    tile.tiles = divide_up(axis->count, tile.outputs);
    tile.transform = toom_cook(tile.points, tile.taps);
    return tile;
}

// The floats in a row of the strip, which holds at least one tile of the source or of the result.
static size_t strip_row(const Tiling *tiling) {
    const Sweep *sweep = tiling->sweep;
    const size_t pixel = max_size(sweep->x.stride * sweep->source.c, round_up(sweep->result.c, LANES));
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

void tiling_prepare(const Tiling *tiling, float *strip) {
    zero_floats(strip + tiling->y.points * strip_row(tiling), strip_row(tiling));
}

typedef struct {
    size_t image, row;
    Range columns; // of tiles
} Run;

// As many tiles from `tile` as share a row and fit the strip, if each has `reach` pixels of `pixel` floats.
static Run next_run(const Tiling *tiling, size_t tile, size_t end, size_t reach, size_t pixel) {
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
        lines.in[i] = y < shape.h && end > first // a row above the image has wrapped round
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
        channel_sums_add(job->sums, part, job->result + start + i * row, places.count, channels);
}

void gather_result(const Tiling *tiling, const SweepJob *job, Planes from, Range tiles, Range channels, size_t part,
                   float *strip) {
    const size_t pixel = round_up(channels.count, LANES);
    Lines across = {.out = strip,
                    .out_step = pixel,
                    .length = channels.count,
                    .planes = tiling->y.points,
                    .in_plane = tiling->x.points * from.plane,
                    .out_plane = strip_row(tiling),
                    .in_line = from.row,
                    .out_line = tiling->x.outputs * pixel};
    for (size_t tile = tiles.first; tile < range_end(tiles); tile += across.lines) {
        const Run run = next_run(tiling, tile, range_end(tiles), tiling->x.outputs, pixel);
        across.lines = run.columns.count;
        for (size_t i = 0; i < tiling->x.points; i++)
            across.in[i] = from.base + i * from.plane + (tile - tiles.first) * from.row;
        gather(&tiling->x.transform.outputs, &across);
        gather_down(tiling, job, run, channels, part, strip);
    }
}
