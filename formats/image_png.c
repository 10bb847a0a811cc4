// PNG through libpng. Its simplified calls would apply the file's gamma, which Pillow and OpenCV do not, so they serve
// for all but decoding.
#include "formats/image_codecs.h"

#include <png.h>

static bool fail_png(const char *message, Error *error) {
    return fail_input(error, "a damaged PNG file (%s)", message);
}

// A chunk is a length, a name, the content and a checksum. Returns the offset of the first one with this name, or else
// where the chunks end, which is past `size` if one claims more than the file holds.
static size_t skip_to_chunk(const uint8_t *bytes, size_t size, const char *name) {
    size_t at = min_size(8, size); // past the signature
    while (at + 8 <= size && memcmp(bytes + at + 4, name, 4) != 0)
        at += (size_t)png_get_uint_32(bytes + at) + 12;
    return at;
}

// The simplified calls hide the eXIf chunk.
static int find_orientation(const uint8_t *bytes, size_t size) {
    const size_t at = skip_to_chunk(bytes, size, "eXIf");
    if (at + 12 > size)
        return 1;
    return exif_orientation(bytes + at + 8, min_size(png_get_uint_32(bytes + at), size - at - 12));
}

bool png_file_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error) {
    // libpng allocates what a chunk before the pixels claims, up to 2 GiB, and only then finds the file shorter.
    if (skip_to_chunk(bytes, size, "IDAT") > size)
        return fail_png("cut short inside a chunk", error);
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_memory(&png, bytes, size))
        return fail_png(png.message, error);
    *header = (ImageHeader){.kind = IMAGE_PNG,
                            .size = {png.height, png.width},
                            .grey = !(png.format & PNG_FORMAT_FLAG_COLOR),
                            .plain = png.format == PNG_FORMAT_GRAY || png.format == PNG_FORMAT_RGB,
                            .orientation = find_orientation(bytes, size)};
    png_image_free(&png);
    return true;
}

typedef struct {
    const uint8_t *at, *end;
    Error *error;
} Input;

static void read_input(png_structp png, png_bytep out, size_t size) {
    Input *const input = png_get_io_ptr(png);
    if (size > (size_t)(input->end - input->at))
        png_error(png, "cut short");
    memcpy(out, input->at, size);
    input->at += size;
}

static void escape(png_structp png, png_const_charp message) {
    (void)fail_png(message, ((Input *)png_get_error_ptr(png))->error);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static bool read_pixels(png_structp png, png_infop info, const ImageRequest *request, Image *image, Error *error) {
    png_read_info(png, info);
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    if (request->channels == 3)
        png_set_gray_to_rgb(png);
    if (request->channels == 3 && request->bgr)
        png_set_bgr(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    image->shape = (Shape){request->channels, png_get_image_height(png, info), png_get_image_width(png, info)};
    const size_t row_bytes = png_get_rowbytes(png, info);
    uint8_t *const pixels = buffer_resize(&image->pixels, image->shape.h * row_bytes);
    if (!pixels)
        return fail_memory(error);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < image->shape.h; y++)
            png_read_row(png, pixels + y * row_bytes, NULL);
    if (png_get_channels(png, info) > request->channels)
        for (size_t i = 0; i < shape_pixels(image->shape); i++) // NOLINTNEXTLINE(*CallAndMessage): libpng filled them
            image_put_pixel(pixels + i, request, pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]);
    return true;
}

static bool read_pixels_trapped(png_structp png, png_infop info, const ImageRequest *request, Image *image,
                                Error *error) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_pixels(png, info, request, image, error);
}

bool png_file_decode(const uint8_t *bytes, size_t size, const ImageRequest *request, Image *image, Error *error) {
    Input input = {bytes, bytes + size, error};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &input, escape, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &input, read_input);
    const bool ok = info ? read_pixels_trapped(png, info, request, image, error) : fail_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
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
