#include "plan/tuner/bench.h"

#include "base/random.h"
#include "plan/elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)BENCH_Y == PASS_FORWARD && (int)BENCH_X == PASS_DATA_GRADIENT &&
                   (int)BENCH_WEIGHTS == PASS_WEIGHT_GRADIENT,
               "pass i writes tensor i");

// Has mean 0, and is exact in bfloat16.
static float made_up_value(BenchTensor tensor, size_t index) {
    return ((float)(random_bits(tensor, index) >> 56) - 127.5F) / 128;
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

Bench bench_on(Device *device, size_t byte_limit) {
    return (Bench){.device = device,
                   .byte_limit = byte_limit ? byte_limit : SIZE_MAX,
                   .first_overhead = device->runtime.overhead_bytes(device)};
}

size_t bench_room(const Bench *bench) {
    const size_t overhead = max_size(bench->device->runtime.overhead_bytes(bench->device), bench->first_overhead);
    return bench->byte_limit - min_size(overhead - bench->first_overhead, bench->byte_limit);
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

static void release(Bench *bench) {
    if (bench->memory)
        bench->device->runtime.release(bench->device, bench->memory);
    bench->memory = NULL;
    bench->bytes = 0;
}

static bool reserve(Bench *bench, size_t bytes, Error *error) {
    if (bytes <= bench->bytes && bench->bytes <= bench_room(bench))
        return true;
    release(bench);
    bench->memory = bench->device->runtime.allocate(bench->device, bytes, error);
    if (!bench->memory)
        return false;
    bench->bytes = bytes;
    bench->device->runtime.zero(bench->device, bench->memory, bytes); // or the first candidate pays for fresh pages
    return true;
}

// Uploads one period, and doubles it on the device.
static void fill_tensor(Bench *bench, BenchTensor tensor) {
    float *period = bench->periods[tensor];
    const size_t count = min_size(count_of(bench, tensor), INPUT_PERIOD), bytes = bytes_of(bench, tensor);
    for (size_t i = 0; i < count; i++)
        period[i] = made_up_value(tensor, i);
    elements_from_floats(period, count, element_bytes_of(bench, tensor));
    size_t filled = count * element_bytes_of(bench, tensor);
    char *start = bench->tensors[tensor];
    bench->device->runtime.upload(bench->device, start, period, filled);
    bench->device->runtime.download(bench->device, period, start, filled);
    elements_to_floats(period, count, element_bytes_of(bench, tensor));
    for (; filled < bytes; filled *= 2)
        bench->device->runtime.copy(bench->device, start + filled, start, min_size(filled, bytes - filled));
}

// Offsets in the bench's memory. The moments come first.
typedef struct {
    size_t bias, tensors[BENCH_TENSORS], narrow_weights, workspace;
} Layout;

static size_t narrow_count(const Bench *bench) {
    return bench->problem->narrow ? round_up(count_of(bench, BENCH_WEIGHTS), PARAMETER_ALIGNMENT) : 0;
}

static Layout layout_of(const Bench *bench) {
    const size_t channel_bytes = round_up(bench->shape.out.c * sizeof(float), DEVICE_ALIGNMENT);
    Layout layout = {.bias = 2 * channel_bytes};
    size_t end = 3 * channel_bytes;
    for (BenchTensor tensor = 0; tensor < BENCH_TENSORS; tensor++) {
        layout.tensors[tensor] = end;
        end += round_up(bytes_of(bench, tensor), DEVICE_ALIGNMENT);
    }
    layout.narrow_weights = end;
    layout.workspace = end + round_up(narrow_count(bench) * bench->device->element_bytes, DEVICE_ALIGNMENT);
    return layout;
}

uint32_t bench_fitting(const Bench *bench) {
    const size_t room = bench_room(bench), tensors = layout_of(bench).workspace;
    uint32_t set = 0;
    for (size_t i = 0; i < bench->problem->count; i++)
        set |= tensors + bench->candidates[i].workspace_bytes <= room ? candidate_bit(i) : 0;
    return set;
}

bool bench_fill(Bench *bench, uint32_t candidates, Error *error) {
    Device *device = bench->device;
    const Layout layout = layout_of(bench);
    size_t workspace_bytes = 0, prepared_bytes = 0;
    for (size_t i = 0; i < bench->problem->count; i++)
        if (set_has(candidates, i)) {
            workspace_bytes = max_size(workspace_bytes, bench->candidates[i].workspace_bytes);
            prepared_bytes =
                max_size(prepared_bytes, bench->problem->prepared ? bench->candidates[i].prepared_bytes : 0);
        }
    if (prepared_bytes)
        workspace_bytes = round_up(workspace_bytes, DEVICE_ALIGNMENT);
    if (!reserve(bench, layout.workspace + workspace_bytes + prepared_bytes, error))
        return false;
    bench->periods = bench->periods ? bench->periods : malloc(BENCH_TENSORS * sizeof *bench->periods);
    if (!bench->periods)
        return fail_memory(error);
    bench->moments = bench->problem->moments ? bench->memory : NULL;
    bench->bias = bench->problem->epilogue ? bench->memory + layout.bias : NULL;
    bench->narrow_weights = bench->problem->narrow ? bench->memory + layout.narrow_weights : NULL;
    bench->workspace = bench->memory + layout.workspace;
    bench->prepared = prepared_bytes ? bench->workspace + workspace_bytes : NULL;
    for (BenchTensor tensor = 0; tensor < BENCH_TENSORS; tensor++) {
        bench->tensors[tensor] = bench->memory + layout.tensors[tensor];
        if (tensor != result_of(bench))
            fill_tensor(bench, tensor);
    }
    if (bench->bias)
        device->runtime.zero(device, bench->bias, bench->shape.out.c * sizeof(float));
    if (bench->narrow_weights)
        device->operations.narrow(
            device, &(NarrowOp){narrow_count(bench), (float *)bench->tensors[BENCH_WEIGHTS], bench->narrow_weights});
    return true;
}

void bench_close(Bench *bench) {
    release(bench);
    free(bench->periods);
}

typedef struct {
    const Bench *bench;
    uint32_t algorithm;
    bool accumulate, is_prepared;
} Run;

static void run(void *context) {
    const Run *r = context;
    const Bench *bench = r->bench;
    Device *device = bench->device;
    void *x = bench->tensors[BENCH_X], *y = bench->tensors[BENCH_Y];
    float *weights = (float *)bench->tensors[BENCH_WEIGHTS];
    if (bench->problem->pass == PASS_FORWARD)
        device->operations.conv_forward(
            device,
            &(ConvForwardOp){bench->shape, r->algorithm, bench->workspace, x, weights, .bias = (float *)bench->bias,
                             .y = y, .moments = (float *)bench->moments, .narrow_weights = bench->narrow_weights,
                             .prepared = bench->prepared, .is_prepared = r->is_prepared});
    else if (bench->problem->pass == PASS_DATA_GRADIENT)
        device->operations.conv_data_gradient(
            device, &(ConvDataGradientOp){bench->shape, r->algorithm, bench->workspace, y, weights, x, r->accumulate,
                                          .narrow_weights = bench->narrow_weights});
    else
        device->operations.conv_weight_gradient(device,
                                                &(ConvWeightGradientOp){bench->shape, r->algorithm, bench->workspace, x,
                                                                        y, weights, .accumulate = r->accumulate});
}

static bool finish(const Bench *bench, size_t candidate, Error *error) {
    return bench->device->runtime.synchronize(bench->device, error) ||
           fail_within(error, "while trying %s for %s", bench->candidates[candidate].name, bench->problem->name);
}

static bool clear_result(const Bench *bench, Error *error) {
    Device *device = bench->device;
    device->runtime.zero(device, bench->tensors[result_of(bench)], bytes_of(bench, result_of(bench)));
    return device->runtime.synchronize(device, error);
}

bool bench_try(Bench *bench, size_t candidate, Attempt *outcome, Error *error) {
    Device *device = bench->device;
    const uint32_t id = bench->candidates[candidate].id;
    if (!clear_result(bench, error))
        return false;
    *outcome = device->runtime.attempt(device, run, &(Run){bench, id, false, false});
    if (*outcome < ATTEMPT_REFUSED && bench->problem->accumulates) {
        const Attempt adding = device->runtime.attempt(device, run, &(Run){bench, id, true, false});
        *outcome = adding > *outcome ? adding : *outcome;
    }
    return finish(bench, candidate, error);
}

bool bench_time(Bench *bench, size_t candidate, size_t runs, double *seconds, Error *error) {
    Device *device = bench->device;
    const uint32_t id = bench->candidates[candidate].id;
    const bool prepares = bench->prepared && bench->candidates[candidate].prepared_bytes;
    if (prepares)
        run(&(Run){bench, id, false, false});
    if (!clear_result(bench, error))
        return false;
    *seconds = device->runtime.time(device, run, &(Run){bench, id, bench->problem->accumulates, prepares}, runs);
    return finish(bench, candidate, error);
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

// For a value of a sample. After bench_try, a result that accumulates holds it twice.
static ExactValue exact_at(const Bench *bench, size_t place) {
    const PeriodicTensors tensors = {bench->periods[BENCH_X], bench->periods[BENCH_WEIGHTS], bench->periods[BENCH_Y]};
    const ExactValue once = exact_value(&bench->shape, bench->problem->pass, &tensors, sampled_index(bench, place));
    const double times = bench->problem->accumulates ? 2 : 1;
    return (ExactValue){times * once.value, times * once.typical};
}

bool bench_is_plausible(const Bench *bench, const Sample *sample) {
    enum { PLACES = 5 };
    const double tolerance = fmax(2 * bench->candidates[sample->candidate].tolerance, 0.01);
    double largest = 0;
    for (size_t i = 0; i < sample_count(bench); i++)
        largest = fmax(largest, fabsf(sample->values[i]));
    for (size_t i = 0; i < PLACES; i++) {
        const size_t place = (sample_count(bench) - 1) * i / (PLACES - 1);
        const ExactValue exact = exact_at(bench, place);
        if (fabs(sample->values[place] - exact.value) > tolerance * fmax(largest, exact.typical))
            return false;
    }
    return true;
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
    const double exact = exact_at(bench, worst).value;
    return fabs(a->values[worst] - exact) > fabs(b->values[worst] - exact) ? a : b;
}
