// TIFF through libtiff. Grey and RGB samples of 8 bits or more are taken as they are stored; the library turns all else
// (palettes, bits, YCbCr, CMYK, Lab) into RGBA bytes.
#include "formats/codecs/codec.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <tiffio.h>

enum { MAX_DIRECTORIES = 64, LARGEST_USUAL_TILE = 1 << 22 };

typedef struct {
    ImageFile file;
    uint64_t offset;
    char message[1024]; // the library's first
    TIFF *tiff;
    Shape shape; // with all of the file's channels
    uint16_t bits, number_format, photometric, planar, orientation;
    bool as_stored, alpha, premultiplied;
} Decoder;

static tmsize_t read_input(thandle_t handle, void *out, tmsize_t wanted) {
    Decoder *const decoder = handle;
    const size_t start = min_size(decoder->offset, decoder->file.size);
    const size_t size = min_size((size_t)wanted, decoder->file.size - start);
    memcpy(out, decoder->file.bytes + start, size);
    decoder->offset += size;
    return (tmsize_t)size;
}

static toff_t seek_input(thandle_t handle, toff_t offset, int from) {
    Decoder *const decoder = handle;
    return decoder->offset = offset + (from == SEEK_CUR ? decoder->offset : from == SEEK_END ? decoder->file.size : 0);
}

static toff_t input_size(thandle_t handle) {
    return ((const Decoder *)handle)->file.size;
}

static int map_input(thandle_t handle, void **bytes, toff_t *size) {
    *bytes = (void *)((const Decoder *)handle)->file.bytes;
    *size = input_size(handle);
    return 1;
}

static int close_input(thandle_t handle) {
    (void)handle;
    return 0;
}

static int keep_message(TIFF *tiff, void *context, const char *module, const char *format, va_list arguments) {
    (void)tiff;
    (void)module;
    Decoder *const decoder = context;
    if (!decoder->message[0])
        vsnprintf(decoder->message, sizeof decoder->message, format, arguments);
    return 1;
}

static void silence_library(void) {
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
}

static bool fail_tiff(const Decoder *decoder, Error *error) {
    return fail_input(error, "a damaged TIFF file (%s)", decoder->message[0] ? decoder->message : "cut short");
}

