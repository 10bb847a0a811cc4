// Picks the codec by a file's first bytes, and applies the EXIF orientation to what it decodes.
#include "formats/image.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "formats/codecs/codec.h"

#include <ctype.h>

enum { FIRST_TRANSPOSED_ORIENTATION = 5 };

static const ImageCodec *const codecs[] = {
    [IMAGE_JPEG] = &jpeg_codec, [IMAGE_PNG] = &png_codec, [IMAGE_BMP] = &bmp_codec, [IMAGE_TIFF] = &tiff_codec,
    [IMAGE_WEBP] = &webp_codec, [IMAGE_GIF] = &gif_codec, [IMAGE_PNM] = &pnm_codec};

const char *const image_endings[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".tif",
                                     ".tiff", ".webp", ".gif", ".pbm",  ".pgm", ".ppm", ".pnm"};

bool image_name_is_known(const char *name) {
    return path_ends_with_any(name, image_endings, IMAGE_ENDINGS);
}

static bool find_kind(ImageFile file, ImageKind *kind) {
    static const struct {
        size_t offset;
        const char *mark;
        size_t length;
        ImageKind kind;
    } marks[] = {{0, "\xff\xd8", 2, IMAGE_JPEG}, {0, "\x89PNG", 4, IMAGE_PNG}, {0, "BM", 2, IMAGE_BMP},
                 {0, "II*", 4, IMAGE_TIFF},      {0, "MM\0*", 4, IMAGE_TIFF},  {0, "II+", 4, IMAGE_TIFF},
                 {0, "MM\0+", 4, IMAGE_TIFF},    {8, "WEBP", 4, IMAGE_WEBP},   {0, "GIF8", 4, IMAGE_GIF}};
    for (size_t i = 0; i < LENGTH(marks); i++) {
        *kind = marks[i].kind;
        if (file.size >= marks[i].offset + marks[i].length &&
            memcmp(file.bytes + marks[i].offset, marks[i].mark, marks[i].length) == 0)
            return true;
    }
    *kind = IMAGE_PNM;
    return file.size > 2 && file.bytes[0] == 'P' && file.bytes[1] >= '1' && file.bytes[1] <= '6' &&
           (isspace(file.bytes[2]) || file.bytes[2] == '#');
}

bool image_is_transposed(const ImageHeader *header) {
    return header->orientation >= FIRST_TRANSPOSED_ORIENTATION;
}

static void transpose_size(ImageHeader *header) {
    if (image_is_transposed(header))
        header->size = (Pair){header->size.w, header->size.h};
}

bool image_parse_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error) {
    const ImageFile file = {bytes, size};
    *header = (ImageHeader){.orientation = 1};
    if (!size)
        return fail_input(error, "the file is empty");
    if (!find_kind(file, &header->kind)) {
        error_set(error, STATUS_INPUT, "not a JPEG, PNG, BMP, TIFF, WebP, GIF or PNM file");
        return fail_bytes_kind(error, bytes, size, KINDS_IMAGE, "an image that ctrain reads");
    }
    if (!codecs[header->kind]->header(file, header, error))
        return false;
    transpose_size(header);
    header->lossy |= header->kind == IMAGE_JPEG;
    header->plain &= header->orientation == 1;
    return true;
}

void image_ignore_orientation(ImageHeader *header) {
    transpose_size(header);
    header->orientation = 1;
}

static void swap_buffers(Image *image) {
    const Bytes made = image->spare;
    image->spare = image->pixels;
    image->pixels = made;
}

