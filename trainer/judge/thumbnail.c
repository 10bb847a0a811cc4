#include "trainer/judge/thumbnail.h"

#include "trainer/judge/pixel_counts.h"

enum { MOST_SAMPLES = 4 }; // along each side of a thumbnail's pixel

Pair shrunk_size(Pair size, size_t side) {
    const size_t longer = max_size(max_size(size.h, size.w), side);
    return (Pair){divide_up(size.h * side, longer), divide_up(size.w * side, longer)};
}

// The pixel of `length` that holds the centre of one of `parts` equal parts.
static size_t centre_of(size_t part, size_t parts, size_t length) {
    return (2 * part + 1) * length / (2 * parts);
}

size_t nearest_pixel(Pair size, Pair small, size_t pixel) {
    return centre_of(pixel / small.w, small.h, size.h) * size.w + centre_of(pixel % small.w, small.w, size.w);
}

static float value_at(const WholeImage *image, size_t pixel, size_t channel) {
    const Shape stored = image->format.stored;
    const size_t index = image->format.planar ? channel * shape_pixels(stored) + pixel : pixel * stored.c + channel;
    return image->format.encoding == ENCODING_FLOATS ? ((const float *)image->values)[index]
                                                     : (float)((const uint8_t *)image->values)[index];
}

// Each pixel is the mean of a grid of samples.
static void shrink_values(Thumbnail *thumbnail, const WholeImage *image) {
    const Shape from = image->format.stored, to = thumbnail->shape;
    const size_t samples = 1 + min_size((max_size(from.h, from.w) - 1) / THUMBNAIL_SIDE, MOST_SAMPLES - 1);
    const float weight = 1 / (float)(samples * samples);
    size_t columns[THUMBNAIL_SIDE * MOST_SAMPLES] = {0};
    for (size_t x = 0; x < to.w * samples; x++)
        columns[x] = centre_of(x, to.w * samples, from.w);
    for (size_t y = 0; y < to.h * samples; y++) {
        const size_t row = centre_of(y, to.h * samples, from.h) * from.w;
        float *values = thumbnail->values + y / samples * to.w * to.c;
        for (size_t x = 0; x < to.w; x++)
            for (size_t i = x * samples; i < (x + 1) * samples; i++)
                for (size_t c = 0; c < to.c; c++)
                    values[x * to.c + c] += weight * value_at(image, row + columns[i], c);
    }
}

void thumbnail_make(Thumbnail *thumbnail, const HeadSettings *head, const WholeImage *image,
                    const ClassMap *predicted) {
    const Pair size = shrunk_size(image->own_size, THUMBNAIL_SIDE);
    memset(thumbnail, 0, sizeof *thumbnail);
    thumbnail->channels = image->format.stored.c;
    thumbnail->shape = (Shape){thumbnail->channels == 3 ? 3 : 1, size.h, size.w};
    thumbnail->of_floats = image->format.encoding == ENCODING_FLOATS;
    shrink_values(thumbnail, image);
    for (size_t i = 0; i < size.h * size.w; i++) {
        const size_t source = nearest_pixel(image->own_size, size, i);
        thumbnail->truth[i] = pixel_is_ignored(head, image->mask[source]) ? MASK_PADDING : image->mask[source];
        thumbnail->predicted[i] = (MaskLabel)class_map_at(predicted, source);
    }
}
