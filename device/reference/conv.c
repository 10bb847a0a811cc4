// Convolution. Output row oy and kernel row ky meet input row oy·stride + ky·dilation - pad, and columns likewise.
#include "device/reference/reference.h"

// Input rows in the padding wrap around to huge numbers, so one comparison with the height finds both sides.
static size_t input_row(const ConvShape *s, size_t oy, size_t ky) {
    return oy * s->stride.h + ky * s->dilation.h - s->pad.h;
}

static size_t input_column(const ConvShape *s, size_t ox, size_t kx) {
    return ox * s->stride.w + kx * s->dilation.w - s->pad.w;
}

static size_t pixel_start(Shape shape, size_t n, size_t y, size_t x) {
    return ((n * shape.h + y) * shape.w + x) * shape.c;
}

static size_t weights_start(const ConvShape *s, size_t k, size_t ky, size_t kx) {
    return ((k * s->kernel.h + ky) * s->kernel.w + kx) * (s->in.c / s->groups);
}

// The first input channel that filter k reads.
static size_t first_channel(const ConvShape *s, size_t k) {
    return k / (s->out.c / s->groups) * (s->in.c / s->groups);
}

static double forward_sum(const ConvForwardOp *op, size_t n, size_t oy, size_t ox, size_t k) {
    const ConvShape *s = &op->shape;
    const size_t channels = s->in.c / s->groups;
    double sum = 0;
    for (size_t ky = 0; ky < s->kernel.h; ky++) {
        for (size_t kx = 0; kx < s->kernel.w; kx++) {
            const size_t iy = input_row(s, oy, ky), ix = input_column(s, ox, kx);
            if (iy >= s->in.h || ix >= s->in.w)
                continue;
            const float *x = (const float *)op->x + pixel_start(s->in, n, iy, ix) + first_channel(s, k);
            const float *weights = op->weights + weights_start(s, k, ky, kx);
            for (size_t c = 0; c < channels; c++)
                sum += (double)x[c] * weights[c];
        }
    }
    return sum;
}

// What x stands for, at the start of the workspace.
static const void *normalised_input(Device *device, const ConvShape *s, const void *x, InputNorm norm,
                                    void *workspace) {
    if (!norm.coefficients)
        return x;
    reference_norm_apply(device,
                         &(NormApplyOp){s->batch, s->in, x, NULL, norm.coefficients, norm.activation, .y = workspace});
    return workspace;
}

void reference_conv_forward(Device *device, const ConvForwardOp *op) {
    ConvForwardOp plain = *op;
    plain.x = normalised_input(device, &op->shape, op->x, op->x_norm, op->workspace);
    if (op->expansion.weights) {
        const Expansion *e = &op->expansion;
        const ConvShape shape = conv_pointwise(op->shape.batch, op->shape.in, e->channels);
        reference_conv_forward(device,
                               &(ConvForwardOp){shape, .x = op->x, .weights = e->weights, .scale = e->scale,
                                                .bias = e->bias, .activation = e->activation, .y = op->workspace});
        plain.x = op->workspace;
    }
    const Shape out = op->shape.out;
    const float *residual = op->residual;
    float *y = op->y;
    for (size_t i = 0; i < op->shape.batch * shape_size(out); i++) {
        const size_t k = i % out.c, pixel = i / out.c;
        const double sum = forward_sum(&plain, pixel / shape_pixels(out), pixel / out.w % out.h, pixel % out.w, k);
        const double scaled = sum * (op->scale ? op->scale[k] : 1) + (op->bias ? op->bias[k] : 0);
        const double total = scaled + (residual ? residual[i] : 0);
        if (op->preactivation)
            ((float *)op->preactivation)[i] = (float)total;
        y[i] = (float)reference_activation(op->activation, op->preactivation ? (float)total : total);
    }
    if (op->moments) {
        const MomentsOp moments = {.batch = op->shape.batch, .shape = out, .x = y, .moments = op->moments};
        device->operations.moments(device, &moments);
    }
}

static double data_gradient_sum(const ConvDataGradientOp *op, size_t n, size_t iy, size_t ix, size_t c) {
    const ConvShape *s = &op->shape;
    const size_t channels = s->in.c / s->groups, filters = s->out.c / s->groups;
    const size_t first_filter = c / channels * filters, filter_size = weights_start(s, 1, 0, 0);
    double sum = 0;
    for (size_t ky = 0; ky < s->kernel.h; ky++) {
        const size_t oy = (iy - input_row(s, 0, ky)) / s->stride.h;
        if (oy >= s->out.h || input_row(s, oy, ky) != iy)
            continue;
        for (size_t kx = 0; kx < s->kernel.w; kx++) {
            const size_t ox = (ix - input_column(s, 0, kx)) / s->stride.w;
            if (ox >= s->out.w || input_column(s, ox, kx) != ix)
                continue;
            const float *dy = (const float *)op->dy + pixel_start(s->out, n, oy, ox) + first_filter;
            const float *weights = op->weights + weights_start(s, first_filter, ky, kx) + c % channels;
            for (size_t k = 0; k < filters; k++)
                sum += (double)dy[k] * weights[k * filter_size];
        }
    }
    return sum;
}

