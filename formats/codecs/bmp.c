// BMP through stb_image. That library reads past the end of a cut file and of a short palette, and knows neither run
// lengths nor gaps, so it is given a checked copy with the one layout that it gets right. It sees no other format.
#include "formats/codecs/codec.h"

#include <stb/stb_image.h>

// Offsets in the file
enum { AT_PIXELS_START = 10, AT_INFO = 14, AT_WIDTH = 18, AT_HEIGHT = 22, AT_PLANES = 26, AT_BITS = 28 };
enum { AT_PACKING = 30, AT_MASKS = 54, AT_ALPHA_MASK = 66 };
enum { OS2_INFO = 12, PLAIN_INFO = 40, INFO_WITH_ALPHA = 56, V4_INFO = 108, V5_INFO = 124, COLOURS = 256 };
enum { UNPACKED, RUNS_OF_BYTES, RUNS_OF_NIBBLES, MASKED };

typedef struct {
    ImageFile file;
    size_t info_bytes, bits, packing, pixels_start;
    Pair size;
    bool top_down;
    size_t colours, colour_bytes; // of the palette
} Layout;

static size_t number_at(ImageFile file, size_t offset, size_t bytes) {
    size_t value = 0;
    while (bytes--)
        value = value << 8 | (offset + bytes < file.size ? file.bytes[offset + bytes] : 0);
    return value;
}

static bool fail_bmp(const char *cause, Error *error) {
    return fail_input(error, "a damaged BMP file (%s)", cause);
}

static bool has_runs(const Layout *bmp) {
    return bmp->packing == RUNS_OF_BYTES || bmp->packing == RUNS_OF_NIBBLES;
}

static size_t row_bytes(size_t width, size_t bits) {
    return 4 * divide_up(width * bits, 32);
}

static const uint8_t *palette_colour(const Layout *bmp, size_t index) {
    return bmp->file.bytes + AT_INFO + bmp->info_bytes + index * bmp->colour_bytes;
}

static bool read_layout(ImageFile file, Layout *bmp, Error *error) {
    const size_t info_bytes = number_at(file, AT_INFO, 4);
    const bool os2 = info_bytes == OS2_INFO;
    const size_t side_bytes = os2 ? 2 : 4;
    const int64_t height = (int32_t)number_at(file, AT_WIDTH + side_bytes, side_bytes);
    const size_t bits = number_at(file, AT_WIDTH + 2 * side_bytes + 2, 2);
    *bmp = (Layout){file,
                    info_bytes,
                    bits,
                    os2 ? UNPACKED : number_at(file, AT_PACKING, 4),
                    number_at(file, AT_PIXELS_START, 4),
                    {(size_t)llabs(height), number_at(file, AT_WIDTH, side_bytes)},
                    height < 0,
                    .colour_bytes = os2 ? 3 : 4};
    if ((!os2 && info_bytes < PLAIN_INFO) || info_bytes > V5_INFO || bmp->pixels_start < AT_INFO + info_bytes)
        return fail_bmp("its header is cut short or unknown", error);
    const size_t packing_for_bits = bits == 4   ? RUNS_OF_NIBBLES
                                    : bits == 8 ? RUNS_OF_BYTES
                                    : bits % 16 ? UNPACKED
                                                : MASKED;
    if ((bits != 1 && bits != 4 && (!bits || bits % 8 || bits > 32)) ||
        (bmp->packing != UNPACKED && bmp->packing != packing_for_bits))
        return fail_input(error, "a BMP file of %zu bits a pixel with compression %zu is not read; convert it to PNG",
                          bits, bmp->packing);
    if (!image_check_size(bmp->size, file, 0, error))
        return false;
    if (bmp->pixels_start + (has_runs(bmp) ? 0 : bmp->size.h * row_bytes(bmp->size.w, bits)) > file.size)
        return fail_bmp("cut short", error);
    if (bits <= 8)
        bmp->colours = min_size((size_t)1 << bits, (bmp->pixels_start - AT_INFO - info_bytes) / bmp->colour_bytes);
    return bits > 8 || bmp->colours || fail_bmp("it has no palette", error);
}

static size_t alpha_mask(const Layout *bmp) {
    return bmp->packing == MASKED && bmp->info_bytes >= INFO_WITH_ALPHA ? number_at(bmp->file, AT_ALPHA_MASK, 4) : 0;
}

static bool read_header(ImageFile file, ImageHeader *header, Error *error) {
    Layout bmp;
    if (!read_layout(file, &bmp, error))
        return false;
    header->size = bmp.size;
    header->alpha = alpha_mask(&bmp) || (bmp.bits == 32 && bmp.packing == UNPACKED);
    header->grey = bmp.colours > 0;
    for (size_t i = 0; i < bmp.colours; i++)
        header->grey &= memcmp(palette_colour(&bmp, i), palette_colour(&bmp, i) + 1, 2) == 0;
    return true;
}

