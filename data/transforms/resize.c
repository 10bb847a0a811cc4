#include "data/transforms/resize.h"

#include <math.h>

enum { LANES = 4 };
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

// Output i is the sum over k < taps of weights[i·taps + k] · input[starts[i] + k].
typedef struct {
    double radius;
    size_t taps;
    uint32_t *starts;
    float *weights;
} Filter;

Pair scale_shorter_side(Pair size, size_t side) {
    return size.h <= size.w ? (Pair){side, side * size.w / size.h} : (Pair){side * size.h / size.w, side};
}

// The radius of the anti-aliasing triangle filter, in input pixels.
static double reach(double extent, size_t outputs) {
    return fmax(extent / (double)outputs, 1);
}

static Filter size_filter(double extent, size_t inputs, size_t outputs, bool aliased) {
    const double radius = aliased ? 1 : reach(extent, outputs);
    return (Filter){.radius = radius, .taps = min_size((size_t)ceil(2 * radius), inputs)};
}

// Where the middle of an output pixel lies among those of the input.
static double middle_of(size_t output, double first, double extent, size_t outputs) {
    return first + ((double)output + 0.5) * extent / (double)outputs - 0.5;
}

static void make_filter(const Filter *filter, double first, double extent, size_t inputs, size_t outputs) {
    const double radius = filter->radius;
    const float slope = (float)(1 / radius);
    for (size_t i = 0; i < outputs; i++) {
        const double middle = middle_of(i, first, extent, outputs);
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

static void blend_rows(const Pixels *from, const uint8_t *in, const float *weights, size_t taps, size_t count,
                       float *restrict out) {
    memset(out, 0, count * sizeof *out);
    for (size_t k = 0; k < taps; k++, in += from->row_bytes) {
        const float weight = weights[k];
        if (weight == 0)
            continue;
        if (from->floats) {
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                out[i] += weight * ((const float *)in)[i];
        } else {
#pragma omp simd
            for (size_t i = 0; i < count; i++)
                out[i] += weight * (float)in[i];
        }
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

// Two neighbours, and their weights in 2048ths.
typedef struct {
    size_t before, after;
    int32_t near, far;
} Neighbours;

// OpenCV keeps the weights of a row that lies past the edge, but not those of a column.
static Neighbours find_neighbours(double middle, size_t inputs, bool column) {
    const float place = (float)middle, whole = floorf(place), last = (float)(inputs - 1);
    const float share = column && (whole < 0 || whole >= last) ? 0 : place - whole;
    return (Neighbours){(size_t)fminf(fmaxf(whole, 0), last), (size_t)fminf(whole + 1, last),
                        (int32_t)lrintf((1 - share) * 2048), (int32_t)lrintf(share * 2048)};
}

// The shifts are where OpenCV's integers drop bits.
static bool resize_bytes_as_opencv(const Pixels *from, Box box, const Pixels *to, Bytes *scratch) {
    const Shape in = from->shape, out = to->shape;
    Neighbours *const columns = bytes_resize(scratch, out.w * sizeof *columns);
    if (!columns)
        return false;
    for (size_t x = 0; x < out.w; x++)
        columns[x] = find_neighbours(middle_of(x, box.left, box.w, out.w), in.w, true);
    for (size_t y = 0; y < out.h; y++) {
        const Neighbours rows = find_neighbours(middle_of(y, box.top, box.h, out.h), in.h, false);
        const uint8_t *const upper = from->bytes + rows.before * from->row_bytes;
        const uint8_t *const lower = from->bytes + rows.after * from->row_bytes;
        uint8_t *value = to->bytes + y * to->row_bytes;
        for (size_t x = 0; x < out.w; x++) {
            const Neighbours pair = columns[x];
            for (size_t c = 0; c < in.c; c++) {
                const size_t left = pair.before * in.c + c, right = pair.after * in.c + c;
                const int32_t above = (upper[left] * pair.near + upper[right] * pair.far) >> 4;
                const int32_t below = (lower[left] * pair.near + lower[right] * pair.far) >> 4;
                *value++ = (uint8_t)(((above * rows.near >> 16) + (below * rows.far >> 16) + 2) >> 2);
            }
        }
    }
    return true;
}

static size_t value_bytes(const Pixels *pixels) {
    return pixels->floats ? sizeof(float) : 1;
}

bool resize_pixels(const Pixels *from, Box box, bool aliased, const Pixels *to, Bytes *scratch) {
    if (aliased && !from->floats)
        return resize_bytes_as_opencv(from, box, to, scratch);
    const Shape in = from->shape;
    const Shape out = to->shape;
    Filter rows = size_filter(box.h, in.h, out.h, aliased);
    Filter columns = size_filter(box.w, in.w, out.w, aliased);
    const size_t floats = out.h * rows.taps + out.w * columns.taps + (in.w + out.w) * in.c + 2 * (size_t)LANES;
    rows.starts = bytes_resize(scratch, (out.h + out.w) * sizeof(uint32_t) + floats * sizeof(float));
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
        blend_rows(from, from->bytes + rows.starts[y] * from->row_bytes + first * value_bytes(from),
                   rows.weights + y * rows.taps, rows.taps, count, wide);
        blend_columns(wide, &columns, in.c, out.w, narrow);
        if (to->floats)
            memcpy(to->bytes + y * to->row_bytes, narrow, out.w * out.c * sizeof *narrow);
        else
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

bool resize_image(const uint8_t *bytes, size_t size, const ImageHeader *header, const Reading *reading, Box box,
                  const Pixels *to, Image *decoded, Error *error) {
    const Shape out = to->shape;
    const bool copy = is_plain_copy(box, out);
    ImageRequest request = {
        .channels = out.c, .style = reading->style, .region = {(size_t)box.top, (size_t)box.left, out.h, out.w}};
    if (reading->may_shrink && !reading->aliased)
        request.shrink = (size_t)fmin(box.h / (double)out.h, box.w / (double)out.w);
    if (!copy) {
        widen(box.top, box.h, out.h, header->size.h, &request.region.top, &request.region.h);
        widen(box.left, box.w, out.w, header->size.w, &request.region.left, &request.region.w);
    }
    if (!image_decode(bytes, size, header, &request, decoded, error))
        return false;
    const size_t pixel_bytes = out.c * value_bytes(to);
    const Pixels from = {decoded->pixels.data, decoded->shape, decoded->shape.w * pixel_bytes, decoded->floats};
    const double shrink = (double)decoded->shrink;
    box = (Box){box.top / shrink - (double)decoded->top, box.left / shrink - (double)decoded->left, box.h / shrink,
                box.w / shrink};
    if (!copy)
        return resize_pixels(&from, box, reading->aliased, to, &decoded->spare) || fail_memory(error);
    const uint8_t *const corner = from.bytes + (size_t)box.top * from.row_bytes + (size_t)box.left * pixel_bytes;
    for (size_t y = 0; y < out.h; y++)
        memcpy(to->bytes + y * to->row_bytes, corner + y * from.row_bytes, out.w * pixel_bytes);
    return true;
}
