#include "device/self_test/trial.h"

#include "base/random.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 4 * DEVICE_ALIGNMENT, NAN_BYTE = 0xff };

// fp32 sums of some thousand terms and short polynomials for exp and the like; two roundings to bf16's 8 bits.
static const double FP32_TOLERANCE = 1e-5, BF16_TOLERANCE = 2 * 0x1p-8;

size_t draw(Trial *trial, size_t lowest, size_t highest) {
    return lowest + random_below(trial->key, trial->draws++, highest - lowest + 1);
}

bool one_in(Trial *trial, size_t times) {
    return draw(trial, 1, times) == 1;
}

float draw_real(Trial *trial, float lowest, float highest) {
    return lowest + (highest - lowest) * random_uniform(trial->key, trial->draws++);
}

size_t draw_channels(Trial *trial) {
    if (one_in(trial, 4))
        return (size_t)8 << draw(trial, 0, 3);
    return draw(trial, 1, one_in(trial, 4) ? 4 : 70);
}

size_t draw_batch(Trial *trial, Shape *shape) {
    const size_t batch = trial->large ? draw(trial, 3, 9) : draw(trial, 1, 5);
    const size_t longest = one_in(trial, 5) ? 1 : 9;
    shape->c = draw_channels(trial) * (trial->large ? draw(trial, 1, 3) : 1);
    shape->h = trial->large ? draw(trial, 13, 27) : draw(trial, 1, longest);
    shape->w = trial->large ? draw(trial, 13, 27) : draw(trial, 1, longest);
    describe(trial, "batch %zu of %zux%zux%zu", batch, shape->c, shape->h, shape->w);
    return batch;
}

// Half of the draws are ReLU-like, since kernels have a path for those.
Activation draw_activation(Trial *trial, bool in_turn) {
    static const char *const names[] = {ACTIVATION_NAMES};
    const size_t last = one_in(trial, 2) ? ACTIVATION_LEAKY_RELU : ACTIVATION_COUNT - 1;
    const ActivationKind kind = in_turn ? trial->index % ACTIVATION_COUNT : draw(trial, 0, last);
    describe(trial, "activation %s", names[kind]);
    return (Activation){kind, draw_real(trial, 0.01F, 0.5F)};
}

bool draw_accumulate(Trial *trial) {
    const bool accumulate = one_in(trial, 2);
    describe(trial, accumulate ? "accumulating" : "overwriting");
    return accumulate;
}

float *put_totals(Trial *trial, const char *name, size_t count, size_t terms, bool accumulate) {
    const float typical = sqrtf((float)terms);
    float *totals =
        put_output(trial, name, TYPE_FLOAT, accumulate ? draw_values(trial, count, 0, typical) : NULL, count);
    bound_of(trial, totals)->floor = typical;
    return totals;
}

void *put_preactivation(Trial *trial, Activation activation, size_t count) {
    return activation_is_relu_like(activation) || one_in(trial, 2) ? NULL
                                                                   : put_result(trial, "preactivation", NULL, count);
}

void describe(Trial *trial, const char *format, ...) {
    char part[sizeof trial->description];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    const size_t used = strlen(trial->description);
    const int room = (int)(sizeof trial->description - used);
    snprintf(trial->description + used, (size_t)room, "%s%.*s", used ? ", " : "", room, part);
}

void *host_memory(Trial *trial, size_t count, size_t size) {
    assert(trial->block_count < TRIAL_MAX_BLOCKS);
    void *memory = allocated_or_fail(calloc(max_size(count, 1), size), trial->error);
    if (!memory)
        longjmp(trial->out_of_memory, 1);
    trial->blocks[trial->block_count++] = memory;
    return memory;
}

