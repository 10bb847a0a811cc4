// Losses and accuracy. Threads work out each record's term; the terms are then tallied in order.
#include "cpu/kernels/operations.h"
#include "cpu/kernels/softmax.h"

static size_t term_floats(size_t batch) {
    return round_up(batch * sizeof(double) / sizeof(float), LINE_FLOATS);
}

// Each record's term as a double, then three rows for each thread.
size_t head_scratch(Device *device, size_t batch, Shape shape) {
    const size_t rows = cpu_of(device)->threads * 3;
    return (term_floats(batch) + rows * round_up(shape_size(shape), LINE_FLOATS)) * sizeof(float);
}

// One record, in C,H,W order.
typedef struct {
    size_t size;
    float *x, *target, *gradient;
} Record;

static bool counts(const Head *head, size_t n) {
    const bool ignored = head->ignores && head->target.classes && head->target.classes[n].label == head->ignore_label;
    return head->first + n < head->state->valid && !ignored;
}

static void flatten(Shape shape, const float *from, float *to) {
    for (size_t pixel = 0, pixels = shape_pixels(shape); pixel < pixels; pixel++)
        for (size_t c = 0; c < shape.c; c++)
            to[c * pixels + pixel] = *from++;
}

static void add_class(const Record *record, int32_t label, float share) {
    if ((size_t)label < record->size)
        record->target[label] += share;
}

// With `numeric`, a class for a single output is its number.
static Record read_record(const Head *head, size_t n, size_t thread, bool numeric) {
    const size_t size = shape_size(head->shape), row = round_up(size, LINE_FLOATS);
    float *rows = (float *)head->scratch + term_floats(head->batch) + thread * 3 * row;
    const Record record = {size, rows, rows + row, rows + 2 * row};
    flatten(head->shape, (const float *)head->x + n * size, record.x);
    if (head->target.values) {
        copy_floats(record.target, head->target.values + n * size, size);
    } else if (head->target.tensor) {
        flatten(head->shape, (const float *)head->target.tensor + n * size, record.target);
    } else {
        const ClassLabel class = head->target.classes[n];
        if (numeric && size == 1) {
            record.target[0] = (1 - class.mix) * (float)class.label + class.mix * (float)class.other;
        } else {
            zero_floats(record.target, size);
            add_class(&record, class.label, 1 - class.mix);
            add_class(&record, class.other, class.mix);
        }
    }
    return record;
}

// What a record that counts adds to the count. `weights` may be NULL.
static float record_count(const Head *head, const float *weights, size_t n) {
    return weights && head->target.classes ? label_weight(weights, shape_size(head->shape), head->target.classes[n])
                                           : 1;
}

// With `all`, a record that does not count adds a term of 0, and each adds 1 to the count.
static void tally(const Head *head, const float *weights, bool all) {
    const double *terms = head->scratch;
    for (size_t n = 0; n < head->batch; n++) {
        if (!counts(head, n)) {
            head->tally->count += all;
            continue;
        }
        head->tally->sum += terms[n];
        head->tally->count += all ? 1 : record_count(head, weights, n);
        if (!isfinite((float)terms[n]) && !head->tally->first_bad_step)
            head->tally->first_bad_step = head->state->step + 1;
    }
}

static double softmax_term(const Record *r, float smoothing, const float *weights) {
    const double normaliser = softmax_row(r->x, r->size, r->gradient);
    const float floor = smoothing / (float)r->size;
    double term = 0, mass = 0;
    for (size_t i = 0; i < r->size; i++) {
        r->target[i] = (1 - smoothing) * r->target[i] + floor;
        if (weights)
            r->target[i] *= weights[i];
        term += r->target[i] * (normaliser - r->x[i]);
        mass += r->target[i];
    }
    for (size_t i = 0; i < r->size; i += LANES)
        store_up_to(r->gradient + i,
                    load_up_to(r->gradient + i, r->size - i) * (float)mass - load_up_to(r->target + i, r->size - i),
                    r->size - i);
    return term;
}

