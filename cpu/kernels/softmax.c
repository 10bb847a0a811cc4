#include "cpu/kernels/softmax.h"

#include "cpu/kernels/operations.h"
#include "cpu/kernels/vector_math.h"

double softmax_row(const float *x, size_t count, float *y) {
    float largest = x[0];
    for (size_t i = 1; i < count; i++)
        largest = x[i] > largest ? x[i] : largest;
    for (size_t i = 0; i < count; i += LANES)
        store_up_to(y + i, exponential(load_up_to(x + i, count - i) - largest), count - i);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += y[i];
    for (size_t i = 0; i < count; i += LANES)
        store_up_to(y + i, load_up_to(y + i, count - i) * (float)(1 / sum), count - i);
    return largest + log(sum);
}

static void softmax_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const SoftmaxOp *op = context;
    for (size_t i = pixels.first; i < range_end(pixels); i++)
        softmax_row((const float *)op->x + i * op->channels, op->channels, (float *)op->y + i * op->channels);
}

void softmax(Device *device, const SoftmaxOp *op) {
    run_rows(cpu_of(device), op->pixels, LANES * op->channels, softmax_rows, op);
}

static void softmax_backward_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const SoftmaxBackwardOp *op = context;
    const size_t channels = op->channels;
    for (size_t i = pixels.first; i < range_end(pixels); i++) {
        const float *y = (const float *)op->y + i * channels, *dy = (const float *)op->dy + i * channels;
        double mean = 0;
        for (size_t c = 0; c < channels; c++)
            mean += (double)y[c] * dy[c];
        for (size_t c = 0; c < channels; c += LANES) {
            const size_t left = channels - c;
            store_up_to((float *)op->dx + i * channels + c,
                        load_up_to(y + c, left) * (load_up_to(dy + c, left) - (float)mean), left);
        }
    }
}

void softmax_backward(Device *device, const SoftmaxBackwardOp *op) {
    run_rows(cpu_of(device), op->pixels, LANES * op->channels, softmax_backward_rows, op);
}