static void plain_data_gradient(const ConvDataGradientOp *op) {
    const Shape in = op->shape.in;
    float *dx = op->dx;
    for (size_t i = 0; i < op->shape.batch * shape_size(in); i++) {
        const size_t pixel = i / in.c;
        const double sum = data_gradient_sum(op, pixel / shape_pixels(in), pixel / in.w % in.h, pixel % in.w, i % in.c);
        dx[i] = (float)(sum + (op->accumulate ? dx[i] : 0));
    }
}

// The fused operations, one after another.
static void fused_gradients(Device *device, ConvDataGradientOp op, FusedGradients fused) {
    const ConvShape *s = &op.shape;
    float *dy = (float *)op.workspace + s->batch * shape_size(s->in);
    if (fused.y) {
        reference_norm_backward(device, &(NormBackwardOp){s->batch, s->out, fused.y, .dy = op.dy,
                                                          .coefficients = fused.y_coefficients, .dx = dy,
                                                          .means = (float *)fused.y_means, .has_means = true});
        op.dy = dy;
    }
    const void *x = normalised_input(device, s, fused.x, fused.x_norm, op.workspace);
    reference_conv_weight_gradient(device,
                                   &(ConvWeightGradientOp){*s, .x = x, .dy = op.dy, .dweights = fused.dweights,
                                                           .dbias = fused.dbias, .accumulate = fused.accumulate});
    plain_data_gradient(&op);
    if (fused.x_norm.coefficients)
        reference_norm_backward(
            device,
            &(NormBackwardOp){s->batch, s->in, fused.x, .dy = op.dx, .coefficients = fused.x_norm.coefficients,
                              .activation = fused.x_norm.activation, .accumulate = fused.accumulate, .dresidual = op.dx,
                              .dgamma = fused.dgamma, .dbeta = fused.dbeta, .means = fused.x_means});
}

void reference_conv_data_gradient(Device *device, const ConvDataGradientOp *op) {
    if (op->fused)
        fused_gradients(device, *op, *op->fused);
    else
        plain_data_gradient(op);
}

static double weight_gradient_sum(const ConvWeightGradientOp *op, size_t k, size_t ky, size_t kx, size_t c) {
    const ConvShape *s = &op->shape;
    const float *x = (const float *)op->x + first_channel(s, k) + c;
    const float *dy = (const float *)op->dy + k;
    double sum = 0;
    for (size_t n = 0; n < s->batch; n++) {
        for (size_t oy = 0; oy < s->out.h; oy++) {
            for (size_t ox = 0; ox < s->out.w; ox++) {
                const size_t iy = input_row(s, oy, ky), ix = input_column(s, ox, kx);
                if (iy < s->in.h && ix < s->in.w)
                    sum += (double)x[pixel_start(s->in, n, iy, ix)] * dy[pixel_start(s->out, n, oy, ox)];
            }
        }
    }
    return sum;
}

void reference_conv_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    (void)device;
    const ConvShape *s = &op->shape;
    const size_t channels = s->in.c / s->groups;
    for (size_t i = 0; i < conv_weight_count(s); i++) {
        const size_t tap = i / channels, row = tap / s->kernel.w;
        const double sum =
            weight_gradient_sum(op, row / s->kernel.h, row % s->kernel.h, tap % s->kernel.w, i % channels);
        op->dweights[i] = (float)(sum + (op->accumulate ? op->dweights[i] : 0));
    }
    const float *dy = op->dy;
    for (size_t k = 0; op->dbias && k < s->out.c; k++) {
        double sum = op->accumulate ? op->dbias[k] : 0;
        for (size_t pixel = 0; pixel < s->batch * shape_pixels(s->out); pixel++)
            sum += dy[pixel * s->out.c + k];
        op->dbias[k] = (float)sum;
    }
}

size_t reference_conv_algorithms(Device *device, const ConvShape *shape, ConvPass pass,
                                 ConvAlgorithm out[MAX_CONV_ALGORITHMS]) {
    (void)pass;
    out[0] = (ConvAlgorithm){.name = "reference",
                             .tolerance = 1e-7F,
                             .deterministic = true,
                             .fuses = device->operations.conv_fusions(shape).norms};
    if (out[0].fuses)
        out[0].workspace_bytes = shape->batch * (shape_size(shape->in) + shape_size(shape->out)) * sizeof(float);
    return 1;
}

static Fusible fuse_all(const ConvShape *shape) {
    (void)shape;
    return (Fusible){true, SIZE_MAX};
}

void reference_fuse_convolutions(Device *device) {
    device->operations.conv_fusions = fuse_all;
}
