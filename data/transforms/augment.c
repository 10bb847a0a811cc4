#include "data/transforms/augment.h"

#include "base/random.h"

#include <assert.h>

enum { ATTEMPTS = 10 };

typedef struct {
    uint64_t key, counter;
} Draws;

static double draw_between(Draws *draws, double low, double high) {
    return low + (high - low) * random_uniform(draws->key, draws->counter++);
}

static size_t draw_up_to(Draws *draws, size_t most) {
    return random_below(draws->key, draws->counter++, most + 1);
}

// Jöhnk's method, in logarithms since the powers underflow for a small alpha.
static double draw_beta(Draws *draws, double alpha) {
    for (;;) {
        const double x = log(1 - draw_between(draws, 0, 1)) / alpha;
        const double y = log(1 - draw_between(draws, 0, 1)) / alpha;
        if (exp(x) + exp(y) <= 1)
            return x == y ? 0.5 : 1 / (1 + exp(y - x));
    }
}

// A rectangle with a uniform share of the area and a log-uniform ratio of sides. False if none that was tried fits.
static bool draw_rectangle(Draws *draws, Pair size, double min_share, double max_share, double max_ratio,
                           Rectangle *part) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const double area = (double)(size.h * size.w) * draw_between(draws, min_share, max_share);
        const double ratio = pow(max_ratio, draw_between(draws, -1, 1));
        part->h = (size_t)lround(sqrt(area / ratio));
        part->w = (size_t)lround(sqrt(area * ratio));
        if (part->h && part->w && part->h <= size.h && part->w <= size.w) {
            part->top = draw_up_to(draws, size.h - part->h);
            part->left = draw_up_to(draws, size.w - part->w);
            return true;
        }
    }
    return false;
}

Box draw_resized_crop(Pair size, double min_share, uint64_t key) {
    const double max_ratio = 4.0 / 3;
    Rectangle part;
    if (draw_rectangle(&(Draws){key, 0}, size, min_share, 1, max_ratio, &part))
        return (Box){(double)part.top, (double)part.left, (double)part.h, (double)part.w};
    const double h = fmin((double)size.h, (double)size.w * max_ratio);
    const double w = fmin((double)size.w, (double)size.h * max_ratio);
    return (Box){((double)size.h - h) / 2, ((double)size.w - w) / 2, h, w};
}

// out[i] = offset + sum over j of matrix[i][j] · in[j], in the pixels' own channel order
typedef struct {
    float matrix[3][3];
    float offset;
} ColourMap;

static double mean_luma(const void *pixels, Shape shape, bool floats, const double *luma) {
    double mean = 0;
    for (size_t c = 0; c < shape.c; c++) {
        uint64_t sum = 0;
        double float_sum = 0;
        if (floats)
            for (size_t i = c; i < shape_size(shape); i += shape.c)
                float_sum += ((const float *)pixels)[i];
        else
            for (size_t i = c; i < shape_size(shape); i += shape.c)
                sum += ((const uint8_t *)pixels)[i];
        mean += luma[c] * (floats ? float_sum : (double)sum) / (double)shape_pixels(shape);
    }
    return mean;
}

// Colour is luma plus chroma. The chroma is turned about the grey axis, made free of luma again, and scaled.
static ColourMap draw_colour_map(const void *pixels, Shape shape, ImageStyle style, const Numbers *strengths,
                                 Draws *draws) {
    double factors[3];
    for (size_t i = 0; i < 3; i++)
        factors[i] = 1 + strengths->values[strengths->count == 1 ? 0 : i] * draw_between(draws, -1, 1);
    const double brightness = factors[0];
    const double contrast = factors[1];
    const double saturation = factors[2];
    const double angle = strengths->count == 4 ? 2 * M_PI * strengths->values[3] * draw_between(draws, -1, 1) : 0;
    const double luma[3] = {shape.c == 1 ? 1 : style.bgr ? 0.114 : 0.299, 0.587, style.bgr ? 0.299 : 0.114};
    const double grey = (1 - cos(angle)) / 3;
    const double across = sin(angle) / sqrt(3);
    const double turn[3] = {grey + cos(angle), grey - across, grey + across}; // row i, column j: turn[(j - i) mod 3]

    ColourMap map = {.offset = (float)((1 - contrast) * brightness * mean_luma(pixels, shape, style.white > 0, luma))};
    for (size_t j = 0; j < shape.c; j++) {
        double turned_luma = 0;
        for (size_t i = 0; i < shape.c; i++)
            turned_luma += luma[i] * turn[(j + 3 - i) % 3];
        for (size_t i = 0; i < shape.c; i++)
            map.matrix[i][j] =
                (float)(brightness * contrast * (luma[j] + saturation * (turn[(j + 3 - i) % 3] - turned_luma)));
    }
    return map;
}

static uint8_t clamp_to_byte(int32_t value) {
    return (uint8_t)(value < 0 ? 0 : value > UINT8_MAX ? UINT8_MAX : value);
}

// Values stay between black and white, or within the picture's own range where that is wider.
static void map_floats(float *pixels, Shape shape, ColourMap map, float white) {
    float least = 0, most = white;
    for (size_t i = 0; i < shape_size(shape); i++) {
        least = fminf(least, pixels[i]);
        most = fmaxf(most, pixels[i]);
    }
    for (float *at = pixels; at < pixels + shape_size(shape); at += shape.c) {
        float mapped[3] = {map.offset, map.offset, map.offset};
        for (size_t i = 0; i < shape.c; i++)
            for (size_t j = 0; j < shape.c; j++)
                mapped[i] += map.matrix[i][j] * at[j];
        for (size_t i = 0; i < shape.c; i++)
            at[i] = mapped[i] < least ? least : mapped[i] > most ? most : mapped[i];
    }
}