// Returns `absent` if the file lacks a tag that has no default.
static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t absent) {
    TIFFGetFieldDefaulted(tiff, tag, &absent);
    return absent;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static bool holds_plain_numbers(const Decoder *decoder) {
    const size_t bits = decoder->bits;
    if (decoder->number_format == SAMPLEFORMAT_IEEEFP)
        return bits == 32 || bits == 64;
    return bits == 8 || bits == 16 || bits == 32 || bits == 64 ||
           (bits > 8 && bits < 16 && decoder->number_format == SAMPLEFORMAT_UINT);
}

static bool read_tags(Decoder *decoder, Error *error) {
    TIFF *const tiff = decoder->tiff;
    const size_t channels = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1);
    decoder->shape = (Shape){channels, long_tag(tiff, TIFFTAG_IMAGELENGTH), long_tag(tiff, TIFFTAG_IMAGEWIDTH)};
    decoder->bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    decoder->number_format = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    decoder->photometric =
        short_tag(tiff, TIFFTAG_PHOTOMETRIC, channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    decoder->planar = short_tag(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    decoder->orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    uint16_t extra_count = 0;
    const uint16_t *extras = NULL;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    const uint16_t extra = extra_count ? extras[0] : EXTRASAMPLE_UNSPECIFIED;
    const bool rgb = decoder->photometric == PHOTOMETRIC_RGB, grey_or_rgb = decoder->photometric <= PHOTOMETRIC_RGB;
    decoder->alpha = extra != EXTRASAMPLE_UNSPECIFIED || (rgb && channels == 4); // OpenCV leaves the tag out
    if (grey_or_rgb && channels != (rgb ? 3U : 1U) + decoder->alpha)
        return fail_input(error, "a TIFF file of %zu channels, not grey or RGB; store such records as IDX or LMDB",
                          channels);
    if (decoder->number_format > SAMPLEFORMAT_IEEEFP)
        return fail_input(error, "a TIFF file of complex or untyped numbers is not read; convert it");
    decoder->as_stored = grey_or_rgb && holds_plain_numbers(decoder);
    decoder->premultiplied = !decoder->as_stored || extra == EXTRASAMPLE_ASSOCALPHA;
    char cause[1024] = "its compression is unknown";
    if (!TIFFIsCODECConfigured(short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE)) ||
        (!decoder->as_stored && !TIFFRGBAImageOK(tiff, cause)))
        return fail_input(error, "this kind of TIFF file is not read (%s); convert it", cause);
    const Pair size = {decoder->shape.h, decoder->shape.w};
    if (!image_check_size(size, decoder->file, 0, error))
        return false;
    const size_t tile = (size_t)long_tag(tiff, TIFFTAG_TILELENGTH) * long_tag(tiff, TIFFTAG_TILEWIDTH);
    return (tile <= max_size(4 * size.h * size.w, LARGEST_USUAL_TILE) && channels <= 8) ||
           fail_input(error, "a damaged TIFF file (its tiles or channels are absurd)");
}

// Close the decoder also after a failure.
static bool decoder_open(Decoder *decoder, ImageFile file, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);
    *decoder = (Decoder){.file = file};
    TIFFOpenOptions *const options = TIFFOpenOptionsAlloc();
    if (!options)
        return fail_memory(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_message, decoder);
    decoder->tiff = TIFFClientOpenExt("TIFF", "r", decoder, read_input, read_input, seek_input, close_input, input_size,
                                      map_input, NULL, options);
    TIFFOpenOptionsFree(options);
    return decoder->tiff ? read_tags(decoder, error) : fail_tiff(decoder, error);
}

static void decoder_close(const Decoder *decoder) {
    if (decoder->tiff)
        TIFFClose(decoder->tiff);
}

// Thumbnails, the levels of a pyramid and masks are no pages.
static bool check_single_page(const Decoder *decoder, Error *error) {
    TIFF *const tiff = decoder->tiff;
    for (size_t i = 1; i < MAX_DIRECTORIES && !TIFFLastDirectory(tiff) && TIFFReadDirectory(tiff); i++)
        if (!(long_tag(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) &&
            long_tag(tiff, TIFFTAG_IMAGEWIDTH) >= decoder->shape.w)
            return fail_input(error, "a TIFF file of several pages; save each page as a file of its own");
    return true;
}

static SampleType sample_type(const Decoder *decoder) {
    if (decoder->number_format != SAMPLEFORMAT_UINT || decoder->bits > 16)
        return SAMPLES_FLOATS;
    return decoder->bits > 8 ? SAMPLES_SHORTS : SAMPLES_BYTES;
}

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    Decoder decoder;
    const bool ok = decoder_open(&decoder, file, error) && check_single_page(&decoder, error);
    decoder_close(&decoder);
    header->size = (Pair){decoder.shape.h, decoder.shape.w};
    header->grey = decoder.photometric <= PHOTOMETRIC_MINISBLACK;
    header->alpha = decoder.alpha;
    header->deep = decoder.as_stored && sample_type(&decoder) != SAMPLES_BYTES;
    header->orientation = decoder.orientation;
    if (header->deep && decoder.bits > 8 && decoder.bits < 16)
        header->stated_white = (float)((1 << decoder.bits) - 1);
    return ok;
}

