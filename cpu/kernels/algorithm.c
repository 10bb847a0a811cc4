#include "cpu/kernels/algorithm.h"

#include "cpu/kernels/activations.h"
#include "cpu/kernels/streaming.h"

void sweep_complete(const SweepJob *job, size_t part, size_t offset, size_t pixels, Range channels) {
    const size_t stride = job->sweep.result.c;
    const bool whole = channels.count == stride; // the pixels are then one run
    const size_t runs = whole ? 1 : pixels, count = whole ? pixels * stride : channels.count;
    for (size_t run = 0; job->activation.kind != ACTIVATION_NONE && run < runs; run++) {
        const size_t at = offset + run * stride + channels.first;
        float *y = job->activated + at;
        activate_floats(job->activation, job->result + at, y, count, false, y + (whole ? AHEAD_FLOATS : 4 * stride));
    }
    if (job->sums.all)
        channel_sums_add(job->sums, part, job->activated + offset, pixels, channels);
}
