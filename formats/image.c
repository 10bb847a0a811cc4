// What JPEG and PNG share: telling them apart, the size limit, and turning the picture upright.
#include "formats/image_codecs.h"

#include "base/file.h"

enum { FIRST_TRANSPOSED_ORIENTATION = 5 };

static size_t tiff_number(const uint8_t *tiff, size_t offset, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

int exif_orientation(const uint8_t *tiff, size_t size) {
    enum { ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
    if (size < 8 || tiff_number(tiff, 2, 2) != 42)
        return 1;
    const size_t directory = tiff_number(tiff, 4, 4);
    if (directory + 2 > size)
        return 1;
    const size_t entries = min_size(tiff_number(tiff, directory, 2), (size - directory - 2) / ENTRY_BYTES);
    for (size_t i = 0; i < entries; i++) {
        const size_t entry = directory + 2 + i * ENTRY_BYTES;
        const size_t value = tiff_number(tiff, entry + 8, 2);
        if (tiff_number(tiff, entry, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return 1;
}

bool image_name_is_known(const char *name) {
    static const char *const endings[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".tif",
                                          ".tiff", ".webp", ".gif", ".pbm",  ".pgm", ".ppm", ".pnm", ".pam"};
    for (size_t i = 0; i < LENGTH(endings); i++)
        if (path_ends_with(name, endings[i]))
            return true;
    return false;
}

bool image_parse_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error) {
    const bool jpeg = size >= 2 && memcmp(bytes, "\xff\xd8", 2) == 0;
    if (!jpeg && (size < 4 || memcmp(bytes, "\x89PNG", 4) != 0))
        return fail_input(error, size ? "neither a JPEG nor a PNG file" : "the file is empty");
    if (!(jpeg ? jpeg_file_header : png_file_header)(bytes, size, header, error))
        return false;
    const Pair stored = header->size;
    if (stored.h * stored.w > IMAGE_MAX_PIXELS)
        return fail_input(error, "the image claims %zux%zu pixels, and the limit is %d", stored.h, stored.w,
                          IMAGE_MAX_PIXELS);
    // Deflate packs at most 1032 bytes of 8 pixels into one; a JPEG spends a bit or more on each block of 64.
    if (stored.h * stored.w / (jpeg ? 8 * 64 : 8 * 1032) > size)
        return fail_input(error, "the image claims %zux%zu pixels, which its %zu bytes cannot hold", stored.h, stored.w,
                          size);
    if (header->orientation >= FIRST_TRANSPOSED_ORIENTATION)
        header->size = (Pair){stored.w, stored.h};
    header->plain &= header->orientation == 1;
    return true;
}

static bool turn_upright(Image *image, int orientation, Error *error) {
    const Shape from = image->shape;
    uint8_t *out = buffer_resize(&image->spare, shape_size(from));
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
            for (size_t c = 0; c < from.c; c++)
                *out++ = in[pixel * from.c + c];
        }
    }
    const Buffer turned = image->spare;
    image->spare = image->pixels;
    image->pixels = turned;
    return true;
}

bool image_decode(const uint8_t *bytes, size_t size, const ImageHeader *header, const ImageRequest *request,
                  Image *image, Error *error) {
    ImageRequest stored = *request;
    if (header->orientation != 1)
        stored.region = (Rectangle){0};
    image->top = image->left = 0;
    image->shrink = 1;
    if (!(header->kind == IMAGE_JPEG ? jpeg_file_decode : png_file_decode)(bytes, size, &stored, image, error))
        return false;
    return header->orientation == 1 || turn_upright(image, header->orientation, error);
}

void image_free(Image *image) {
    buffer_free(&image->pixels);
    buffer_free(&image->spare);
}

bool image_encode(ImageKind kind, const uint8_t *pixels, Shape shape, Buffer *file, Error *error) {
    return (kind == IMAGE_JPEG ? jpeg_file_encode : png_file_encode)(pixels, shape, file, error);
}
