// JPEG through libjpeg-turbo, which can decode a region alone, and at 1/2, 1/4 or 1/8 of the size.
#include "formats/codecs/codec.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

enum { MAX_SCANS = 100 };

// libjpeg reports a failure by a call that must not return.
typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    Error *error;
} Trap;

static void escape(j_common_ptr jpeg) {
    Trap *const trap = (Trap *)jpeg->err;
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)fail_memory(trap->error);
    else if (jpeg->err->msg_code == JERR_BAD_PRECISION || jpeg->err->msg_code == JERR_SOF_UNSUPPORTED)
        error_set(trap->error, STATUS_INPUT, "a 12-bit or lossless JPEG file is not read (%s); convert it to PNG",
                  text);
    else
        error_set(trap->error, STATUS_INPUT, "%s (%s)",
                  jpeg->is_decompressor ? "a damaged JPEG file" : "cannot encode a JPEG file", text);
    longjmp(trap->escape, 1);
}

// To libjpeg a cut file is a mere warning. Only warnings that leave the pixels whole pass here.
static void judge_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        escape(jpeg);
}

// Each scan of a progressive file passes over the whole image, and costs the file only a few bytes.
static void limit_scans(j_common_ptr jpeg) {
    if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS) {
        Trap *const trap = (Trap *)jpeg->err;
        error_set(trap->error, STATUS_INPUT, "the JPEG file has over %d scans", MAX_SCANS);
        longjmp(trap->escape, 1);
    }
}

static struct jpeg_error_mgr *trap_open(Trap *trap, Error *error) {
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = escape;
    trap->manager.emit_message = judge_message;
    trap->error = error;
    return &trap->manager;
}

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_progress_mgr progress;
    Trap trap;
} Decoder;

static bool read_header(Decoder *decoder, ImageFile file, Error *error) {
    *decoder = (Decoder){.progress.progress_monitor = limit_scans};
    decoder->jpeg.err = trap_open(&decoder->trap, error);
    if (setjmp(decoder->trap.escape))
        return false;
    jpeg_create_decompress(&decoder->jpeg);
    decoder->jpeg.progress = &decoder->progress;
    jpeg_mem_src(&decoder->jpeg, file.bytes, file.size);
    jpeg_save_markers(&decoder->jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&decoder->jpeg, TRUE);
    return true;
}

static int find_orientation(jpeg_saved_marker_ptr marker) {
    static const char mark[] = "Exif\0";
    for (; marker; marker = marker->next)
        if (marker->data_length > sizeof mark && memcmp(marker->data, mark, sizeof mark) == 0)
            return exif_orientation(marker->data, marker->data_length);
    return 1;
}

// Huffman codes spend a bit or more on each block of 64 pixels; arithmetic ones have no such floor.
static bool describe(ImageFile file, ImageHeader *header, Error *error) {
    Decoder decoder;
    const bool ok = read_header(&decoder, file, error);
    const bool arithmetic = decoder.jpeg.arith_code;
    if (ok) {
        header->size = (Pair){decoder.jpeg.image_height, decoder.jpeg.image_width};
        header->grey = decoder.jpeg.num_components == 1;
        header->plain = decoder.jpeg.num_components != 4 && !arithmetic;
        header->orientation = find_orientation(decoder.jpeg.marker_list);
    }
    jpeg_destroy_decompress(&decoder.jpeg);
    return ok && image_check_size(header->size, file, arithmetic ? 0 : 8 * 64, error);
}

// Starts the output at the region's first row and column, or a little before, and sets the image's extent.
static void start_region(j_decompress_ptr jpeg, Rectangle region, Image *image) {
    jpeg_start_decompress(jpeg);
    size_t bottom = jpeg->output_height;
    if (region.h) {
        // Colour is interpolated as if the crop's edges were the image's, so leave a margin.
        enum { MARGIN = 2 };
        const size_t left = region.left / image->shrink;
        const size_t right = min_size(divide_up(region.left + region.w, image->shrink) + MARGIN, jpeg->output_width);
        JDIMENSION first = (JDIMENSION)(left - min_size(left, MARGIN));
        JDIMENSION width = (JDIMENSION)right - first;
        jpeg_crop_scanline(jpeg, &first, &width);
        image->left = first;
        image->top = jpeg_skip_scanlines(jpeg, (JDIMENSION)(region.top / image->shrink));
        bottom = min_size(divide_up(region.top + region.h, image->shrink), bottom);
    }
    image->shape.h = bottom - image->top;
    image->shape.w = jpeg->output_width;
}

