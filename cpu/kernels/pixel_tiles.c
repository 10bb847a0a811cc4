#include "cpu/kernels/pixel_tiles.h"

#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"
#include "cpu/kernels/transpose.h"

// In floats. The chunks' sums come first.
typedef struct {
    size_t dice_sums, dice_slopes, threads, thread_floats;
} Offsets;

static Offsets offsets_of(size_t batch, Shape shape) {
    const size_t chunks = batch * record_chunks(shape);
    Offsets offsets = {.thread_floats = round_up(shape.c * (TILE_PIXELS + 2 * LANES), LINE_FLOATS)};
    reserve(&offsets.threads, chunks * sizeof(PixelSums) / sizeof(float));
    offsets.dice_sums = reserve(&offsets.threads, chunks * shape.c * sizeof(DiceSums) / sizeof(float));
    offsets.dice_slopes = reserve(&offsets.threads, batch * shape.c * sizeof(DiceSlope) / sizeof(float));
    return offsets;
}

size_t pixel_head_scratch(Device *device, size_t batch, Shape shape) {
    const Offsets offsets = offsets_of(batch, shape);
    return (offsets.threads + cpu_of(device)->threads * offsets.thread_floats) * sizeof(float);
}

PixelScratch pixel_scratch_of(const PixelHead *head) {
    const Offsets offsets = offsets_of(head->batch, head->shape);
    float *floats = head->scratch;
    return (PixelScratch){head->scratch, (DiceSums *)(floats + offsets.dice_sums),
                          (DiceSlope *)(floats + offsets.dice_slopes), floats + offsets.threads, offsets.thread_floats};
}

// Up to LANES labels, with -1 for those that do not count.
static IntVec read_labels(const PixelHead *head, size_t first, size_t count) {
    IntVec labels = (IntVec){0} - 1;
    if (count >= LANES)
        memcpy(&labels, head->mask + first, sizeof labels);
    else
        memcpy(&labels, head->mask + first, count * sizeof *head->mask);
    const IntVec ignored = labels == (head->ignores ? head->ignore_label : -1);
    return labels | ignored | ((BitVec)labels >= (uint32_t)max_size(head->shape.c, 2));
}

// The channels that a tile of so many pixels transposes in registers. The rest, too few to pay, move one by one.
static size_t channels_in_squares(size_t pixels, size_t channels) {
    return pixels < TILE_PIXELS ? 0 : channels % LANES > LANES / 2 ? channels : channels - channels % LANES;
}

static void read_tile(const float *x, size_t pixels, size_t channels, float *tile) {
    const size_t squared = channels_in_squares(pixels, channels);
    for (size_t i = 0; i < pixels * channels; i += LINE_FLOATS)
        __builtin_prefetch(x + i + max_size(AHEAD_FLOATS, pixels * channels));
    for (size_t c = 0; c < squared; c += LANES)
        for (size_t i = 0; i < TILE_PIXELS; i += LANES)
            transpose_tile(x + i * channels + c, channels, LANES, channels - c, tile + c * TILE_PIXELS + i, TILE_PIXELS,
                           LANES, false);
    for (size_t c = squared; c < channels; c++) {
        UNROLL for (size_t i = 0; i < pixels; i++) tile[c * TILE_PIXELS + i] = x[i * channels + c];
    }
}

static void write_tile(const float *tile, size_t pixels, size_t channels, float *dx) {
    const size_t squared = channels_in_squares(pixels, channels);
    for (size_t c = 0; c < squared; c += LANES)
        for (size_t i = 0; i < TILE_PIXELS; i += LANES)
            transpose_tile(tile + c * TILE_PIXELS + i, TILE_PIXELS, channels - c, LANES, dx + i * channels + c,
                           channels, channels - c, false);
    for (size_t c = squared; c < channels; c++) {
        UNROLL for (size_t i = 0; i < pixels; i++) dx[i * channels + c] = tile[c * TILE_PIXELS + i];
    }
}

static void visit_tile(const PixelPass *pass, Range pixels, PixelLanes lanes, LaneSums *sums) {
    const size_t channels = lanes.channels;
    float *tile = lanes.scores;
    for (size_t i = 0; pass->dx && i < pixels.count * channels; i += LINE_FLOATS)
        __builtin_prefetch((float *)pass->dx + range_end(pixels) * channels + i, 1);
    read_tile((const float *)pass->head->x + pixels.first * channels, pixels.count, channels, tile);
    for (size_t i = 0; i < pixels.count; i += LANES) {
        lanes.scores = tile + i;
        lanes.labels = read_labels(pass->head, pixels.first + i, pixels.count - i);
        lanes.counted = choose(lanes.labels >= 0, splat(1), splat(0));
        for (size_t c = 0; sign_bits(1 - lanes.counted) && c < channels; c++)
            *channel(&lanes, c) = choose(lanes.labels >= 0, *channel(&lanes, c), splat(0));
        const LaneSums own = pass->visit(pass->context, &lanes);
        sums->sum += own.sum;
        sums->count += own.count;
    }
    if (pass->dx)
        write_tile(tile, pixels.count, channels, (float *)pass->dx + pixels.first * channels);
}

static void visit_chunks(const void *context, Range chunks, size_t thread) {
    const PixelPass *pass = context;
    const Shape shape = pass->head->shape;
    const PixelScratch scratch = pixel_scratch_of(pass->head);
    PixelLanes lanes = {.channels = shape.c, .scores = scratch.threads + thread * scratch.thread_floats};
    const size_t summed = pass->sums_classes ? shape.c : 0;
    lanes.class_sums = channel(&lanes, shape.c);
    for (size_t chunk = chunks.first; chunk < range_end(chunks); chunk++) {
        const Range pixels = chunk_pixels(shape, chunk);
        LaneSums sums = {splat(0), splat(0)};
        lanes.record = chunk / record_chunks(shape);
        memset(lanes.class_sums, 0, 2 * summed * sizeof(Vec));
        for (size_t first = pixels.first; first < range_end(pixels); first += TILE_PIXELS)
            visit_tile(pass, range_from(first, TILE_PIXELS, range_end(pixels)), lanes, &sums);
        scratch.chunks[chunk] = (PixelSums){sum_of_lanes(sums.sum), sum_of_lanes(sums.count)};
        for (size_t c = 0; c < summed; c++)
            scratch.dice_sums[chunk * summed + c] =
                (DiceSums){sum_of_lanes(lanes.class_sums[2 * c]), sum_of_lanes(lanes.class_sums[2 * c + 1])};
    }
}

PixelSums visit_pixels(const Cpu *cpu, const PixelPass *pass) {
    const PixelHead *head = pass->head;
    const size_t records = valid_records(head), size = shape_size(head->shape);
    const size_t chunks = records * record_chunks(head->shape);
    run_rows(cpu, chunks, 4 * size / record_chunks(head->shape), visit_chunks, pass);
    if (pass->dx)
        zero_floats((float *)pass->dx + records * size, (head->batch - records) * size);
    const PixelSums *sums = pixel_scratch_of(head).chunks;
    PixelSums total = {0, 0};
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        total.sum += sums[chunk].sum;
        total.count += sums[chunk].count;
    }
    return total;
}