static uint16_t to_bf16(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float from_bf16(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float storable(const Trial *trial, float value) {
    return trial->coarse ? from_bf16(to_bf16(value)) : value;
}

float *draw_values(Trial *trial, size_t count, float centre, float radius) {
    float *values = host_memory(trial, count, sizeof *values);
    const uint64_t key = random_bits(trial->key, trial->draws++);
    for (size_t i = 0; i < count; i++)
        values[i] = storable(trial, centre + radius * ((float)random_bits32(key, (uint32_t)i) * 0x1p-31F - 1));
    return values;
}

float *draw_sixteenths(Trial *trial, size_t count) {
    float *values = draw_values(trial, count, 0, 2);
    for (size_t i = 0; i < count; i++)
        values[i] = roundf(16 * values[i]) / 16;
    return values;
}

static size_t element_bytes(const Trial *trial, BufferType type) {
    const size_t sizes[] = {
        [TYPE_TENSOR] = trial->device->element_bytes,
        [TYPE_FLOAT] = sizeof(float),
        [TYPE_UINT16] = sizeof(uint16_t),
        [TYPE_TALLY] = sizeof(Tally),
        [TYPE_BYTE] = 1,
    };
    return sizes[type];
}

static bool holds_bf16(const Trial *trial, BufferType type) {
    return type == TYPE_TENSOR && trial->device->element_bytes == sizeof(uint16_t);
}

static size_t block_bytes(const TrialBuffer *buffer) {
    return GUARD_BYTES + buffer->bytes + GUARD_BYTES;
}

static Bound usual_bound(const Trial *trial, BufferType type) {
    if (type == TYPE_TENSOR || type == TYPE_FLOAT || type == TYPE_TALLY)
        return (Bound){type == TYPE_TENSOR && trial->coarse ? BF16_TOLERANCE : FP32_TOLERANCE, 1,
                       type == TYPE_TALLY ? 3 : 1};
    return (Bound){0, 1, 1};
}

static void *put(Trial *trial, const char *name, BufferType type, BufferRole role, const void *values, size_t count) {
    assert(trial->buffer_count < TRIAL_MAX_BUFFERS);
    Device *device = trial->device;
    TrialBuffer *buffer = &trial->buffers[trial->buffer_count++];
    *buffer = (TrialBuffer){.name = name, .type = type, .role = role, .bound = usual_bound(trial, type)};
    buffer->bytes = count * element_bytes(trial, type);
    buffer->before = host_memory(trial, block_bytes(buffer), 1);
    buffer->after = host_memory(trial, block_bytes(buffer), 1);
    buffer->block = device->runtime.allocate(device, block_bytes(buffer), trial->error);
    if (!buffer->block)
        longjmp(trial->out_of_memory, 1);
    uint8_t *data = buffer->before + GUARD_BYTES;
    memset(buffer->before, NAN_BYTE, block_bytes(buffer));
    if (values && holds_bf16(trial, type))
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)data)[i] = to_bf16(((const float *)values)[i]);
    else if (values)
        memcpy(data, values, buffer->bytes);
    else if (trial->repeat)
        memset(data, 0, buffer->bytes);
    device->runtime.upload(device, buffer->block, buffer->before, block_bytes(buffer));
    return buffer->block + GUARD_BYTES;
}

void *put_input(Trial *trial, const char *name, BufferType type, const void *values, size_t count) {
    return put(trial, name, type, ROLE_INPUT, values, count);
}

void *put_output(Trial *trial, const char *name, BufferType type, const void *values, size_t count) {
    return put(trial, name, type, ROLE_OUTPUT, values, count);
}

void *put_scratch(Trial *trial, size_t bytes) {
    return put(trial, "scratch", TYPE_BYTE, ROLE_SCRATCH, NULL, bytes);
}

void *put_random(Trial *trial, const char *name, BufferType type, size_t count, float radius) {
    return put_input(trial, name, type, draw_values(trial, count, 0, radius), count);
}

const float *put_parameters(Trial *trial, const char *name, size_t count, float radius) {
    const size_t skipped = one_in(trial, 3);
    if (skipped)
        describe(trial, "unaligned %s", name);
    return (const float *)put_random(trial, name, TYPE_FLOAT, skipped + count, radius) + skipped;
}

static TrialBuffer *buffer_at(Trial *trial, const void *address) {
    TrialBuffer *buffer = trial->buffers;
    while (buffer->block + GUARD_BYTES != address)
        buffer++;
    return buffer;
}

void *put_result(Trial *trial, const char *name, const void *alias, size_t count) {
    if (!alias)
        return put_output(trial, name, TYPE_TENSOR, NULL, count);
    TrialBuffer *buffer = buffer_at(trial, alias);
    describe(trial, "%s is %s", name, buffer->name);
    buffer->name = name;
    buffer->role = ROLE_OUTPUT;
    return buffer->block + GUARD_BYTES;
}

Bound *bound_of(Trial *trial, const void *address) {
    return &buffer_at(trial, address)->bound;
}

