// PNG through libpng. Its simplified calls would apply the file's gamma, which Pillow and OpenCV do not, so they serve
// for all but decoding.
#include "formats/codecs/codec.h"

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

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    // libpng allocates what a chunk before the pixels claims, up to 2 GiB, and only then finds the file shorter.
    if (skip_to_chunk(file.bytes, file.size, "IDAT") > file.size)
        return fail_png("cut short inside a chunk", error);
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_memory(&png, file.bytes, file.size))
        return fail_png(png.message, error);
    header->size = (Pair){png.height, png.width};
    header->grey = !(png.format & PNG_FORMAT_FLAG_COLOR);
    header->alpha = png.format & PNG_FORMAT_FLAG_ALPHA;
    header->deep = png.format & PNG_FORMAT_FLAG_LINEAR;
    header->plain = png.format == PNG_FORMAT_GRAY || png.format == PNG_FORMAT_RGB;
    header->orientation = find_orientation(file.bytes, file.size);
    png_image_free(&png);
    return image_check_size(header->size, file, (size_t)8 * 1032, error); // deflate packs at most 1032 bytes into one
}

static void read_input(png_structp png, png_bytep out, size_t size) {
    if (image_file_take(png_get_io_ptr(png), out, size) < size)
        png_error(png, "cut short");
}

static void escape(png_structp png, png_const_charp message) {
    (void)fail_png(message, png_get_error_ptr(png));
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void keep_indices(png_structp png, png_infop info, Image *mask) {
    png_colorp colours = NULL;
    int count = 0;
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE && png_get_PLTE(png, info, &colours, &count))
        for (; mask->palette_size < min_size((size_t)count, PALETTE_COLOURS); colours++)
            mask->palette[mask->palette_size++] = mask_colour(colours->red, colours->green, colours->blue);
    else if (png_get_bit_depth(png, info) < 8)
        mask_set_grey_palette(mask, png_get_bit_depth(png, info));
    png_set_packing(png);
}

static bool read_pixels(png_structp png, png_infop info, const ImageRequest *request, Image *image, Error *error) {
    png_read_info(png, info);
    if (request->as_mask)
        keep_indices(png, info, image);
    else
        png_set_expand(png);
    png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const Shape shape = {png_get_channels(png, info), png_get_image_height(png, info), png_get_image_width(png, info)};
    const SampleType type = png_get_bit_depth(png, info) > 8 ? SAMPLES_SHORTS : SAMPLES_BYTES;
    const bool as_wanted =
        type == SAMPLES_BYTES && shape.c == request->channels && !request->style.bgr && !request->as_mask;
    const size_t row_bytes = png_get_rowbytes(png, info);
    uint8_t *const samples = bytes_resize(as_wanted ? &image->pixels : &image->spare, shape.h * row_bytes);
    if (!samples)
        return fail_memory(error);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < shape.h; y++)
            png_read_row(png, samples + y * row_bytes, NULL);
    image->shape = shape;
    return as_wanted ||
           image_from_raster(&(Raster){.samples = samples, .shape = shape, .type = type}, request, image, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    (void)header;
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, escape, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &file, read_input);
    volatile bool ok = false;
    if (!info)
        (void)fail_memory(error);
    else if (!setjmp(png_jmpbuf(png)))
        ok = read_pixels(png, info, request, image, error);
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

const ImageCodec png_codec = {read_header, decode};

bool png_file_encode(const uint8_t *pixels, Shape shape, Bytes *file, Error *error) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)shape.w,
                     .height = (png_uint_32)shape.h,
                     .format = shape.c == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    if (!bytes_resize(file, size))
        return fail_memory(error);
    if (!png_image_write_to_memory(&png, file->data, &size, 0, pixels, 0, NULL))
        return fail_machine(error, "cannot encode a PNG file (%s)", png.message);
    file->size = size;
    return true;
}
