// Activations, dropout, sums, copies and unpacking.
#include "device/reference/reference.h"
#include "device/self_test/cases.h"

#include <math.h>

static size_t draw_count(Trial *trial) {
    Shape shape;
    const size_t batch = draw_batch(trial, &shape);
    return batch * shape_size(shape);
}

// Many are whole numbers, where activations have their kinks.
static float *draw_preactivations(Trial *trial, size_t count) {
    float *x = draw_values(trial, count, 0, one_in(trial, 5) ? 200 : 7); // 200 overflows a careless exp
    for (size_t i = 0; i < count; i += 3)
        x[i] = roundf(x[i]);
    return x;
}

const void *put_saved(Trial *trial, Activation activation, size_t count) {
    float *saved = draw_preactivations(trial, count);
    for (size_t i = 0; activation_need(activation) != NEEDS_INPUT && i < count; i++)
        saved[i] = storable(trial, (float)reference_activation(activation, saved[i]));
    return put_input(trial, "saved", TYPE_TENSOR, saved, count);
}

void case_activate(Trial *trial) {
    ActivateOp op = {.count = draw_count(trial)};
    op.activation = draw_activation(trial, true);
    float *x = draw_preactivations(trial, op.count);
    if (one_in(trial, 2))
        x[draw(trial, 0, op.count - 1)] = NAN;
    op.x = put_input(trial, "x", TYPE_TENSOR, x, op.count);
    op.y = put_result(trial, "y", one_in(trial, 2) ? op.x : NULL, op.count);
    trial->device->operations.activate(trial->device, &op);
}

void case_activate_backward(Trial *trial) {
    ActivateBackwardOp op = {.count = draw_count(trial)};
    op.activation = draw_activation(trial, true);
    op.saved = put_saved(trial, op.activation, op.count);
    op.dy = put_random(trial, "dy", TYPE_TENSOR, op.count, 2);
    op.dx = put_result(trial, "dx", one_in(trial, 2) ? op.dy : NULL, op.count);
    trial->device->operations.activate_backward(trial->device, &op);
}

void case_dropout(Trial *trial) {
    Shape shape;
    DropoutOp op = {.batch = draw_batch(trial, &shape)};
    op.size = shape_size(shape);
    op.first = draw(trial, 0, 9);
    op.key = draw(trial, 0, SIZE_MAX - 1);
    op.rate = one_in(trial, 8) ? 0 : draw_real(trial, 0.05F, 0.9F);
    describe(trial, "rate %g", op.rate);
    StepState state;
    op.state = put_state(trial, op.first + op.batch, &state);
    op.x = put_random(trial, "x", TYPE_TENSOR, op.batch * op.size, 2);
    op.y = put_result(trial, "y", one_in(trial, 2) ? op.x : NULL, op.batch * op.size);
    trial->device->operations.dropout(trial->device, &op);
}

void case_add(Trial *trial) {
    AddOp op = {.count = draw_count(trial)};
    op.a = put_random(trial, "a", TYPE_TENSOR, op.count, 2);
    op.b = put_random(trial, "b", TYPE_TENSOR, op.count, 2);
    const void *const aliases[] = {NULL, op.a, op.b};
    op.y = put_result(trial, "y", aliases[trial->index % LENGTH(aliases)], op.count);
    trial->device->operations.add(trial->device, &op);
}

void case_copy_channels(Trial *trial) {
    Shape shape;
    const size_t batch = draw_batch(trial, &shape);
    CopyChannelsOp op = {.pixels = batch * shape_pixels(shape), .count = shape.c};
    const size_t unit = one_in(trial, 2) ? 8 : 1;
    op.x_first = unit * draw(trial, 0, 3);
    op.y_first = unit * draw(trial, 0, 3);
    op.x_channels = op.x_first + op.count + unit * draw(trial, 0, 2);
    op.y_channels = op.y_first + op.count + unit * draw(trial, 0, 2);
    describe(trial, "from %zu of %zu to %zu of %zu", op.x_first, op.x_channels, op.y_first, op.y_channels);
    op.x = put_random(trial, "x", TYPE_TENSOR, op.pixels * op.x_channels, 2);
    const size_t count = op.pixels * op.y_channels;
    op.y = put_output(trial, "y", TYPE_TENSOR, draw_values(trial, count, 0, 2), count);
    bound_of(trial, op.y)->tolerance = 0;
    trial->device->operations.copy_channels(trial->device, &op);
}

