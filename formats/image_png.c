// PNG through libpng's simplified calls.
#include "formats/image_codecs.h"

#include <png.h>

static bool fail_png(const png_image *png, Error *error) {
    return fail_input(error, "a damaged PNG file (%s)", png->message);
}

static bool begin_read(png_image *png, const uint8_t *bytes, size_t size, Error *error) {
    *png = (png_image){.version = PNG_IMAGE_VERSION};
    return png_image_begin_read_from_memory(png, bytes, size) || fail_png(png, error);
}

// The simplified calls hide the eXIf chunk. A chunk is a length, a name, the content and a checksum.
static int find_orientation(const uint8_t *bytes, size_t size) {
    for (size_t at = 8; at + 12 <= size;) {
        const size_t length = png_get_uint_32(bytes + at);
        if (memcmp(bytes + at + 4, "eXIf", 4) == 0)
            return exif_orientation(bytes + at + 8, min_size(length, size - at - 12));
        at += length + 12;
    }
    return 1;
}

bool png_file_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error) {
    png_image png;
    if (!begin_read(&png, bytes, size, error))
        return false;
    *header = (ImageHeader){.kind = IMAGE_PNG,
                            .size = {png.height, png.width},
                            .grey = !(png.format & PNG_FORMAT_FLAG_COLOR),
                            .plain = png.format == PNG_FORMAT_GRAY || png.format == PNG_FORMAT_RGB,
                            .orientation = find_orientation(bytes, size)};
    png_image_free(&png);
    return true;
}

bool png_file_decode(const uint8_t *bytes, size_t size, const ImageRequest *request, Image *image, Error *error) {
    png_image png;
    if (!begin_read(&png, bytes, size, error))
        return false;
    // Without this flag 16-bit samples count as linear light and come out brighter than their 8-bit twins.
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    // Alpha is read and dropped here, since libpng would blend it with a background.
    png.format = PNG_FORMAT_RGBA;
    image->shape = (Shape){request->channels, png.height, png.width};
    const size_t pixels = shape_pixels(image->shape);
    uint8_t *const rgba = buffer_resize(&image->pixels, 4 * pixels);
    if (!rgba) {
        png_image_free(&png);
        return fail_memory(error);
    }
    if (!png_image_finish_read(&png, NULL, rgba, 0, NULL))
        return fail_png(&png, error);
    uint8_t *out = rgba;
    for (const uint8_t *in = rgba; in < rgba + 4 * pixels; in += 4)
        out = image_put_pixel(out, request, in[0], in[1], in[2]);
    return true;
}

bool png_file_encode(const uint8_t *pixels, Shape shape, Buffer *file, Error *error) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)shape.w,
                     .height = (png_uint_32)shape.h,
                     .format = shape.c == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    if (!buffer_resize(file, size))
        return fail_memory(error);
    if (!png_image_write_to_memory(&png, file->data, &size, 0, pixels, 0, NULL))
        return fail_machine(error, "cannot encode a PNG file (%s)", png.message);
    file->size = size;
    return true;
}