bool trial_run(Trial *trial, Case *run, Error *error) {
    trial->error = error;
    if (setjmp(trial->out_of_memory))
        return false;
    run(trial);
    Device *device = trial->device;
    for (size_t i = 0; i < trial->buffer_count; i++)
        device->runtime.download(device, trial->buffers[i].after, trial->buffers[i].block,
                                 block_bytes(&trial->buffers[i]));
    return device->runtime.synchronize(device, error);
}

void trial_free(Trial *trial) {
    for (size_t i = 0; i < trial->buffer_count; i++)
        if (trial->buffers[i].block)
            trial->device->runtime.release(trial->device, trial->buffers[i].block);
    for (size_t i = 0; i < trial->block_count; i++)
        free(trial->blocks[i]);
    trial->buffer_count = trial->block_count = 0;
}

static double value_at(const Trial *trial, const TrialBuffer *buffer, size_t i) {
    const void *data = buffer->after + GUARD_BYTES;
    const Tally *tally = data;
    switch (buffer->type) {
    case TYPE_UINT16:
        return ((const uint16_t *)data)[i];
    case TYPE_BYTE:
        return ((const uint8_t *)data)[i];
    case TYPE_TALLY:
        return i == 0 ? tally->sum : i == 1 ? tally->count : (double)tally->first_bad_step;
    default:
        return holds_bf16(trial, buffer->type) ? from_bf16(((const uint16_t *)data)[i]) : ((const float *)data)[i];
    }
}

static void compare_output(const Trial *expected, const Trial *actual, size_t index, Comparison *verdict) {
    const TrialBuffer *want = &expected->buffers[index], *got = &actual->buffers[index];
    const Bound bound = got->bound;
    const size_t count = got->type == TYPE_TALLY ? 3 : got->bytes / element_bytes(actual, got->type);
    for (size_t start = 0; start < count; start += count / bound.rows) {
        double largest = bound.floor, worst = 0;
        size_t place = start;
        for (size_t i = start; i < start + count / bound.rows; i++) {
            const double a = value_at(expected, want, i), b = value_at(actual, got, i);
            const bool same = a == b || (isnan(a) && isnan(b));
            const double error = same ? 0 : isfinite(a - b) ? fabs(a - b) : INFINITY;
            if (fabs(a) > largest && isfinite(a))
                largest = fabs(a);
            if (error > worst) {
                worst = error;
                place = i;
            }
        }
        if (bound.tolerance > 0)
            verdict->error = fmax(verdict->error, worst / (bound.tolerance * largest));
        if (worst > bound.tolerance * largest && !verdict->fault[0])
            snprintf(verdict->fault, sizeof verdict->fault, "%s[%zu] of %zu is %.8g, not %.8g: error %.2g, bound %.2g",
                     got->name, place, count, value_at(actual, got, place), value_at(expected, want, place),
                     worst / largest, bound.tolerance);
    }
}

static const char *damage(const TrialBuffer *buffer) {
    const size_t end = GUARD_BYTES + buffer->bytes;
    if (memcmp(buffer->before, buffer->after, GUARD_BYTES) != 0)
        return "was written before its start";
    if (memcmp(buffer->before + end, buffer->after + end, GUARD_BYTES) != 0)
        return "was written past its end";
    if (buffer->role == ROLE_INPUT && memcmp(buffer->before, buffer->after, end) != 0)
        return "is an input, but was changed";
    return NULL;
}

Comparison trial_compare(const Trial *expected, const Trial *actual, bool exact) {
    assert(expected->buffer_count == actual->buffer_count);
    Comparison verdict = {0};
    if (actual->fault)
        snprintf(verdict.fault, sizeof verdict.fault, "%s", actual->fault);
    for (size_t i = 0; i < actual->buffer_count && !verdict.fault[0]; i++) {
        const TrialBuffer *buffer = &actual->buffers[i];
        const char *fault = damage(buffer);
        if (!fault && exact && buffer->role == ROLE_OUTPUT &&
            memcmp(expected->buffers[i].after, buffer->after, block_bytes(buffer)) != 0)
            fault = "has other bits in a second run";
        if (fault)
            snprintf(verdict.fault, sizeof verdict.fault, "%s %s", buffer->name, fault);
        else if (buffer->role == ROLE_OUTPUT && !exact)
            compare_output(expected, actual, i, &verdict);
    }
    return verdict;
}