// The library has put whole bytes into the machine's order. Other sizes are packed, from the highest bit.
static double stored_sample(const Decoder *decoder, const void *row, size_t index) {
    const bool is_signed = decoder->number_format == SAMPLEFORMAT_INT;
    const size_t bits = decoder->bits;
    if (decoder->number_format == SAMPLEFORMAT_IEEEFP)
        return bits == 32 ? ((const float *)row)[index] : ((const double *)row)[index];
    if (bits == 8)
        return is_signed ? ((const int8_t *)row)[index] : ((const uint8_t *)row)[index];
    if (bits == 16)
        return is_signed ? ((const int16_t *)row)[index] : ((const uint16_t *)row)[index];
    if (bits == 32)
        return is_signed ? (double)((const int32_t *)row)[index] : (double)((const uint32_t *)row)[index];
    if (bits == 64)
        return is_signed ? (double)((const int64_t *)row)[index] : (double)((const uint64_t *)row)[index];
    unsigned value = 0;
    for (size_t bit = index * bits; bit < (index + 1) * bits; bit++)
        value = value << 1 | (((const uint8_t *)row)[bit / 8] >> (7 - bit % 8) & 1U);
    return value;
}

// Puts `count` samples at first, first + step and so on.
static bool put_row(const Decoder *decoder, const void *row, size_t count, void *samples, size_t first, size_t step) {
    const SampleType type = sample_type(decoder);
    const bool negative = decoder->photometric == PHOTOMETRIC_MINISWHITE && type != SAMPLES_FLOATS;
    if (step == 1 && !negative && type != SAMPLES_FLOATS && decoder->bits % 8 == 0) {
        memcpy((uint8_t *)samples + first * decoder->bits / 8, row, count * decoder->bits / 8);
        return true;
    }
    for (size_t i = 0, at = first; i < count; i++, at += step) {
        double value = stored_sample(decoder, row, i);
        if (negative && at % decoder->shape.c == 0)
            value = (1 << decoder->bits) - 1 - value;
        if (!(fabs(value) < 1e37))
            return false;
        if (type == SAMPLES_FLOATS)
            ((float *)samples)[at] = (float)value;
        else if (type == SAMPLES_SHORTS)
            ((uint16_t *)samples)[at] = (uint16_t)value;
        else
            ((uint8_t *)samples)[at] = (uint8_t)value;
    }
    return true;
}

// A block is a strip or a tile, of all channels or of one.
static bool read_blocks(const Decoder *decoder, Bytes *block, void *samples, Error *error) {
    TIFF *const tiff = decoder->tiff;
    const Shape shape = decoder->shape;
    const bool tiled = TIFFIsTiled(tiff);
    const Pair size = tiled ? (Pair){long_tag(tiff, TIFFTAG_TILELENGTH), long_tag(tiff, TIFFTAG_TILEWIDTH)}
                            : (Pair){min_size(long_tag(tiff, TIFFTAG_ROWSPERSTRIP), shape.h), shape.w};
    const size_t planes = decoder->planar == PLANARCONFIG_SEPARATE ? shape.c : 1;
    const size_t row_bytes = divide_up(size.w * shape.c / planes * decoder->bits, 8);
    if (!size.h || !size.w)
        return fail_tiff(decoder, error);
    if (!bytes_resize(block, size.h * row_bytes))
        return fail_memory(error);
    const size_t across = divide_up(shape.w, size.w), down = divide_up(shape.h, size.h);
    for (size_t index = 0; index < planes * down * across; index++) {
        const size_t top = index / across % down * size.h, left = index % across * size.w;
        const size_t rows = min_size(size.h, shape.h - top), columns = min_size(size.w, shape.w - left);
        const tmsize_t got = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, (uint32_t)index, block->data,
                                                                                  (tmsize_t)block->size);
        if (got < (tmsize_t)(rows * row_bytes))
            return fail_tiff(decoder, error);
        for (size_t y = 0; y < rows; y++)
            if (!put_row(decoder, (const uint8_t *)block->data + y * row_bytes, columns * shape.c / planes, samples,
                         ((top + y) * shape.w + left) * shape.c + index / (down * across), planes))
                return fail_input(error, "the TIFF file holds NaN or infinite samples; replace them by numbers");
    }
    return true;
}

static bool tag_starts_with(TIFF *tiff, uint32_t tag, const char *start) {
    const char *text = NULL;
    return TIFFGetField(tiff, tag, &text) && text && strncmp(text, start, strlen(start)) == 0;
}

