// From a file's own samples to the values that were asked for: the scale of deep samples, and alpha.
#include "formats/codecs/codec.h"

#include <math.h>

// Always inlined with a constant SampleType, so that no loop branches on it.
#define FOR_EACH_TYPE static inline __attribute__((always_inline))

enum { NEAR_WHITE = 224, WIDENED_BYTE = 257, TWELVE_BITS = 4095 };

// Colours are brought to 0 to 255, and alpha to 0 to 1.
typedef struct {
    Raster raster;
    bool high_byte, blends;
    float gain, alpha_gain, backdrop;
} Conversion;

typedef struct {
    float red, green, blue;
} Colour;

FOR_EACH_TYPE float sample_at(const Raster *raster, SampleType type, size_t index) {
    if (type == SAMPLES_FLOATS)
        return ((const float *)raster->samples)[index];
    return type == SAMPLES_BYTES ? (float)((const uint8_t *)raster->samples)[index]
                                 : (float)((const uint16_t *)raster->samples)[index];
}

// Of channels first to end - 1.
static SampleRange measure(const Raster *raster, size_t first, size_t end) {
    SampleRange range = {.fractions = raster->type == SAMPLES_FLOATS};
    for (size_t pixel = 0; pixel < shape_size(raster->shape); pixel += raster->shape.c) {
        for (size_t c = first; c < end; c++) {
            const float sample = sample_at(raster, raster->type, pixel + c);
            range.least = sample < range.least ? sample : range.least;
            range.most = sample > range.most ? sample : range.most;
            range.own_low_byte |= !range.fractions && (unsigned)sample % WIDENED_BYTE;
        }
    }
    return range;
}

static bool has_alpha(const Raster *raster) {
    return raster->shape.c % 2 == 0;
}

// One dark image says little about its bit depth, so it counts as 16-bit unless all its samples fit into 12 bits.
static float find_white_level(const Raster *raster, const ImageStyle *style, Image *image) {
    if (raster->stated_white > 0 || style->white_level > 0)
        return raster->stated_white > 0 ? raster->stated_white : style->white_level;
    image->range = measure(raster, 0, raster->shape.c - has_alpha(raster));
    const float level = sample_range_white(image->range);
    return level > TWELVE_BITS ? fmaxf(level, UINT16_MAX) : level;
}

FOR_EACH_TYPE float level_at(const Conversion *conversion, SampleType type, size_t index) {
    if (type == SAMPLES_SHORTS && conversion->high_byte)
        return (float)(((const uint16_t *)conversion->raster.samples)[index] >> 8);
    return sample_at(&conversion->raster, type, index) * conversion->gain;
}

FOR_EACH_TYPE Colour colour_at(const Conversion *conversion, SampleType type, size_t pixel) {
    const size_t step = conversion->raster.shape.c > 2;
    return (Colour){level_at(conversion, type, pixel), level_at(conversion, type, pixel + step),
                    level_at(conversion, type, pixel + 2 * step)};
}

FOR_EACH_TYPE float alpha_at(const Conversion *conversion, SampleType type, size_t pixel) {
    return sample_at(&conversion->raster, type, pixel + conversion->raster.shape.c - 1) * conversion->alpha_gain;
}

static float luma(Colour colour) {
    return 0.299F * colour.red + 0.587F * colour.green + 0.114F * colour.blue;
}

// A picture that has colours, but not one visible pixel, does not use its alpha channel.
FOR_EACH_TYPE void choose_backdrop(Conversion *conversion, SampleType type, AlphaRule rule) {
    const Raster *const raster = &conversion->raster;
    const float first = luma(colour_at(conversion, type, 0));
    double cover = 0, light = 0;
    bool varies = false;
    for (size_t pixel = 0; pixel < shape_size(raster->shape); pixel += raster->shape.c) {
        const float alpha = alpha_at(conversion, type, pixel), level = luma(colour_at(conversion, type, pixel));
        cover += alpha;
        light += raster->premultiplied ? level : alpha * level;
        varies |= level != first;
    }
    conversion->blends = cover > 0 || !varies;
    conversion->backdrop = rule == ALPHA_BLACK || (rule == ALPHA_AUTO && light > NEAR_WHITE * cover) ? 0 : UINT8_MAX;
}

