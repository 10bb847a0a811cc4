#include "formats/codecs/codec.h"

static size_t tiff_number(const uint8_t *tiff, size_t offset, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

int exif_orientation(const uint8_t *tiff, size_t size) {
    enum { ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
    static const char mark[] = "Exif\0";
    if (size > sizeof mark && memcmp(tiff, mark, sizeof mark) == 0) {
        tiff += sizeof mark;
        size -= sizeof mark;
    }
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

bool image_check_size(Pair size, ImageFile file, size_t pixels_per_byte, Error *error) {
    if (!size.h || !size.w)
        return fail_input(error, "the image has no pixels");
    if (size.h > IMAGE_MAX_PIXELS / size.w)
        return fail_input(error, "the image claims %zux%zu pixels, and the limit is %d", size.h, size.w,
                          IMAGE_MAX_PIXELS);
    return !pixels_per_byte || size.h * size.w / pixels_per_byte <= file.size ||
           fail_input(error, "the image claims %zux%zu pixels, which its %zu bytes cannot hold", size.h, size.w,
                      file.size);
}

size_t image_file_take(ImageFile *rest, void *out, size_t size) {
    size = min_size(size, rest->size);
    memcpy(out, rest->bytes, size);
    *rest = (ImageFile){rest->bytes + size, rest->size - size};
    return size;
}