// Makes the decoder give a mask's samples as they are stored. Returns whether 0 stands for white in them. ImageJ, and
// tifffile for single bits, say so only of how the numbers are shown.
static bool keep_indices(Decoder *decoder, Image *mask) {
    TIFF *const tiff = decoder->tiff;
    const uint16_t *red = NULL, *green = NULL, *blue = NULL;
    const bool negative = decoder->photometric == PHOTOMETRIC_MINISWHITE;
    if (decoder->shape.c != 1 || decoder->photometric > PHOTOMETRIC_PALETTE || !decoder->bits ||
        (!decoder->as_stored && (decoder->bits > 16 || decoder->number_format != SAMPLEFORMAT_UINT)))
        return false;
    if (decoder->photometric == PHOTOMETRIC_PALETTE && decoder->bits <= 8 &&
        TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue))
        for (size_t i = 0; i < (size_t)1 << decoder->bits; i++)
            mask->palette[mask->palette_size++] =
                mask_colour((uint8_t)(red[i] >> 8), (uint8_t)(green[i] >> 8), (uint8_t)(blue[i] >> 8));
    else if (decoder->bits < 8)
        mask_set_grey_palette(mask, decoder->bits);
    decoder->as_stored = true;
    decoder->photometric = PHOTOMETRIC_MINISBLACK;
    return negative && sample_type(decoder) != SAMPLES_FLOATS &&
           !tag_starts_with(tiff, TIFFTAG_IMAGEDESCRIPTION, "ImageJ=") &&
           !(decoder->bits == 1 && tag_starts_with(tiff, TIFFTAG_SOFTWARE, "tifffile"));
}

// Small numbers are classes even in a negative, and stay.
static void invert_mask(const Image *mask, size_t bits) {
    MaskValue *const values = mask->pixels.data;
    const MaskValue white = (1 << bits) - 1;
    bool inverts = bits == 1;
    for (size_t i = 0; i < shape_pixels(mask->shape); i++) {
        if (values[i] && values[i] < white / 2)
            return;
        inverts |= values[i] != 0;
    }
    for (size_t i = 0; inverts && i < shape_pixels(mask->shape); i++)
        values[i] = white - values[i];
}

static bool read_pixels(Decoder *decoder, const ImageHeader *header, const ImageRequest *request, Image *image,
                        Error *error) {
    static const size_t sample_bytes[] = {[SAMPLES_BYTES] = 1, [SAMPLES_SHORTS] = 2, [SAMPLES_FLOATS] = 4};
    const Shape shape = {decoder->as_stored ? decoder->shape.c : 4, decoder->shape.h, decoder->shape.w};
    const SampleType type = decoder->as_stored ? sample_type(decoder) : SAMPLES_BYTES;
    void *const samples = bytes_resize(&image->spare, shape_size(shape) * sample_bytes[type]);
    if (!samples)
        return fail_memory(error);
    decoder->message[0] = '\0';
    if (decoder->as_stored && !read_blocks(decoder, &image->pixels, samples, error))
        return false;
    // Asked for the file's own orientation, the library turns nothing.
    if (!decoder->as_stored && (!TIFFReadRGBAImageOriented(decoder->tiff, (uint32_t)shape.w, (uint32_t)shape.h, samples,
                                                           decoder->orientation, 1) ||
                                decoder->message[0]))
        return fail_tiff(decoder, error);
    return image_from_raster(&(Raster){samples, shape, type, header->stated_white, decoder->premultiplied}, request,
                             image, error);
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    Decoder decoder;
    bool ok = decoder_open(&decoder, file, error);
    const bool negative = ok && request->as_mask && keep_indices(&decoder, image);
    ok = ok && read_pixels(&decoder, header, request, image, error);
    if (ok && negative)
        invert_mask(image, decoder.bits);
    decoder_close(&decoder);
    return ok;
}

const ImageCodec tiff_codec = {read_header, decode};