static unsigned round_to_byte(float level) {
    return level > 0 ? level < UINT8_MAX ? (unsigned)(level + 0.5F) : UINT8_MAX : 0; // NOLINT(*-incorrect-roundings)
}

static float *put_floats(float *out, const ImageRequest *request, Colour colour, bool grey) {
    const float unit = request->style.white / UINT8_MAX;
    if (request->channels == 1) {
        *out = unit * (grey ? colour.red : luma(colour));
    } else {
        out[0] = unit * (request->style.bgr ? colour.blue : colour.red);
        out[1] = unit * colour.green;
        out[2] = unit * (request->style.bgr ? colour.red : colour.blue);
    }
    return out + request->channels;
}

FOR_EACH_TYPE void convert(Conversion conversion, SampleType type, ImageRequest request, void *out) {
    const Shape shape = conversion.raster.shape;
    if (has_alpha(&conversion.raster) && request.style.alpha != ALPHA_DROP)
        choose_backdrop(&conversion, type, request.style.alpha);
    for (size_t pixel = 0; pixel < shape_size(shape); pixel += shape.c) {
        Colour colour = colour_at(&conversion, type, pixel);
        if (conversion.blends) {
            const float alpha = alpha_at(&conversion, type, pixel);
            const float share = conversion.raster.premultiplied ? 1 : alpha, behind = (1 - alpha) * conversion.backdrop;
            colour = (Colour){share * colour.red + behind, share * colour.green + behind, share * colour.blue + behind};
        }
        if (request.style.white > 0)
            out = put_floats(out, &request, colour, shape.c <= 2);
        else
            out = image_put_pixel(out, &request, round_to_byte(colour.red), round_to_byte(colour.green),
                                  round_to_byte(colour.blue));
    }
}

static bool is_opaque(const uint8_t *samples, Shape shape) {
    uint8_t all = UINT8_MAX;
    for (size_t i = shape.c - 1; i < shape_size(shape); i += shape.c)
        all &= samples[i];
    return all == UINT8_MAX;
}

static void copy_colours(const uint8_t *in, Shape shape, ImageRequest request, uint8_t *out) {
    const size_t step = shape.c > 2;
    if (shape.c == request.channels && !request.style.bgr)
        memmove(out, in, shape_size(shape));
    else
        for (const uint8_t *const end = in + shape_size(shape); in < end; in += shape.c)
            out = image_put_pixel(out, &request, in[0], in[step], in[2 * step]);
}

bool image_from_raster(const Raster *raster, const ImageRequest *request, Image *image, Error *error) {
    if (request->as_mask)
        return mask_from_raster(raster, image, error);
    const Shape shape = raster->shape;
    const ImageStyle *const style = &request->style;
    const bool only_copied = raster->type == SAMPLES_BYTES &&
                             (!has_alpha(raster) || style->alpha == ALPHA_DROP || is_opaque(raster->samples, shape));
    image->shape = (Shape){request->channels, shape.h, shape.w};
    image->floats = style->white > 0 && !only_copied;
    // Samples that the decoder is done with are overwritten, so that a large image is not held twice.
    if (raster->samples == image->spare.data && !image->floats && request->channels <= shape.c) {
        const Bytes unused = image->pixels;
        image->pixels = image->spare;
        image->spare = unused;
    }
    void *const out = bytes_resize(&image->pixels, shape_size(image->shape) * (image->floats ? sizeof(float) : 1));
    if (!out)
        return fail_memory(error);
    Conversion conversion = {*raster, style->high_byte, .gain = 1, .alpha_gain = 1.0F / UINT8_MAX};
    if (raster->type != SAMPLES_BYTES) {
        conversion.gain = UINT8_MAX / find_white_level(raster, style, image);
        if (has_alpha(raster)) // a program that leaves the upper bits of the colours unused may do so here too
            conversion.alpha_gain =
                1 / (raster->stated_white > 0 ? raster->stated_white
                                              : sample_range_white(measure(raster, shape.c - 1, shape.c)));
    }
    if (only_copied)
        copy_colours(raster->samples, shape, *request, out);
    else if (raster->type == SAMPLES_BYTES)
        convert(conversion, SAMPLES_BYTES, *request, out);
    else if (raster->type == SAMPLES_SHORTS)
        convert(conversion, SAMPLES_SHORTS, *request, out);
    else
        convert(conversion, SAMPLES_FLOATS, *request, out);
    return true;
}