static bool turn_upright(Image *image, size_t value_bytes, int orientation, Error *error) {
    const Shape from = image->shape;
    const size_t pixel_bytes = from.c * value_bytes;
    uint8_t *out = bytes_resize(&image->spare, shape_pixels(from) * pixel_bytes);
    if (!out)
        return fail_memory(error);
    const bool transposed = orientation >= FIRST_TRANSPOSED_ORIENTATION;
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    image->shape = transposed ? (Shape){from.c, from.w, from.h} : from;
    const uint8_t *const in = image->pixels.data;
    for (size_t y = 0; y < image->shape.h; y++) {
        for (size_t x = 0; x < image->shape.w; x++) {
            const size_t row = transposed ? x : y;
            const size_t column = transposed ? y : x;
            const size_t pixel =
                (from_bottom ? from.h - 1 - row : row) * from.w + (from_right ? from.w - 1 - column : column);
            for (size_t i = 0; i < pixel_bytes; i++)
                *out++ = in[pixel * pixel_bytes + i];
        }
    }
    swap_buffers(image);
    return true;
}

static bool widen_to_floats(Image *image, float white, Error *error) {
    const size_t count = shape_size(image->shape);
    float *const out = bytes_resize(&image->spare, count * sizeof *out);
    if (!out)
        return fail_memory(error);
    const uint8_t *const in = image->pixels.data;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = (float)in[i] * (white / UINT8_MAX);
    swap_buffers(image);
    image->floats = true;
    return true;
}

bool image_decode(const uint8_t *bytes, size_t size, const ImageHeader *header, const ImageRequest *request,
                  Image *image, Error *error) {
    ImageRequest stored = *request;
    if (header->orientation != 1)
        stored.region = (Rectangle){0};
    *image = (Image){.shrink = 1, .pixels = image->pixels, .spare = image->spare};
    return codecs[header->kind]->decode((ImageFile){bytes, size}, header, &stored, image, error) &&
           (header->orientation == 1 ||
            turn_upright(image, image->floats ? sizeof(float) : 1, header->orientation, error)) &&
           (image->floats || request->style.white == 0 || widen_to_floats(image, request->style.white, error));
}

// Lossy compression tints greys a little.
static void remove_tints(const Image *mask) {
    enum { MOST_TINT = 12 };
    MaskValue *const values = mask->pixels.data;
    for (size_t i = 0; i < shape_pixels(mask->shape); i++) {
        const int32_t red = values[i] >> 16 & UINT8_MAX, green = values[i] >> 8 & UINT8_MAX,
                      blue = values[i] & UINT8_MAX;
        if (values[i] >= MASK_COLOUR && abs(red - green) <= MOST_TINT && abs(blue - green) <= MOST_TINT)
            values[i] = green;
    }
}

bool image_decode_mask(const uint8_t *bytes, size_t size, const ImageHeader *header, Image *mask, Error *error) {
    const ImageRequest request = {.channels = header->grey ? 1 : 3, .as_mask = true};
    *mask = (Image){.shrink = 1, .pixels = mask->pixels, .spare = mask->spare};
    if (!codecs[header->kind]->decode((ImageFile){bytes, size}, header, &request, mask, error))
        return false;
    if (header->kind == IMAGE_JPEG) { // its decoder makes no Raster
        swap_buffers(mask);
        if (!mask_from_raster(&(Raster){.samples = mask->spare.data, .shape = mask->shape}, mask, error))
            return false;
    }
    if (header->lossy && !header->grey)
        remove_tints(mask);
    return header->orientation == 1 || turn_upright(mask, sizeof(MaskValue), header->orientation, error);
}

void image_free(Image *image) {
    bytes_free(&image->pixels);
    bytes_free(&image->spare);
}

bool image_encode(ImageKind kind, const uint8_t *pixels, Shape shape, Bytes *file, Error *error) {
    enum { QUALITY = 95 };
    return kind == IMAGE_JPEG ? jpeg_file_encode(pixels, shape, QUALITY, file, error)
                              : png_file_encode(pixels, shape, file, error);
}

bool image_encode_jpeg(const uint8_t *pixels, Shape shape, int quality, Bytes *file, Error *error) {
    return jpeg_file_encode(pixels, shape, quality, file, error);
}
