// Operations in which each element stands alone.
#include "base/random.h"
#include "cpu/kernels/activations.h"
#include "cpu/kernels/operations.h"

// y = f(a, b), over `count` floats.
typedef struct {
    size_t count, tasks;
    const float *a, *b;
    float *y;
    Activation activation;
} Elements;

INLINE void map(const Elements *elements, size_t task, Vec (*f)(Activation, Vec a, Vec b)) {
    const Elements e = *elements;
    const Range vectors = range_part(divide_up(e.count, LANES), e.tasks, task);
    for (size_t i = vectors.first * LANES; i < range_end(vectors) * LANES; i += LANES) {
        const size_t left = e.count - i;
        store_up_to(e.y + i, f(e.activation, load_up_to(e.a + i, left), load_up_to(e.b + i, left)), left);
    }
}

static void run(Device *device, Task task, Elements elements) {
    elements.tasks = light_task_count(cpu_of(device), elements.count, 1);
    workers_run(cpu_of(device)->workers, elements.tasks, task, &elements);
}

INLINE Vec activated(Activation activation, Vec x, Vec unused) {
    (void)unused;
    return activation_value(activation, x);
}

INLINE Vec sum(Activation unused, Vec a, Vec b) {
    (void)unused;
    return a + b;
}

static void activate_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    map(context, task, activated);
}

static void activate_backward_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    map(context, task, activation_gradient);
}

static void add_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    map(context, task, sum);
}

void activate(Device *device, const ActivateOp *op) {
    run(device, activate_task,
        (Elements){.count = op->count, .a = op->x, .b = op->x, .y = op->y, .activation = op->activation});
}

void activate_backward(Device *device, const ActivateBackwardOp *op) {
    run(device, activate_backward_task,
        (Elements){.count = op->count, .a = op->saved, .b = op->dy, .y = op->dx, .activation = op->activation});
}

void add(Device *device, const AddOp *op) {
    run(device, add_task, (Elements){.count = op->count, .a = op->a, .b = op->b, .y = op->y});
}

static void dropout_rows(const void *context, Range records, size_t thread) {
    (void)thread;
    const DropoutOp op = *(const DropoutOp *)context;
    const uint32_t threshold = (uint32_t)((double)op.rate * 4294967296.0);
    const float scale = 1 / (1 - op.rate);
    for (size_t n = records.first; n < range_end(records); n++) {
        const uint64_t key = random_bits(random_bits(op.key, op.state->step), op.state->first_position + op.first + n);
        for (size_t i = 0; i < op.size; i += LANES) {
            int32_t kept[LANES];
            for (uint32_t lane = 0; lane < LANES; lane++) // the compiler vectorises this
                kept[lane] = -(random_bits32(key, (uint32_t)i + lane) >= threshold);
            IntVec mask;
            memcpy(&mask, kept, sizeof mask);
            const Vec x = load_up_to((const float *)op.x + n * op.size + i, op.size - i);
            store_up_to((float *)op.y + n * op.size + i, choose(mask, x * scale, splat(0)), op.size - i);
        }
    }
}

void dropout(Device *device, const DropoutOp *op) {
    run_rows(cpu_of(device), op->batch, op->size, dropout_rows, op);
}

static void copy_channels_rows(const void *context, Range pixels, size_t thread) {
    (void)thread;
    const CopyChannelsOp op = *(const CopyChannelsOp *)context;
    for (size_t i = pixels.first; i < range_end(pixels); i++)
        copy_floats((float *)op.y + i * op.y_channels + op.y_first,
                    (const float *)op.x + i * op.x_channels + op.x_first, op.count);
}

void copy_channels(Device *device, const CopyChannelsOp *op) {
    run_rows(cpu_of(device), op->pixels, op->count, copy_channels_rows, op);
}