// A count and an index; or 0 and a command: end the row, end the picture, move, or take so many indices as they are.
// Writes a byte for each pixel.
static bool expand_runs(const Layout *bmp, uint8_t *rows, Error *error) {
    enum { END_OF_ROW, END_OF_PICTURE, MOVE };
    const uint8_t *in = bmp->file.bytes + bmp->pixels_start, *const end = bmp->file.bytes + bmp->file.size;
    for (size_t y = 0, x = 0; y + 1 < bmp->size.h || (y < bmp->size.h && x < bmp->size.w);) {
        if (end - in < 2)
            return fail_bmp("cut short", error);
        const size_t repeats = in[0], command = in[1], literals = repeats || command <= MOVE ? 0 : command;
        const size_t length = 2 + (!repeats && command == MOVE ? 2 : 2 * divide_up(literals * bmp->bits, 16));
        if ((size_t)(end - in) < length)
            return fail_bmp("cut short", error);
        for (size_t i = 0; i < repeats + literals && x < bmp->size.w; i++) {
            const uint8_t byte = repeats ? in[1] : in[2 + i * bmp->bits / 8];
            rows[y * row_bytes(bmp->size.w, 8) + x++] = bmp->bits == 8 ? byte : i % 2 ? byte & 15 : byte >> 4;
        }
        if (!repeats && !literals) {
            y += command == MOVE ? in[3] : command == END_OF_PICTURE ? bmp->size.h : 1;
            x = command == MOVE ? x + in[2] : 0;
        }
        in += length;
    }
    return true;
}

static void put_number(uint8_t *out, size_t value) {
    for (size_t i = 0; i < 4; i++)
        out[i] = (uint8_t)(value >> 8 * i);
}

// A version 4 header, a full palette if any, and then at once the rows.
static bool make_plain_copy(const Layout *bmp, Bytes *copy, Error *error) {
    const size_t bits = has_runs(bmp) ? 8 : bmp->bits;
    const size_t start = AT_INFO + V4_INFO + (bmp->colours ? 4 * COLOURS : 0);
    const size_t pixel_bytes = bmp->size.h * row_bytes(bmp->size.w, bits);
    uint8_t *const out = bytes_resize(copy, start + pixel_bytes);
    if (!out)
        return fail_memory(error);
    memset(out, 0, has_runs(bmp) ? copy->size : start);
    put_number(out, number_at(bmp->file, 0, 2));
    put_number(out + AT_PIXELS_START, start);
    put_number(out + AT_INFO, V4_INFO);
    put_number(out + AT_WIDTH, bmp->size.w);
    put_number(out + AT_HEIGHT, bmp->top_down ? 0 - bmp->size.h : bmp->size.h);
    out[AT_PLANES] = 1;
    out[AT_BITS] = (uint8_t)bits;
    if (bmp->packing == MASKED) {
        out[AT_PACKING] = MASKED;
        for (size_t at = AT_MASKS; at < AT_ALPHA_MASK; at += 4)
            put_number(out + at, number_at(bmp->file, at, 4));
        put_number(out + AT_ALPHA_MASK, alpha_mask(bmp));
    }
    for (size_t i = 0; i < bmp->colours; i++)
        memcpy(out + AT_INFO + V4_INFO + 4 * i, palette_colour(bmp, i), 3);
    if (has_runs(bmp))
        return expand_runs(bmp, out + start, error);
    memcpy(out + start, bmp->file.bytes + bmp->pixels_start, pixel_bytes);
    return true;
}

// Moves the palette to the mask, and gives the copy one that shows each index as that grey.
static void keep_indices(const Layout *bmp, uint8_t *copy, Image *mask) {
    for (size_t i = 0; bmp->colours && i < COLOURS; i++) {
        uint8_t *const colour = copy + AT_INFO + V4_INFO + 4 * i;
        mask->palette[mask->palette_size++] = mask_colour(colour[2], colour[1], colour[0]);
        memset(colour, (int)i, 3);
    }
}

static bool decode(ImageFile file, const ImageHeader *header, const ImageRequest *request, Image *image, Error *error) {
    Layout bmp;
    if (!read_layout(file, &bmp, error) || !make_plain_copy(&bmp, &image->spare, error))
        return false;
    if (request->as_mask)
        keep_indices(&bmp, image->spare.data, image);
    const Shape shape = {header->alpha ? 4 : 3, bmp.size.h, bmp.size.w};
    int width = 0, height = 0;
    uint8_t *const samples =
        stbi_load_from_memory(image->spare.data, (int)image->spare.size, &width, &height, NULL, (int)shape.c);
    if (!samples)
        return strcmp(stbi_failure_reason(), "outofmem") == 0 ? fail_memory(error)
                                                              : fail_bmp(stbi_failure_reason(), error);
    const bool ok = image_from_raster(&(Raster){.samples = samples, .shape = shape}, request, image, error);
    stbi_image_free(samples);
    return ok;
}

const ImageCodec bmp_codec = {read_header, decode};
