// From a file's own samples to a MaskValue for each pixel. Nothing is scaled or blended.
#include "formats/codecs/codec.h"

#include <math.h>

enum { LARGEST_EXACT_FLOAT = 1 << 24 };

static int32_t sample_at(const Raster *raster, size_t index) {
    if (raster->type == SAMPLES_FLOATS)
        return (int32_t)((const float *)raster->samples)[index];
    return raster->type == SAMPLES_BYTES ? ((const uint8_t *)raster->samples)[index]
                                         : ((const uint16_t *)raster->samples)[index];
}

static bool check_whole_numbers(const Raster *raster, Error *error) {
    const float *const samples = raster->samples;
    for (size_t i = 0; raster->type == SAMPLES_FLOATS && i < shape_size(raster->shape); i++)
        if (fabsf(samples[i]) > LARGEST_EXACT_FLOAT || samples[i] != (float)(int32_t)samples[i])
            return fail_input(error,
                              "it holds the value %.9g, which is no class number; save masks as small whole numbers, "
                              "and resize them by the nearest pixel",
                              samples[i]);
    return true;
}

// Deep colours count by their upper 8 bits, unless they use only the lower.
static MaskValue colour_at(const Raster *raster, size_t first) {
    const int32_t red = sample_at(raster, first), green = sample_at(raster, first + 1),
                  blue = sample_at(raster, first + 2);
    if (red == green && red == blue)
        return red;
    const unsigned shift = (red | green | blue) > UINT8_MAX ? 8 : 0;
    return mask_colour((uint8_t)((uint32_t)red >> shift), (uint8_t)((uint32_t)green >> shift),
                       (uint8_t)((uint32_t)blue >> shift));
}

// If all pixels have one colour, the shape is in the alpha channel: what is opaque keeps the colour, or turns white if
// that is black, and the rest is 0.
static void apply_alpha(const Raster *raster, MaskValue *values) {
    const size_t pixels = shape_pixels(raster->shape), channels = raster->shape.c;
    int32_t least = INT32_MAX, most = 0;
    for (size_t i = 0; i < pixels; i++) {
        if (values[i] != values[0])
            return;
        const int32_t alpha = sample_at(raster, (i + 1) * channels - 1);
        least = alpha < least ? alpha : least;
        most = alpha > most ? alpha : most;
    }
    for (size_t i = 0; (least < most || !most) && i < pixels; i++)
        values[i] = sample_at(raster, (i + 1) * channels - 1) <= most / 2 ? 0 : values[i] ? values[i] : UINT8_MAX;
}

bool mask_from_raster(const Raster *raster, Image *image, Error *error) {
    const size_t pixels = shape_pixels(raster->shape), channels = raster->shape.c;
    MaskValue *const values = bytes_resize(&image->pixels, pixels * sizeof *values);
    if (!values)
        return fail_memory(error);
    if (!check_whole_numbers(raster, error))
        return false;
    image->shape = (Shape){1, raster->shape.h, raster->shape.w};
    if (raster->type == SAMPLES_BYTES && channels == 1) {
        const uint8_t *const bytes = raster->samples;
#pragma omp simd
        for (size_t i = 0; i < pixels; i++)
            values[i] = bytes[i];
        return true;
    }
    for (size_t i = 0; i < pixels; i++)
        values[i] = channels > 2 ? colour_at(raster, i * channels) : sample_at(raster, i * channels);
    if (channels % 2 == 0)
        apply_alpha(raster, values);
    return true;
}

void mask_set_grey_palette(Image *image, size_t bits) {
    image->palette_size = (size_t)1 << bits;
    for (size_t i = 0; i < image->palette_size; i++)
        image->palette[i] = (MaskValue)(i * UINT8_MAX / (image->palette_size - 1));
}
