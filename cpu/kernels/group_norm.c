// Group norm and instance norm. Each record is summed by channel, and what a group's sums give is spread over its
// channels again, so that groups of any width run in whole vectors.
#include "cpu/kernels/channel_sums.h"
#include "cpu/kernels/layer_norm.h"
#include "cpu/kernels/operations.h"
#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

// A record's notes, by channel: y = (x - mean) · scale + beta, and dx = dy · scale + offset + (x - mean) · tilt.
enum { NOTE_MEAN, NOTE_SCALE, NOTE_OFFSET, NOTE_TILT };

static void note_statistics(const GroupNormShape *s, const PixelSet *record, const float *statistics,
                            const float *gamma) {
    const size_t run = s->shape.c / s->groups;
    statistics += 2 * record->index * s->groups;
    for (size_t group = 0; group < s->groups; group++) {
        for (size_t c = group * run; c < (group + 1) * run; c++) {
            record->notes[NOTE_MEAN][c] = statistics[2 * group];
            record->notes[NOTE_SCALE][c] = statistics[2 * group + 1] * (gamma ? gamma[c] : 1);
        }
    }
}

typedef struct {
    GroupNormOp op;
    bool streaming;
} Forward;

// NOLINTNEXTLINE(readability-non-const-parameter): SetPass fixes the types
static void add_moments(const void *context, const PixelSet *record, Range pixels, float *first, float *second) {
    (void)first, (void)second;
    const GroupNormOp *op = &((const Forward *)context)->op;
    const size_t channels = op->shape.shape.c;
    channel_sums_add((ChannelSums){record->totals, channels}, 0, (const float *)op->x + pixels.first * channels,
                     pixels.count, (Range){0, channels});
}

static void find_statistics(const void *context, const PixelSet *record) {
    const GroupNormOp *op = &((const Forward *)context)->op;
    const GroupNormShape *s = &op->shape;
    const size_t channels = s->shape.c, run = channels / s->groups;
    const double share = 1 / (double)(run * shape_pixels(s->shape));
    float *statistics = op->statistics + 2 * record->index * s->groups;
    for (size_t group = 0; group < s->groups; group++) {
        double sum = 0, squares = 0;
        for (size_t c = group * run; c < (group + 1) * run; c++) {
            sum += record->totals[c];
            squares += record->totals[channels + c];
        }
        const double mean = sum * share, variance = squares * share - mean * mean;
        statistics[2 * group] = (float)mean;
        statistics[2 * group + 1] = 1 / sqrtf((variance < 0 ? 0 : (float)variance) + s->epsilon);
    }
    note_statistics(s, record, op->statistics, op->gamma);
}

static void normalise(const void *context, const PixelSet *record, Range pixels) {
    const GroupNormOp op = ((const Forward *)context)->op;
    const bool streaming = ((const Forward *)context)->streaming;
    const size_t channels = op.shape.shape.c;
    const float *mean = record->notes[NOTE_MEAN], *factor = record->notes[NOTE_SCALE];
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec centred = load_ahead((const float *)op.x + pixel + c, left) - load(mean + c);
            put_ahead((float *)op.y + pixel + c, multiply_add(centred, load(factor + c), load_or(op.beta, c, left, 0)),
                      left, streaming);
        }
    }
}

void group_norm(Device *device, const GroupNormOp *op) {
    const Cpu *cpu = cpu_of(device);
    const GroupNormShape *s = &op->shape;
    if (s->per_pixel) {
        layer_norm(cpu, op);
        return;
    }
    const size_t pixels = shape_pixels(s->shape);
    const Forward job = {*op, should_stream(cpu, s->batch * pixels, s->shape.c, op->y == op->x)};
    set_pass_run(cpu, &(SetPass){s->batch, pixels, s->shape.c, op->scratch, &job, .add = add_moments,
                                 .finish = find_statistics, .apply = normalise});
}

typedef struct {
    GroupNormBackwardOp op;
    bool streaming;
} Backward;

static void start_record(const void *context, const PixelSet *record) {
    const GroupNormBackwardOp *op = &((const Backward *)context)->op;
    note_statistics(&op->shape, record, op->statistics, op->gamma);
}

// Σ dy · (x - mean) and Σ dy.
static void add_gradients(const void *context, const PixelSet *record, Range pixels, float *products, float *sums) {
    const GroupNormBackwardOp op = ((const Backward *)context)->op;
    const size_t channels = op.shape.shape.c;
    const float *mean = record->notes[NOTE_MEAN];
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const Vec centred = load_ahead((const float *)op.x + pixel + c, channels - c) - load(mean + c);
            const Vec dy = load_ahead((const float *)op.dy + pixel + c, channels - c);
            store(products + c, multiply_add(dy, centred, load(products + c)));
            store(sums + c, load(sums + c) + dy);
        }
    }
}

// Also makes the first totals those of dy · u.
static void find_means(const void *context, const PixelSet *record) {
    const GroupNormBackwardOp *op = &((const Backward *)context)->op;
    const GroupNormShape *s = &op->shape;
    const size_t channels = s->shape.c, run = channels / s->groups;
    const double share = 1 / (double)(run * shape_pixels(s->shape));
    for (size_t group = 0; group < s->groups; group++) {
        const double inverse = op->statistics[2 * (record->index * s->groups + group) + 1];
        double products = 0, sum = 0;
        for (size_t c = group * run; c < (group + 1) * run; c++) {
            record->totals[c] *= inverse;
            products += record->totals[c] * record->notes[NOTE_SCALE][c];
            sum += record->totals[channels + c] * record->notes[NOTE_SCALE][c];
        }
        for (size_t c = group * run; c < (group + 1) * run; c++) {
            record->notes[NOTE_OFFSET][c] = (float)(-sum * share);
            record->notes[NOTE_TILT][c] = (float)(-products * share * inverse);
        }
    }
}

static void input_gradient(const void *context, const PixelSet *record, Range pixels) {
    const GroupNormBackwardOp op = ((const Backward *)context)->op;
    const bool streaming = ((const Backward *)context)->streaming;
    const size_t channels = op.shape.shape.c;
    const PixelSet own = *record;
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec centred = load_ahead((const float *)op.x + pixel + c, left) - load(own.notes[NOTE_MEAN] + c);
            const Vec dy = load_ahead((const float *)op.dy + pixel + c, left);
            const Vec rest = multiply_add(centred, load(own.notes[NOTE_TILT] + c), load(own.notes[NOTE_OFFSET] + c));
            put_ahead((float *)op.dx + pixel + c, multiply_add(dy, load(own.notes[NOTE_SCALE] + c), rest), left,
                      streaming);
        }
    }
}

void group_norm_backward(Device *device, const GroupNormBackwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const GroupNormShape *s = &op->shape;
    if (s->per_pixel) {
        layer_norm_backward(cpu, op);
        return;
    }
    const size_t pixels = shape_pixels(s->shape);
    const Backward job = {*op, should_stream(cpu, s->batch * pixels, s->shape.c, op->dx == op->dy)};
    const SetPass pass = {s->batch,      pixels,     s->shape.c,
                          op->scratch,   &job,       start_record,
                          add_gradients, find_means, op->dx ? input_gradient : NULL};
    set_pass_run(cpu, &pass);
    set_pass_store(&pass, 0, op->dgamma, false, op->accumulate);
    set_pass_store(&pass, 1, op->dbeta, false, op->accumulate);
}