// An offset that keeps the window within the record and `pad` around it.
static int32_t draw_offset(Trial *trial, size_t stored, size_t seen, size_t pad) {
    return (int32_t)draw(trial, 0, stored + 2 * pad - seen) - (int32_t)pad;
}

static const uint8_t *put_records(Trial *trial, const DataFormat *format, size_t count) {
    const size_t bytes = count * data_record_bytes(format);
    if (format->encoding == ENCODING_FLOATS)
        return put_random(trial, "records", TYPE_FLOAT, bytes / sizeof(float), 255);
    uint8_t *records = host_memory(trial, bytes, 1);
    for (size_t i = 0; i < bytes; i++)
        records[i] = (uint8_t)draw(trial, 0, 255);
    return put_input(trial, "records", TYPE_BYTE, records, bytes);
}

static DataFormat draw_format(Trial *trial, size_t pad) {
    static const size_t usual_channels[] = {1, 3, 3, 18};
    DataFormat format = {.encoding = trial->index % 3, .planar = one_in(trial, 2)};
    Shape *stored = &format.stored, *shape = &format.shape;
    stored->c = one_in(trial, 5) ? draw_channels(trial) : usual_channels[draw(trial, 0, 3)];
    stored->h = trial->large ? draw(trial, 30, 70) : draw(trial, 1, 21);
    stored->w = one_in(trial, 2) ? stored->h : draw(trial, 1, 40);
    *shape = *stored;
    if (one_in(trial, 2)) {
        shape->h = draw(trial, divide_up(stored->h, 2), stored->h + 2 * pad);
        shape->w = stored->w == stored->h ? shape->h : draw(trial, 1, stored->w + 2 * pad);
    }
    describe(trial, "encoding %d, %s, %zux%zux%zu seen as %zux%zu, pad %zu", (int)format.encoding,
             format.planar ? "planar" : "interleaved", stored->c, stored->h, stored->w, shape->h, shape->w, pad);
    return format;
}

void case_unpack(Trial *trial) {
    const size_t pad = one_in(trial, 2) ? draw(trial, 1, 4) : 0;
    UnpackOp op = {.format = draw_format(trial, pad)};
    const Shape stored = op.format.stored, shape = op.format.shape;
    op.batch = draw(trial, 1, 8);
    const size_t first = draw(trial, 0, 3); // a later micro-batch starts at any alignment
    Transform *transforms = host_memory(trial, first + op.batch, sizeof *transforms);
    for (size_t n = first; n < first + op.batch; n++) {
        transforms[n].top = draw_offset(trial, stored.h, shape.h, pad);
        transforms[n].left = draw_offset(trial, stored.w, shape.w, pad);
        transforms[n].flags = (uint32_t)draw(trial, 0, shape.h == shape.w ? 7 : 3);
    }
    op.transforms = put_input(trial, "transforms", TYPE_BYTE, transforms, (first + op.batch) * sizeof *transforms);
    op.transforms += first;
    op.records = put_records(trial, &op.format, first + op.batch) + first * data_record_bytes(&op.format);
    const float range = op.format.encoding == ENCODING_BITS ? 1 : 128;
    op.mean = put_random(trial, "mean", TYPE_FLOAT, shape.c, range);
    op.scale = put_input(trial, "scale", TYPE_FLOAT, draw_values(trial, shape.c, 1 / range, 0.5F / range), shape.c);
    if (one_in(trial, 3)) {
        describe(trial, "with a mean image");
        op.mean_image = put_random(trial, "mean_image", TYPE_FLOAT, shape_size(stored), range);
    }
    op.y = put_result(trial, "y", NULL, op.batch * shape_size(shape));
    trial->device->operations.unpack(trial->device, &op);
}
