#include "data/transforms/rotate.h"

#include <math.h>

// A place is in pixels, with PLACE_BITS after the point. Bytes are blended with the first WEIGHT_BITS of those.
enum { PLACE_BITS = 32, WEIGHT_BITS = 11 };

typedef struct {
    int64_t h, w;
    int64_t x, y;         // where the first output pixel comes from
    int64_t cosine, sine; // the step in x and in y from one output pixel to the next
} Turn;

// ... 1 0 | 0 1 ... size-1 | size-1 size-2 ...
static inline int64_t mirrored(int64_t index, int64_t size) {
    index = index < 0 ? -1 - index : index;
    if (index >= 2 * size)
        index %= 2 * size;
    return index < size ? index : 2 * size - 1 - index;
}

// `at` gives the first values of the four pixels around (x, y): the upper two, then the lower two.
__attribute__((always_inline)) static inline void blend(const void *in, const size_t at[4], int64_t x, int64_t y,
                                                        size_t channels, bool floats, void *out, size_t first) {
    if (floats) {
        const float unit = 1 / (float)((int64_t)1 << PLACE_BITS);
        const float across = (float)(uint32_t)x * unit, down = (float)(uint32_t)y * unit;
        for (size_t c = 0; c < channels; c++) {
            const float *const values = (const float *)in + c;
            const float upper = values[at[0]] + across * (values[at[1]] - values[at[0]]);
            const float lower = values[at[2]] + across * (values[at[3]] - values[at[2]]);
            ((float *)out)[first + c] = upper + down * (lower - upper);
        }
        return;
    }
    const uint32_t one = 1U << WEIGHT_BITS;
    const uint32_t across = (uint32_t)x >> (PLACE_BITS - WEIGHT_BITS), down = (uint32_t)y >> (PLACE_BITS - WEIGHT_BITS);
    for (size_t c = 0; c < channels; c++) {
        const uint8_t *const values = (const uint8_t *)in + c;
        const uint32_t upper = (one - across) * values[at[0]] + across * values[at[1]];
        const uint32_t lower = (one - across) * values[at[2]] + across * values[at[3]];
        ((uint8_t *)out)[first + c] = (uint8_t)(((one - down) * upper + down * lower + one * one / 2) / (one * one));
    }
}

// Of pixels in H,W,C order. It is compiled anew for each usual kind of pixel.
__attribute__((always_inline)) static inline void turn_pixels(Turn turn, const void *in, size_t channels, bool floats,
                                                              void *out) {
    size_t first = 0;
    for (int64_t row = 0; row < turn.h; row++) {
        int64_t x = turn.x - row * turn.sine, y = turn.y + row * turn.cosine;
        for (int64_t column = 0; column < turn.w; column++, x += turn.cosine, y += turn.sine, first += channels) {
            int64_t left = x >> PLACE_BITS, right = left + 1, top = y >> PLACE_BITS, bottom = top + 1;
            if (left < 0 || right >= turn.w || top < 0 || bottom >= turn.h) {
                left = mirrored(left, turn.w);
                right = mirrored(right, turn.w);
                top = mirrored(top, turn.h);
                bottom = mirrored(bottom, turn.h);
            }
            const size_t at[4] = {(size_t)(top * turn.w + left) * channels, (size_t)(top * turn.w + right) * channels,
                                  (size_t)(bottom * turn.w + left) * channels,
                                  (size_t)(bottom * turn.w + right) * channels};
            blend(in, at, x, y, channels, floats, out, first);
        }
    }
}

static int64_t place_of(double pixels) {
    return llround(ldexp(pixels, PLACE_BITS));
}

static Turn turn_of(Shape shape, double degrees) {
    const double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    const double middle_x = (double)(shape.w - 1) / 2, middle_y = (double)(shape.h - 1) / 2;
    return (Turn){.h = (int64_t)shape.h,
                  .w = (int64_t)shape.w,
                  .x = place_of(middle_x - cosine * middle_x + sine * middle_y),
                  .y = place_of(middle_y - sine * middle_x - cosine * middle_y),
                  .cosine = place_of(cosine),
                  .sine = place_of(sine)};
}

void rotate_mask(Shape shape, MaskView in, double degrees, MaskView out) {
    const Turn turn = turn_of(shape, degrees);
    const int64_t half = place_of(0.5);
    for (int64_t row = 0; row < turn.h; row++) {
        int64_t x = turn.x + half - row * turn.sine, y = turn.y + half + row * turn.cosine;
        for (size_t column = 0; column < shape.w; column++, x += turn.cosine, y += turn.sine)
            *mask_at(out, (size_t)row, column) =
                *mask_at(in, (size_t)mirrored(y >> PLACE_BITS, turn.h), (size_t)mirrored(x >> PLACE_BITS, turn.w));
    }
}

void rotate_record(const DataFormat *format, const void *in, double degrees, void *out) {
    const Shape shape = format->stored;
    const Turn turn = turn_of(shape, degrees);
    const size_t planes = format->planar ? shape.c : 1, channels = shape.c / planes;
    const size_t plane_bytes = data_record_bytes(format) / planes;
    for (size_t plane = 0; plane < planes; plane++) {
        const void *const from = (const char *)in + plane * plane_bytes;
        void *const to = (char *)out + plane * plane_bytes;
        if (format->encoding == ENCODING_FLOATS)
            turn_pixels(turn, from, channels, true, to);
        else if (channels == 1)
            turn_pixels(turn, from, 1, false, to);
        else if (channels == 3)
            turn_pixels(turn, from, 3, false, to);
        else
            turn_pixels(turn, from, channels, false, to);
    }
}
