#include "layers/tuner/bench.h"

#include "base/clock.h"
#include "base/random.h"
#include "layers/elements.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)BENCH_Y == PASS_FORWARD && (int)BENCH_X == PASS_DATA_GRADIENT &&
                   (int)BENCH_WEIGHTS == PASS_WEIGHT_GRADIENT,
               "pass i writes tensor i");

enum { PERIOD = 65521 }; // of the made-up values: a prime, so that it lines up with no row

// Has mean 0, and is exact in bfloat16.
static float made_up_value(BenchTensor tensor, size_t index) {
    return ((float)(random_bits(tensor, index % PERIOD) >> 56) - 127.5F) / 128;
}

static size_t count_of(const Bench *bench, BenchTensor tensor) {
    if (tensor == BENCH_WEIGHTS)
        return conv_weight_count(&bench->shape);
    return bench->shape.batch * shape_size(tensor == BENCH_X ? bench->shape.in : bench->shape.out);
}

static size_t element_bytes_of(const Bench *bench, BenchTensor tensor) {
    return tensor == BENCH_WEIGHTS ? sizeof(float) : bench->device->element_bytes;
}

static size_t bytes_of(const Bench *bench, BenchTensor tensor) {
    return count_of(bench, tensor) * element_bytes_of(bench, tensor);
}

static BenchTensor result_of(const Bench *bench) {
    return (BenchTensor)bench->problem->pass;
}

bool bench_select(Bench *bench, const ConvProblem *problem, size_t records) {
    bench->problem = problem;
    bench->shape = problem->shape;
    bench->shape.batch = records;
    memcpy(bench->candidates, problem->candidates, sizeof bench->candidates);
    if (records == problem->shape.batch)
        return true;
    ConvAlgorithm offered[MAX_CONV_ALGORITHMS];
    const size_t count =
        bench->device->operations.conv_algorithms(bench->device, &bench->shape, problem->pass, offered);
    uint32_t found = 0;
    for (size_t i = 0; i < problem->count; i++)
        for (size_t k = 0; k < count; k++)
            if (strcmp(offered[k].name, problem->candidates[i].name) == 0) {
                bench->candidates[i] = offered[k];
                found |= candidate_bit(i);
            }
    return (problem->wanted & ~found) == 0;
}

static bool reserve(Bench *bench, size_t bytes, Error *error) {
    if (bytes <= bench->bytes)
        return true;
    bench_free(bench);
    bench->memory = bench->device->runtime.allocate(bench->device, bytes, error);
    if (!bench->memory)
        return false;
    bench->bytes = bytes;
    bench->device->runtime.zero(bench->device, bench->memory, bytes); // or the first candidate pays for fresh pages
    return true;
}

// Uploads one period, and doubles it on the device.
static void fill_tensor(Bench *bench, BenchTensor tensor, float period[PERIOD]) {
    const size_t count = min_size(count_of(bench, tensor), PERIOD), bytes = bytes_of(bench, tensor);
    for (size_t i = 0; i < count; i++)
        period[i] = made_up_value(tensor, i);
    elements_from_floats(period, count, element_bytes_of(bench, tensor));
    size_t filled = count * element_bytes_of(bench, tensor);
    char *start = bench->tensors[tensor];
    bench->device->runtime.upload(bench->device, start, period, filled);
    for (; filled < bytes; filled *= 2)
        bench->device->runtime.copy(bench->device, start + filled, start, min_size(filled, bytes - filled));
}

bool bench_fill(Bench *bench, Error *error) {
    size_t offsets[BENCH_TENSORS], bytes = round_up(2 * bench->shape.out.c * sizeof(float), DEVICE_ALIGNMENT);
    for (BenchTensor tensor = 0; tensor < BENCH_TENSORS; tensor++) {
        offsets[tensor] = bytes;
        bytes += round_up(bytes_of(bench, tensor), DEVICE_ALIGNMENT);
    }
    size_t workspace_bytes = 0;
    for (size_t i = 0; i < bench->problem->count; i++)
        if (set_has(bench->problem->wanted, i))
            workspace_bytes = max_size(workspace_bytes, bench->candidates[i].workspace_bytes);
    if (!reserve(bench, bytes + workspace_bytes, error))
        return false;
    float *period = malloc(PERIOD * sizeof *period);
    if (!period)
        return fail_memory(error);
    bench->moments = bench->memory;
    bench->workspace = bench->memory + bytes;
    for (BenchTensor tensor = 0; tensor < BENCH_TENSORS; tensor++) {
        bench->tensors[tensor] = bench->memory + offsets[tensor];
        if (tensor != result_of(bench))
            fill_tensor(bench, tensor, period);
    }
    free(period);
    return true;
}

void bench_free(Bench *bench) {
    if (bench->memory)
        bench->device->runtime.release(bench->device, bench->memory);
    bench->memory = NULL;
    bench->bytes = 0;
}

static void run(const Bench *bench, uint32_t algorithm) {
    Device *device = bench->device;
    void *x = bench->tensors[BENCH_X], *y = bench->tensors[BENCH_Y];
    float *weights = (float *)bench->tensors[BENCH_WEIGHTS];
    float *moments = bench->problem->moments ? (float *)bench->moments : NULL;
    if (bench->problem->pass == PASS_FORWARD)
        device->operations.conv_forward(device, &(ConvForwardOp){bench->shape, algorithm, bench->workspace, x, weights,
                                                                 .y = y, .moments = moments});
    else if (bench->problem->pass == PASS_DATA_GRADIENT)
        device->operations.conv_data_gradient(
            device, &(ConvDataGradientOp){bench->shape, algorithm, bench->workspace, y, weights, .dx = x});
    else
        device->operations.conv_weight_gradient(
            device, &(ConvWeightGradientOp){bench->shape, algorithm, bench->workspace, x, y, .dweights = weights});
}

