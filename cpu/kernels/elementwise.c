// Operations in which each element stands alone.
#include "base/random.h"
#include "cpu/kernels/activations.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/streaming.h"

// The floats of an array that some of its vectors hold.
static Range floats_of(Range vectors, size_t count) {
    return range_from(vectors.first * LANES, vectors.count * LANES, count);
}

static void activate_rows(const void *context, Range vectors, size_t thread) {
    (void)thread;
    const ActivateOp *op = context;
    const Range part = floats_of(vectors, op->count);
    const float *x = (const float *)op->x + part.first;
    activate_floats(op->activation, x, (float *)op->y + part.first, part.count, false, x + AHEAD_FLOATS);
}

void activate(Device *device, const ActivateOp *op) {
    run_rows(cpu_of(device), divide_up(op->count, LANES), LANES, activate_rows, op);
}

static void activate_backward_rows(const void *context, Range vectors, size_t thread) {
    (void)thread;
    const ActivateBackwardOp *op = context;
    const Range part = floats_of(vectors, op->count);
    const float *saved = (const float *)op->saved + part.first, *dy = (const float *)op->dy + part.first;
    activate_floats_backward(op->activation, saved, dy, (float *)op->dx + part.first, part.count, saved + AHEAD_FLOATS);
}

void activate_backward(Device *device, const ActivateBackwardOp *op) {
    run_rows(cpu_of(device), divide_up(op->count, LANES), LANES, activate_backward_rows, op);
}

static void add_rows(const void *context, Range vectors, size_t thread) {
    (void)thread;
    const AddOp op = *(const AddOp *)context;
    for (size_t i = vectors.first * LANES; i < range_end(vectors) * LANES; i += LANES) {
        const size_t left = op.count - i;
        store_up_to((float *)op.y + i,
                    load_up_to((const float *)op.a + i, left) + load_up_to((const float *)op.b + i, left), left);
    }
}

void add(Device *device, const AddOp *op) {
    run_rows(cpu_of(device), divide_up(op->count, LANES), LANES, add_rows, op);
}

INLINE IntVec kept_lanes(uint64_t key, uint32_t first, uint32_t threshold) {
    int32_t kept[LANES];
    for (uint32_t lane = 0; lane < LANES; lane++) // the compiler vectorises this
        kept[lane] = -(random_bits32(key, first + lane) >= threshold);
    IntVec mask;
    memcpy(&mask, kept, sizeof mask);
    return mask;
}

static void dropout_rows(const void *context, Range records, size_t thread) {
    (void)thread;
    const DropoutOp op = *(const DropoutOp *)context;
    const uint32_t threshold = (uint32_t)((double)op.rate * 4294967296.0);
    const float scale = 1 / (1 - op.rate);
    for (size_t n = records.first; n < range_end(records); n++) {
        const uint64_t key = random_bits(random_bits(op.key, op.state->step), op.state->first_position + op.first + n);
        const IntVec whole = (IntVec){0} - (random_bits32(key, 0) >= threshold);
        for (size_t i = 0; i < op.size; i += LANES) {
            const IntVec mask = op.whole_records ? whole : kept_lanes(key, (uint32_t)i, threshold);
            const Vec x = load_up_to((const float *)op.x + n * op.size + i, op.size - i);
            store_up_to((float *)op.y + n * op.size + i, choose(mask, x * scale, splat(0)), op.size - i);
        }
    }
}

void dropout(Device *device, const DropoutOp *op) {
    run_rows(cpu_of(device), op->batch, op->size, dropout_rows, op);
}

typedef struct {
    CopyChannelsOp op;
    bool streaming;
} Copy;

static void copy_channels_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const CopyChannelsOp op = ((const Copy *)context)->op;
    const bool streaming = ((const Copy *)context)->streaming;
    // A whole number of pixels, so that no other channels are fetched.
    const size_t ahead = divide_up(AHEAD_FLOATS / 2, op.count);
    for (size_t pixel = pixels.first; pixel < range_end(pixels); pixel++) {
        const float *x = (const float *)op.x + pixel * op.x_channels + op.x_first;
        float *y = (float *)op.y + pixel * op.y_channels + op.y_first;
        for (size_t i = 0; i < op.count; i += LANES) {
            __builtin_prefetch(x + i + ahead * op.x_channels);
            put(y + i, load_up_to(x + i, op.count - i), op.count - i, streaming);
        }
    }
    end_streaming();
}

void copy_channels(Device *device, const CopyChannelsOp *op) {
    const Cpu *cpu = cpu_of(device);
    const bool whole_lines = (op->count | op->y_first) % LINE_FLOATS == 0;
    const Copy job = {*op, whole_lines && should_stream(cpu, op->pixels, op->y_channels, false)};
    run_rows(cpu, op->pixels, op->count, copy_channels_rows, &job);
}