void jitter_colours(void *values, Shape shape, ImageStyle style, const Numbers *strengths, uint64_t key) {
    assert(shape.c == 1 || shape.c == 3);
    const ColourMap map = draw_colour_map(values, shape, style, strengths, &(Draws){key, 0});
    if (style.white > 0) {
        map_floats(values, shape, map, style.white);
        return;
    }
    uint8_t *const pixels = values;
    // What each value of each input channel adds to all outputs, so that a pixel costs three vector additions.
    typedef float Colour __attribute__((vector_size(4 * sizeof(float))));
    typedef int32_t Levels __attribute__((vector_size(4 * sizeof(int32_t))));
    Colour shares[3][UINT8_MAX + 1];
    for (size_t j = 0; j < shape.c; j++)
        for (int value = 0; value <= UINT8_MAX; value++)
            shares[j][value] = (Colour){map.matrix[0][j], map.matrix[1][j], map.matrix[2][j]} * (float)value +
                               (j ? 0 : map.offset + 0.5F);
    for (uint8_t *at = pixels; at < pixels + shape_size(shape); at += shape.c) {
        const Colour sum = shape.c == 1 ? shares[0][at[0]] : shares[0][at[0]] + shares[1][at[1]] + shares[2][at[2]];
        const Levels levels = __builtin_convertvector(sum, Levels);
        at[0] = clamp_to_byte(levels[0]);
        if (shape.c == 3) {
            at[1] = clamp_to_byte(levels[1]);
            at[2] = clamp_to_byte(levels[2]);
        }
    }
}

static size_t value_index(const DataFormat *format, size_t c, size_t y, size_t x) {
    const Shape shape = format->stored;
    return format->planar ? (c * shape.h + y) * shape.w + x : (y * shape.w + x) * shape.c + c;
}

Rectangle erase_rectangle(const DataFormat *format, void *record, Rectangle view, const float *fill, uint64_t key) {
    Rectangle part;
    if (!draw_rectangle(&(Draws){key, 0}, (Pair){view.h, view.w}, 0.02, 0.33, 3.3, &part))
        return (Rectangle){0};
    const size_t step = format->planar ? 1 : format->stored.c;
    for (size_t c = 0; c < format->stored.c; c++) {
        const uint8_t byte = clamp_to_byte((int32_t)lroundf(fill[c]));
        for (size_t y = 0; y < part.h; y++) {
            const size_t first = value_index(format, c, view.top + part.top + y, view.left + part.left);
            for (size_t i = first; i < first + part.w * step; i += step) {
                if (format->encoding == ENCODING_FLOATS)
                    ((float *)record)[i] = fill[c];
                else
                    ((uint8_t *)record)[i] = byte;
            }
        }
    }
    return (Rectangle){view.top + part.top, view.left + part.left, part.h, part.w};
}

float mix_by_blending(const DataFormat *format, void *record, const void *other, double alpha, uint64_t key) {
    // In 256ths, so that bytes blend in 16 bits and the target gets the very same share.
    const uint16_t parts = (uint16_t)lround(256 * draw_beta(&(Draws){key, 0}, alpha));
    const float share = (float)parts / 256;
    const size_t count = shape_size(format->stored);
    if (format->encoding == ENCODING_FLOATS) {
        float *const values = record;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            values[i] = (1 - share) * values[i] + share * ((const float *)other)[i];
    } else {
        uint8_t *const values = record;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            values[i] =
                (uint8_t)((uint16_t)((256 - parts) * values[i] + parts * ((const uint8_t *)other)[i] + 128) >> 8);
    }
    return share;
}

// A span around a uniform centre, cut off at the edges.
static void draw_span(Draws *draws, size_t size, double share, size_t *first, size_t *length) {
    const size_t half = (size_t)((double)size * share / 2);
    const size_t centre = draw_up_to(draws, size - 1);
    *first = centre - min_size(centre, half);
    *length = min_size(centre + half, size) - *first;
}

float mix_by_pasting(const DataFormat *format, void *record, const void *other, Rectangle view, double alpha,
                     uint64_t key, Rectangle *pasted) {
    Draws draws = {key, 0};
    const double side_share = sqrt(draw_beta(&draws, alpha));
    Rectangle part;
    draw_span(&draws, view.h, side_share, &part.top, &part.h);
    draw_span(&draws, view.w, side_share, &part.left, &part.w);
    const size_t value_bytes = encoding_bytes(format->encoding);
    const size_t planes = format->planar ? format->stored.c : 1;
    for (size_t plane = 0; plane < planes; plane++) {
        for (size_t y = 0; y < part.h; y++) {
            const size_t at = value_bytes * value_index(format, plane, view.top + part.top + y, view.left + part.left);
            memcpy((char *)record + at, (const char *)other + at, part.w * format->stored.c / planes * value_bytes);
        }
    }
    *pasted = (Rectangle){view.top + part.top, view.left + part.left, part.h, part.w};
    return (float)(part.h * part.w) / (float)(view.h * view.w);
}