static double mse_term(const Record *r) {
    double sum = 0;
    for (size_t i = 0; i < r->size; i++) {
        const float distance = r->x[i] - r->target[i];
        sum += (double)distance * distance;
        r->gradient[i] = 2 * distance / (float)r->size;
    }
    return sum / (double)r->size;
}

static double sigmoid_term(const Record *r) {
    double sum = 0;
    for (size_t i = 0; i < r->size; i++) {
        const float x = r->x[i], small = expf(-fabsf(x));
        sum += (x > 0 ? x : 0) - (double)x * r->target[i] + log1pf(small);
        r->gradient[i] = ((x > 0 ? 1 : small) / (1 + small) - r->target[i]) / (float)r->size;
    }
    return sum / (double)r->size;
}

static double penalty_term(const Record *r, const LossOp *op) {
    double sum = 0;
    for (size_t i = 0; i < r->size; i++) {
        const Penalty penalty = op->class_weights ? weighted_entropy(r->x[i], r->target[i], op->class_weights[i])
                                                  : distance_penalty(op->kind, op->delta, r->x[i] - r->target[i]);
        sum += penalty.value;
        r->gradient[i] = penalty.slope / (float)r->size;
    }
    return sum / (double)r->size;
}

static const float *label_weights(const LossOp *op) {
    return op->kind == LOSS_SOFTMAX ? op->class_weights : NULL;
}

static float record_weight(const LossOp *op) {
    double counted = 0;
    for (size_t n = 0; op->own_mean && n < op->head.batch; n++)
        counted += counts(&op->head, n) ? record_count(&op->head, label_weights(op), n) : 0;
    return counted > 0 ? (float)op->head.batch / (float)counted : 1;
}

static void loss_rows(const void *context, Range records, size_t thread) {
    const LossOp *op = context;
    const Head *head = &op->head;
    const size_t size = shape_size(head->shape), pixels = shape_pixels(head->shape);
    const float weight = record_weight(op), scale = head->state->loss_scales[op->index] * weight;
    for (size_t n = records.first; n < range_end(records); n++) {
        float *dx = op->dx ? (float *)op->dx + n * size : NULL;
        if (!counts(head, n)) {
            if (dx)
                zero_floats(dx, size);
            continue;
        }
        const Record record = read_record(head, n, thread, op->kind != LOSS_SOFTMAX);
        const double term = op->kind == LOSS_SOFTMAX ? softmax_term(&record, op->smoothing, op->class_weights)
                            : op->kind == LOSS_MSE   ? mse_term(&record)
                            : op->kind == LOSS_SIGMOID && !op->class_weights ? sigmoid_term(&record)
                                                                             : penalty_term(&record, op);
        ((double *)head->scratch)[n] = term * weight;
        for (size_t pixel = 0; dx && pixel < pixels; pixel++)
            for (size_t c = 0; c < head->shape.c; c++)
                *dx++ = scale * record.gradient[c * pixels + pixel];
    }
}

void loss(Device *device, const LossOp *op) {
    run_rows(cpu_of(device), op->head.batch, LANES * shape_size(op->head.shape), loss_rows, op);
    tally(&op->head, label_weights(op), op->own_mean);
}

static uint32_t first_largest(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return (uint32_t)best;
}

static void accuracy_rows(const void *context, Range records, size_t thread) {
    const AccuracyOp *op = context;
    for (size_t n = records.first; n < range_end(records); n++) {
        if (!counts(&op->head, n))
            continue;
        const Record record = read_record(&op->head, n, thread, false);
        const uint32_t label = first_largest(record.target, record.size);
        const float score = record.x[label];
        size_t ahead = 0;
        for (size_t i = 0; i < record.size; i++)
            ahead += (op->higher_wins ? i > label : i < label) ? !(record.x[i] < score) : !(record.x[i] <= score);
        ((double *)op->head.scratch)[n] = !isnan(score) && ahead < op->top_k;
    }
}

void accuracy(Device *device, const AccuracyOp *op) {
    const Head *head = &op->head;
    const size_t classes = shape_size(head->shape);
    run_rows(cpu_of(device), head->batch, LANES * classes, accuracy_rows, op);
    tally(head, NULL, false);
}