bool bench_time(Bench *bench, size_t candidate, size_t runs, double *seconds, Error *error) {
    Device *device = bench->device;
    device->runtime.zero(device, bench->tensors[result_of(bench)], bytes_of(bench, result_of(bench)));
    if (!device->runtime.synchronize(device, error))
        return false;
    const double start = clock_seconds();
    for (size_t i = 0; i < runs; i++)
        run(bench, bench->candidates[candidate].id);
    if (!device->runtime.synchronize(device, error))
        return fail_within(error, "while timing %s for %s", bench->candidates[candidate].name, bench->problem->name);
    *seconds = fmax((clock_seconds() - start) / (double)runs, 1e-9);
    return true;
}

static size_t sample_count(const Bench *bench) {
    return min_size(count_of(bench, result_of(bench)), BENCH_SAMPLE_VALUES);
}

// Where in the result a sample's value comes from.
static size_t sampled_index(const Bench *bench, size_t index) {
    const size_t skipped = count_of(bench, result_of(bench)) - sample_count(bench);
    return index + skipped * (index / BENCH_PIECE_VALUES) / (BENCH_PIECES - 1);
}

void bench_sample(Bench *bench, size_t candidate, Sample *sample) {
    const size_t count = sample_count(bench), element_bytes = element_bytes_of(bench, result_of(bench));
    sample->candidate = candidate;
    for (size_t first = 0; first < count; first += BENCH_PIECE_VALUES) {
        const size_t values = min_size(count - first, BENCH_PIECE_VALUES);
        const char *piece = bench->tensors[result_of(bench)] + sampled_index(bench, first) * element_bytes;
        bench->device->runtime.download(bench->device, sample->values + first, piece, values * element_bytes);
        elements_to_floats(sample->values + first, values, element_bytes);
    }
}

// The value of x that an output and a weight of its filter meet at; SIZE_MAX in the padding.
static size_t input_index(const ConvShape *s, size_t output, size_t tap) {
    const size_t channels = s->in.c / s->groups, pixel = output / s->out.c;
    const size_t group = output % s->out.c / (s->out.c / s->groups), record = pixel / shape_pixels(s->out);
    const size_t row =
        pixel / s->out.w % s->out.h * s->stride.h + tap / channels / s->kernel.w * s->dilation.h - s->pad.h;
    const size_t column = pixel % s->out.w * s->stride.w + tap / channels % s->kernel.w * s->dilation.w - s->pad.w;
    if (row >= s->in.h || column >= s->in.w) // also those below 0, which wrap round
        return SIZE_MAX;
    return ((record * s->in.h + row) * s->in.w + column) * s->in.c + group * channels + tap % channels;
}

// One value of the result, by the definition: every product y·x·weight that holds it, without it.
static double exact_value(const Bench *bench, size_t index) {
    const ConvShape *s = &bench->shape;
    const BenchTensor result = result_of(bench);
    const size_t channels = s->in.c / s->groups, taps = s->kernel.h * s->kernel.w * channels;
    // Outputs and taps to visit, as first, end and step.
    size_t outputs[] = {index, index + 1, 1}, tap_range[] = {0, taps, 1};
    if (result == BENCH_X) {
        const size_t first = index / shape_size(s->in) * shape_size(s->out);
        memcpy(outputs, (size_t[]){first, first + shape_size(s->out), 1}, sizeof outputs);
        memcpy(tap_range, (size_t[]){index % s->in.c % channels, taps, channels}, sizeof tap_range);
    } else if (result == BENCH_WEIGHTS) {
        memcpy(outputs, (size_t[]){index / taps, count_of(bench, BENCH_Y), s->out.c}, sizeof outputs);
        memcpy(tap_range, (size_t[]){index % taps, taps, taps}, sizeof tap_range);
    }
    double sum = 0;
    for (size_t output = outputs[0]; output < outputs[1]; output += outputs[2])
        for (size_t tap = tap_range[0]; tap < tap_range[1]; tap += tap_range[2]) {
            const size_t at[BENCH_TENSORS] = {output, input_index(s, output, tap), output % s->out.c * taps + tap};
            if (at[BENCH_X] == SIZE_MAX || at[result] != index)
                continue;
            double product = 1;
            for (BenchTensor tensor = 0; tensor < BENCH_TENSORS; tensor++)
                product *= tensor == result ? 1 : made_up_value(tensor, at[tensor]);
            sum += product;
        }
    return sum;
}

const Sample *bench_find_wrong(const Bench *bench, const Sample *a, const Sample *b) {
    float largest = 0, difference = 0;
    size_t worst = 0;
    for (size_t i = 0; i < sample_count(bench); i++) {
        if (!isfinite(a->values[i]) || !isfinite(b->values[i]))
            return isfinite(a->values[i]) ? b : a;
        largest = fmaxf(largest, fabsf(a->values[i]));
        if (fabsf(a->values[i] - b->values[i]) > difference) {
            difference = fabsf(a->values[i] - b->values[i]);
            worst = i;
        }
    }
    // The tolerances refer to the largest of all outputs, which a sample may miss by a factor of about two.
    const float tolerance = bench->candidates[a->candidate].tolerance + bench->candidates[b->candidate].tolerance;
    if (difference <= 2 * tolerance * largest)
        return NULL;
    const double exact = exact_value(bench, sampled_index(bench, worst));
    return fabs(a->values[worst] - exact) > fabs(b->values[worst] - exact) ? a : b;
}