// Files store each ink inverted, as Photoshop does, so a colour is the product of its ink and black.
static void convert_cmyk(const ImageRequest *request, Image *image) {
    const uint8_t *in = image->pixels.data;
    uint8_t *out = image->pixels.data;
    for (size_t i = 0; i < shape_pixels(image->shape); i++, in += 4) {
        const unsigned black = in[3];
        out = image_put_pixel(out, request, (in[0] * black + 127) / 255, (in[1] * black + 127) / 255,
                              (in[2] * black + 127) / 255);
    }
}

static bool read_pixels(j_decompress_ptr jpeg, const ImageRequest *request, Image *image, Error *error) {
    const bool cmyk = jpeg->num_components == 4;
    const J_COLOR_SPACE colour = request->style.bgr ? JCS_EXT_BGR : JCS_EXT_RGB;
    jpeg->out_color_space = cmyk ? JCS_CMYK : request->channels == 1 ? JCS_GRAYSCALE : colour;
    while (image->shrink < 8 && 2 * image->shrink <= request->shrink)
        image->shrink *= 2;
    jpeg->scale_denom = (unsigned)image->shrink;
    image->shape.c = request->channels;
    start_region(jpeg, request->region, image);

    const size_t row_bytes = image->shape.w * (size_t)jpeg->output_components;
    uint8_t *const pixels = bytes_resize(&image->pixels, image->shape.h * row_bytes);
    if (!pixels)
        return fail_memory(error);
    for (size_t y = 0; y < image->shape.h;) {
        JSAMPROW rows[16];
        const size_t count = min_size(LENGTH(rows), image->shape.h - y);
        for (size_t i = 0; i < count; i++)
            rows[i] = pixels + (y + i) * row_bytes;
        y += jpeg_read_scanlines(jpeg, rows, (JDIMENSION)count);
    }
    if (cmyk)
        convert_cmyk(request, image);
    return true;
}

static bool read_pixels_trapped(Decoder *decoder, const ImageRequest *request, Image *image, Error *error) {
    if (setjmp(decoder->trap.escape))
        return false;
    return read_pixels(&decoder->jpeg, request, image, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    (void)header;
    Decoder decoder;
    const bool ok = read_header(&decoder, file, error) && read_pixels_trapped(&decoder, request, image, error);
    jpeg_destroy_decompress(&decoder.jpeg);
    return ok;
}

const ImageCodec jpeg_codec = {describe, decode};

typedef struct {
    struct jpeg_compress_struct jpeg;
    Trap trap;
    char *bytes;
    size_t size;
    FILE *stream;
} Encoder;

static bool write_pixels(Encoder *encoder, const uint8_t *pixels, Shape shape, int quality) {
    j_compress_ptr jpeg = &encoder->jpeg;
    if (setjmp(encoder->trap.escape))
        return false;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, encoder->stream);
    jpeg->image_height = (JDIMENSION)shape.h;
    jpeg->image_width = (JDIMENSION)shape.w;
    jpeg->input_components = (int)shape.c;
    jpeg->in_color_space = shape.c == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = (JSAMPROW)(pixels + jpeg->next_scanline * shape.w * shape.c);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

bool jpeg_file_encode(const uint8_t *pixels, Shape shape, int quality, Bytes *file, Error *error) {
    Encoder encoder = {0};
    encoder.stream = open_memstream(&encoder.bytes, &encoder.size);
    if (!encoder.stream)
        return fail_memory(error);
    encoder.jpeg.err = trap_open(&encoder.trap, error);
    const bool written = write_pixels(&encoder, pixels, shape, quality);
    jpeg_destroy_compress(&encoder.jpeg);
    const bool closed = fclose(encoder.stream) == 0;
    bytes_free(file);
    *file = (Bytes){encoder.bytes, encoder.size, encoder.size};
    return written && (closed || fail_memory(error));
}
