#include "data/resize.h"

#include <math.h>

enum { LANES = 4 };
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

// Output i is the sum over k < taps of weights[i·taps + k] · input[starts[i] + k].
typedef struct {
    size_t taps;
    uint32_t *starts;
    float *weights;
} Filter;

Pair scale_shorter_side(Pair size, size_t side) {
    return size.h <= size.w ? (Pair){side, side * size.w / size.h} : (Pair){side * size.h / size.w, side};
}

// The filter is a triangle that reaches this far to each side.
static double reach(double extent, size_t outputs) {
    return fmax(extent / (double)outputs, 1);
}

static size_t count_taps(double extent, size_t inputs, size_t outputs) {
    return min_size((size_t)ceil(2 * reach(extent, outputs)), inputs);
}

static void make_filter(const Filter *filter, double first, double extent, size_t inputs, size_t outputs) {
    const double radius = reach(extent, outputs);
    const float slope = (float)(1 / radius);
    for (size_t i = 0; i < outputs; i++) {
        const double middle = first + ((double)i + 0.5) * extent / (double)outputs - 0.5;
        const size_t start = min_size(middle < radius ? 0 : (size_t)(middle - radius) + 1, inputs - filter->taps);
        float *const weights = filter->weights + i * filter->taps;
        float sum = 0;
        for (size_t k = 0; k < filter->taps; k++) {
            const float weight = 1 - fabsf((float)((double)(start + k) - middle)) * slope;
            sum += weights[k] = weight > 0 ? weight : 0;
        }
        for (size_t k = 0; k < filter->taps; k++)
            weights[k] /= sum;
        filter->starts[i] = (uint32_t)start;
    }
}

static void blend_rows(const uint8_t *in, size_t row_bytes, const float *weights, size_t taps, size_t count,
                       float *restrict out) {
    memset(out, 0, count * sizeof *out);
    for (size_t k = 0; k < taps; k++, in += row_bytes) {
        const float weight = weights[k];
        if (weight == 0)
            continue;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[i] += weight * (float)in[i];
    }
}

// A pixel's channels lie in the lanes of a vector. Spare lanes hold the next pixel's, and are overwritten by it.
static void blend_columns(const float *in, const Filter *filter, size_t channels, size_t count, float *restrict out) {
    const size_t taps = filter->taps;
    for (size_t x = 0; x < count; x++) {
        const float *const weights = filter->weights + x * taps;
        for (size_t c = 0; c < channels; c += LANES) {
            const float *at = in + (filter->starts[x] - filter->starts[0]) * channels + c;
            Lanes sum = {0};
            for (size_t k = 0; k < taps; k++, at += channels)
                sum += weights[k] * *(const Lanes *)at;
            *(Lanes *)(out + x * channels + c) = sum;
        }
    }
}

static void round_to_bytes(const float *restrict in, size_t count, uint8_t *restrict out) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)(int32_t)(in[i] + 0.5F); // NOLINT(bugprone-incorrect-roundings): none is negative
}

bool resize_pixels(const Pixels *from, Box box, const Pixels *to, Buffer *scratch) {
    const Shape in = from->shape;
    const Shape out = to->shape;
    Filter rows = {.taps = count_taps(box.h, in.h, out.h)};
    Filter columns = {.taps = count_taps(box.w, in.w, out.w)};
    const size_t floats = out.h * rows.taps + out.w * columns.taps + (in.w + out.w) * in.c + 2 * (size_t)LANES;
    rows.starts = buffer_resize(scratch, (out.h + out.w) * sizeof(uint32_t) + floats * sizeof(float));
    if (!rows.starts)
        return false;
    columns.starts = rows.starts + out.h;
    rows.weights = (float *)(columns.starts + out.w);
    columns.weights = rows.weights + out.h * rows.taps;
    float *const wide = columns.weights + out.w * columns.taps;
    float *const narrow = wide + in.w * in.c + LANES;
    make_filter(&rows, box.top, box.h, in.h, out.h);
    make_filter(&columns, box.left, box.w, in.w, out.w);

    const size_t first = columns.starts[0] * in.c;
    const size_t count = (columns.starts[out.w - 1] + columns.taps) * in.c - first;
    memset(wide + count, 0, LANES * sizeof *wide);
    for (size_t y = 0; y < out.h; y++) {
        blend_rows(from->bytes + rows.starts[y] * from->row_bytes + first, from->row_bytes,
                   rows.weights + y * rows.taps, rows.taps, count, wide);
        blend_columns(wide, &columns, in.c, out.w, narrow);
        round_to_bytes(narrow, out.w * out.c, to->bytes + y * to->row_bytes);
    }
    return true;
}

// The pixels of one axis that the filter touches.
static void widen(double first, double extent, size_t outputs, size_t inputs, size_t *start, size_t *length) {
    const double margin = reach(extent, outputs);
    *start = min_size((size_t)fmax(first - margin, 0), inputs - 1);
    *length = min_size((size_t)ceil(first + extent + margin), inputs) - *start;
}

static bool is_plain_copy(Box box, Shape to) {
    return box.h == (double)to.h && box.w == (double)to.w && box.top == floor(box.top) && box.left == floor(box.left);
}

bool resize_image_file(const uint8_t *bytes, size_t size, const ImageHeader *header, bool bgr, Box box,
                       const Pixels *to, Image *decoded, Error *error) {
    const Shape out = to->shape;
    const bool copy = is_plain_copy(box, out);
    ImageRequest request = {.channels = out.c,
                            .bgr = bgr,
                            .region = {(size_t)box.top, (size_t)box.left, out.h, out.w},
                            .shrink = (size_t)fmin(box.h / (double)out.h, box.w / (double)out.w)};
    if (!copy) {
        widen(box.top, box.h, out.h, header->size.h, &request.region.top, &request.region.h);
        widen(box.left, box.w, out.w, header->size.w, &request.region.left, &request.region.w);
    }
    if (!image_decode(bytes, size, header, &request, decoded, error))
        return false;
    const Pixels from = {decoded->pixels.data, decoded->shape, decoded->shape.w * out.c};
    const double shrink = (double)decoded->shrink;
    box = (Box){box.top / shrink - (double)decoded->top, box.left / shrink - (double)decoded->left, box.h / shrink,
                box.w / shrink};
    if (!copy)
        return resize_pixels(&from, box, to, &decoded->spare) || fail_memory(error);
    const uint8_t *const corner = from.bytes + (size_t)box.top * from.row_bytes + (size_t)box.left * out.c;
    for (size_t y = 0; y < out.h; y++)
        memcpy(to->bytes + y * to->row_bytes, corner + y * from.row_bytes, out.w * out.c);
    return true;
}
