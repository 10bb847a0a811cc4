// A weight and a bias for each channel, and PReLU.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/set_sums.h"
#include "cpu/kernels/streaming.h"

INLINE Vec channel_values(const float *values, bool shared, size_t c, size_t left, float absent) {
    return !values ? splat(absent) : shared ? splat(*values) : load_up_to(values + c, left);
}

typedef struct {
    ScaleOp op;
    bool streaming;
} Forward;

static void scale_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const ScaleOp op = ((const Forward *)context)->op;
    const bool streaming = ((const Forward *)context)->streaming;
    const size_t channels = op.shape.shape.c;
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec x = load_ahead((const float *)op.x + pixel + c, left);
            const Vec weight = channel_values(op.weight, op.shape.shared, c, left, 1);
            const Vec y = op.shape.negative_only
                              ? leaky_relu(x, weight)
                              : multiply_add(x, weight, channel_values(op.bias, op.shape.shared, c, left, 0));
            put_ahead((float *)op.y + pixel + c, y, left, streaming);
        }
    }
    end_streaming();
}

void scale(Device *device, const ScaleOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->shape.batch * shape_pixels(op->shape.shape), channels = op->shape.shape.c;
    const Forward job = {*op, should_stream(cpu, pixels, channels, op->y == op->x)};
    run_rows(cpu, pixels, channels, scale_rows, &job);
}

typedef struct {
    ScaleBackwardOp op;
    bool streaming;
} Backward;

static void add_gradients(const void *context, const PixelSet *set, Range pixels, float *dweight, float *dbias) {
    (void)set;
    const ScaleBackwardOp op = ((const Backward *)context)->op;
    const bool streaming = ((const Backward *)context)->streaming, prelu = op.shape.negative_only;
    const size_t channels = op.shape.shape.c;
    for (size_t pixel = pixels.first * channels; pixel < range_end(pixels) * channels; pixel += channels) {
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            const Vec dy = load_ahead((const float *)op.dy + pixel + c, left), zero = splat(0);
            const Vec x = op.dweight || prelu ? load_ahead((const float *)op.x + pixel + c, left) : zero;
            const Vec weight = channel_values(op.weight, op.shape.shared, c, left, 1);
            if (op.dweight)
                store(dweight + c, load(dweight + c) + (prelu ? if_above(x, zero, zero, dy * x) : dy * x));
            if (op.dbias)
                store(dbias + c, load(dbias + c) + dy);
            if (op.dx)
                put_ahead((float *)op.dx + pixel + c, prelu ? leaky_relu_gradient(x, dy, weight) : dy * weight, left,
                          streaming);
        }
    }
}

void scale_backward(Device *device, const ScaleBackwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const size_t pixels = op->shape.batch * shape_pixels(op->shape.shape), channels = op->shape.shape.c;
    const Backward job = {*op, should_stream(cpu, pixels, channels, op->dx == op->dy)};
    const SetPass pass = {1, pixels, channels, op->scratch, &job, .add = add_gradients};
    set_pass_run(cpu, &pass);
    set_pass_store(&pass, 0, op->dweight, op->shape.shared, op->accumulate);
    set_pass_store(&pass, 1, op->dbias, op->shape.shared, op->accumulate);
}
