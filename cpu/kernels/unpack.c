// Stored records to the `data` tensor.
#include "cpu/kernels/operations.h"

// The stored pixels that one row of the net's image takes: place x in `inside` reads pixel first + x · step.
typedef struct {
    Range inside;
    ptrdiff_t first, step;
} Path;

static Path path_of(const DataFormat *format, Transform transform, size_t row) {
    const Shape shape = format->shape, stored = format->stored;
    const bool flipped = transform.flags & TRANSFORM_FLIP_X, transposed = transform.flags & TRANSFORM_TRANSPOSE;
    const ptrdiff_t y = (ptrdiff_t)(transform.flags & TRANSFORM_FLIP_Y ? shape.h - 1 - row : row);
    const ptrdiff_t width = (ptrdiff_t)shape.w, direction = flipped ? -1 : 1;
    // One stored coordinate stays at `fixed`, and the other moves from `start`.
    const ptrdiff_t fixed = y + (transposed ? transform.left : transform.top);
    const ptrdiff_t start = (flipped ? width - 1 : 0) + (transposed ? transform.top : transform.left);
    const ptrdiff_t length = (ptrdiff_t)(transposed ? stored.h : stored.w);
    const ptrdiff_t low = flipped ? start - length + 1 : -start;
    const ptrdiff_t first = low < 0 ? 0 : low, end = low + length < width ? low + length : width;
    if ((size_t)fixed >= (transposed ? stored.w : stored.h) || first >= end)
        return (Path){0};
    const ptrdiff_t line = (ptrdiff_t)stored.w;
    return (Path){{(size_t)first, (size_t)(end - first)},
                  transposed ? start * line + fixed : fixed * line + start,
                  transposed ? direction * line : direction};
}

INLINE float stored_value(const Encoding encoding, const uint8_t *record, size_t i) {
    if (encoding == ENCODING_BYTES)
        return record[i];
    if (encoding == ENCODING_BITS)
        return (float)(record[i / 8] >> (7 - i % 8) & 1);
    float value;
    memcpy(&value, record + i * sizeof value, sizeof value);
    return value;
}

INLINE void unpack_row(const UnpackOp *op, const Encoding encoding, const uint8_t *record, Path path, float *y) {
    const size_t channels = op->format.shape.c, plane = shape_pixels(op->format.stored);
    const size_t pixel_step = op->format.planar ? 1 : channels, channel_step = op->format.planar ? plane : 1;
    for (size_t c = 0; c < channels; c++) {
        const float mean = op->mean[c], scale = op->scale[c];
        const float *mean_image = op->mean_image ? op->mean_image + c * plane : NULL;
        size_t x = 0;
        for (; x < path.inside.first; x++)
            y[x * channels + c] = -mean * scale;
        for (size_t pixel = (size_t)(path.first + (ptrdiff_t)x * path.step); x < range_end(path.inside);
             x++, pixel += (size_t)path.step) {
            const float value = stored_value(encoding, record, pixel * pixel_step + c * channel_step);
            y[x * channels + c] = ((mean_image ? value - mean_image[pixel] : value) - mean) * scale;
        }
        for (; x < op->format.shape.w; x++)
            y[x * channels + c] = -mean * scale;
    }
}

static void unpack_rows(const void *context, Range rows, size_t thread) {
    (void)thread;
    const UnpackOp op = *(const UnpackOp *)context;
    const Shape shape = op.format.shape;
    for (size_t row = rows.first; row < range_end(rows); row++) {
        const uint8_t *record = op.records + row / shape.h * data_record_bytes(&op.format);
        const Path path = path_of(&op.format, op.transforms[row / shape.h], row % shape.h);
        float *y = (float *)op.y + row * shape.w * shape.c;
        if (op.format.encoding == ENCODING_BYTES)
            unpack_row(&op, ENCODING_BYTES, record, path, y);
        else if (op.format.encoding == ENCODING_BITS)
            unpack_row(&op, ENCODING_BITS, record, path, y);
        else
            unpack_row(&op, ENCODING_FLOATS, record, path, y);
    }
}

void unpack(Device *device, const UnpackOp *op) {
    const Shape shape = op->format.shape;
    run_rows(cpu_of(device), op->batch * shape.h, 2 * shape.w * shape.c, unpack_rows, op);
}
