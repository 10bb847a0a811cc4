#include "cpu/kernels/algorithm.h"

#include "cpu/kernels/activations.h"

void sweep_complete(const SweepJob *job, size_t part, size_t offset, size_t pixels, Range channels) {
    const Activation activation = job->activation;
    float *const result = job->result, *const preactivation = job->preactivation;
    for (size_t pixel = 0; activation.kind != ACTIVATION_NONE && pixel < pixels; pixel++)
        for (size_t c = channels.first; c < range_end(channels); c += LANES) {
            const size_t at = offset + pixel * job->sweep.result.c + c, left = range_end(channels) - c;
            const Vec x = load_up_to(result + at, left);
            if (preactivation)
                store_up_to(preactivation + at, x, left);
            store_up_to(result + at, activation_value(activation, x), left);
        }
    channel_sums_add(job->sums, part, result + offset, pixels, channels);
}
