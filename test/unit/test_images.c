// Decoding and scaling, against what Pillow gives for the files that test/fixtures/images/record.py wrote.
#include "base/file.h"
#include "base/random.h"
#include "data/transforms/resize.h"
#include "test/support/testing.h"

#include <glob.h>
#include <zlib.h>

#define FIXTURES "test/fixtures/images/"

static Image image;

static FileContent load(const char *path, const char *ending) {
    char whole[256];
    snprintf(whole, sizeof whole, "%s%s", path, ending);
    FileContent file;
    Error error;
    assert_succeeds(file_read(whole, 1 << 20, &file, &error), &error);
    return file;
}

static bool decode(const void *bytes, size_t size, ImageRequest request, Error *error) {
    ImageHeader header;
    return image_parse_header(bytes, size, &header, error) &&
           image_decode(bytes, size, &header, &request, &image, error);
}

static void assert_close(const char *name, const uint8_t *found, const uint8_t *expected, size_t count, int most) {
    for (size_t i = 0; i < count; i++)
        if (abs(found[i] - expected[i]) > most)
            fail_msg("%s: value %zu is %d, not %d", name, i, found[i], expected[i]);
}

static void check_file(const char *path) {
    const FileContent file = load(path, ""), recorded = load(path, ".rgb");
    const uint8_t *const rgb = (const uint8_t *)recorded.data;
    uint8_t bgr[3 * 320], grey[320];
    assert_int_equal(recorded.size, sizeof bgr);
    for (size_t i = 0; i < sizeof bgr; i++) {
        const uint8_t *const pixel = rgb + i / 3 * 3;
        bgr[i] = pixel[2 - i % 3];
        grey[i / 3] = (uint8_t)lround(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]);
    }
    const int most = strstr(path, "cmyk.jpg") ? 1 : 0;
    Error error;
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 3}, &error), &error);
    assert_int_equal(image.shape.h, strstr(path, "turned-") && strpbrk(path, "5678") ? 20 : 16);
    assert_close(path, image.pixels.data, rgb, sizeof bgr, most);
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 3, .style.bgr = true}, &error), &error);
    assert_close(path, image.pixels.data, bgr, sizeof bgr, most);
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 1}, &error), &error);
    assert_close(path, image.pixels.data, grey, sizeof grey, 1);
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 3, .style.white = 510}, &error), &error);
    for (size_t i = 0; i < sizeof bgr; i++)
        assert_float_equal(((const float *)image.pixels.data)[i] / 2, rgb[i],
                           most + (strstr(path, "alpha") ? 0.5 : 1e-3));
    ImageHeader header;
    assert_succeeds(image_parse_header((uint8_t *)file.data, file.size, &header, &error), &error);
    assert_int_equal(header.grey, strstr(path, "grey") || strstr(path, "bits"));
    assert_true(image_name_is_known(path));
    // Some TIFF files end with tags that the pixels do without.
    for (size_t size = 0; size < file.size - (header.kind == IMAGE_TIFF ? 120 : 40); size += 37)
        assert_fails(decode(file.data, size, (ImageRequest){.channels = 3}, &error), &error, STATUS_INPUT, "");
    free(file.data);
    free(recorded.data);
}

static void every_kind_of_file_gives_pillows_pixels_unless_it_is_cut(void **state) {
    (void)state;
    glob_t found;
    assert_int_equal(glob(FIXTURES "*.{jpg,png,bmp,tif,webp,gif,p[bgp]m}", GLOB_BRACE, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 51);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_file(found.gl_pathv[i]);
    globfree(&found);
}

static void scale_file(const void *bytes, size_t size, Box box, const Pixels *to) {
    ImageHeader header;
    Error error;
    assert_succeeds(image_parse_header(bytes, size, &header, &error) &&
                        resize_image(bytes, size, &header, &(Reading){.may_shrink = true}, box, to, &image, &error),
                    &error);
}

static void check_scaling(const char *recording, Box box, Shape shape) {
    const FileContent file = load(FIXTURES "progressive.jpg", ""), recorded = load(FIXTURES, recording);
    uint8_t pixels[1024] = {0};
    scale_file(file.data, file.size, box, &(Pixels){pixels, shape, 3 * shape.w, false});
    assert_int_equal(recorded.size, shape_size(shape));
    assert_close(recording, pixels, (const uint8_t *)recorded.data, recorded.size, 1);
    free(file.data);
    free(recorded.data);
}

static void scaling_gives_pillows_pixels(void **state) {
    (void)state;
    check_scaling("smaller.rgb", (Box){0, 0, 16, 20}, (Shape){3, 9, 13});
    check_scaling("larger.rgb", (Box){2, 3.5, 9.25, 11.5}, (Shape){3, 14, 17});
}

static void scaling_without_antialias_gives_opencvs_pixels(void **state) {
    (void)state;
    const FileContent source = load(FIXTURES "progressive.jpg", ".rgb");
    const Pixels from = {(uint8_t *)source.data, {3, 16, 20}, 60, false};
    for (size_t larger = 0; larger < 2; larger++) {
        const FileContent recorded = load(FIXTURES, larger ? "larger-opencv.rgb" : "smaller-opencv.rgb");
        const Shape shape = larger ? (Shape){3, 19, 23} : (Shape){3, 6, 7};
        uint8_t pixels[3 * 19 * 23];
        assert_true(resize_pixels(&from, (Box){0, 0, 16, 20}, true, &(Pixels){pixels, shape, 3 * shape.w, false},
                                  &image.spare));
        assert_int_equal(recorded.size, shape_size(shape));
        assert_memory_equal(pixels, recorded.data, recorded.size);
        free(recorded.data);
    }
    free(source.data);
}

// Returns the grey pixels.
static const void *decode_special(const char *name, ImageStyle style) {
    const FileContent file = load(FIXTURES "special/", name);
    Error error;
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 1, .style = style}, &error), &error);
    free(file.data);
    return image.pixels.data;
}

static void deep_samples_keep_every_bit(void **state) {
    (void)state;
    for (const char *const *name = (const char *const[]){"twelve.png", "twelve.tif", NULL}; *name; name++) {
        const float *const values = decode_special(*name, (ImageStyle){.white_level = 4095, .white = 255});
        for (size_t i = 0; i < 320; i++)
            assert_float_equal(values[i], (double)(2000 + i) * 255 / 4095, 1e-4);
        assert_int_equal(*(const uint8_t *)decode_special(*name, (ImageStyle){0}), 125);
        assert_int_equal(*(const uint8_t *)decode_special(*name, (ImageStyle){.high_byte = true}), 2000 >> 8);
    }
}

// Alpha is 12 times the column.
static void ink_of_any_colour_shows(void **state) {
    (void)state;
    const struct {
        const char *name;
        AlphaRule rule;
        int start, step;
    } cases[] = {{"black-ink.png", ALPHA_AUTO, 255, -12},
                 {"white-ink.png", ALPHA_AUTO, 0, 12},
                 {"white-ink.png", ALPHA_WHITE, 255, 0},
                 {"black-ink.png", ALPHA_BLACK, 0, 0},
                 {"black-ink.png", ALPHA_DROP, 0, 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const uint8_t *const values = decode_special(cases[i].name, (ImageStyle){.alpha = cases[i].rule});
        for (int x = 0; x < 20; x++)
            assert_int_equal(values[x], cases[i].start + cases[i].step * x);
    }
    assert_int_equal(*(const uint8_t *)decode_special("unused-alpha.png", (ImageStyle){0}), 22); // of (5, 10, 128)
}

static void a_small_arithmetic_jpeg_holds_many_pixels(void **state) {
    (void)state;
    assert_int_equal(((const uint8_t *)decode_special("flat.jpg", (ImageStyle){0}))[512 * 512 - 1], 99);
}

static void what_is_not_read_is_named(void **state) {
    (void)state;
    const ImageRequest request = {.channels = 1};
    Error error;
    const FileContent pages = load(FIXTURES "special/pages.tif", "");
    assert_fails(decode(pages.data, pages.size, request, &error), &error, STATUS_INPUT, "several pages");
    free(pages.data);
    static const char heic[] = "\0\0\0\x18"
                               "ftypheic\0\0\0\0mif1heic",
                      pdf[] = "%PDF-1.7\n", pgm[] = "P2 2 1 9 3 10\n";
    assert_fails(decode(heic, sizeof heic - 1, request, &error), &error, STATUS_INPUT, "HEI");
    assert_fails(decode(pdf, sizeof pdf - 1, request, &error), &error, STATUS_INPUT, "PDF");
    assert_fails(decode(pgm, sizeof pgm - 1, request, &error), &error, STATUS_INPUT, "a damaged PNM file");
}

// A JPEG is decoded only around the box, and at a fraction of its size where the output is at most half as large.
static void decoding_less_changes_little(void **state) {
    (void)state;
    enum { HEIGHT = 203, WIDTH = 157, ROW = 3 * WIDTH };
    static uint8_t whole[HEIGHT * ROW], direct[HEIGHT * ROW], expected[HEIGHT * ROW];
    for (size_t i = 0; i < sizeof whole; i++) {
        const size_t y = i / ROW, x = i % ROW / 3;
        whole[i] = (uint8_t)(128 + 100 * sin((double)y / 23 + (double)(x * (i % 3 + 1)) / 61));
    }
    const Pixels from = {whole, {3, HEIGHT, WIDTH}, ROW, false};
    Bytes file = {0}, scratch = {0};
    Error error;
    assert_succeeds(image_encode(IMAGE_JPEG, whole, from.shape, &file, &error), &error);
    scale_file(file.data, file.size, (Box){0, 0, HEIGHT, WIDTH}, &from);
    for (uint64_t key = 0; key < 300; key++) {
        const size_t h = 1 + random_below(key, 0, HEIGHT), w = 1 + random_below(key, 1, WIDTH);
        const Box box = {(double)random_below(key, 2, HEIGHT - h + 1), (double)random_below(key, 3, WIDTH - w + 1),
                         (double)h, (double)w};
        const Shape out = key % 2 ? (Shape){3, h, w} : (Shape){3, 8 + random_below(key, 4, 40), 8 + key % 37};
        scale_file(file.data, file.size, box, &(Pixels){direct, out, 3 * out.w, false});
        assert_true(resize_pixels(&from, box, false, &(Pixels){expected, out, 3 * out.w, false}, &scratch));
        assert_close("box", direct, expected, shape_size(out), image.shrink == 1 ? 0 : 2 * (int)image.shrink);
    }
    bytes_free(&file);
    bytes_free(&scratch);
}

static void an_absurd_size_is_refused_by_its_header(void **state) {
    (void)state;
    ImageHeader header;
    Error error;
    const FileContent jpeg = load(FIXTURES "colour.jpg", ""), png = load(FIXTURES "grey.png", "");
    uint8_t *const frame = memmem(jpeg.data, jpeg.size, "\xff\xc0", 2);
    for (size_t vast = 0; vast < 2; vast++) {
        const uint8_t high = vast ? 0xf0 : 0x20; // sides of 61,440 or 8,192
        const char *const cause = vast ? "the limit is" : "bytes cannot hold";
        memcpy(frame + 5, (uint8_t[]){high, 0, high, 0}, 4);
        assert_fails(image_parse_header((uint8_t *)jpeg.data, jpeg.size, &header, &error), &error, STATUS_INPUT, cause);
        memcpy(png.data + 16, (uint8_t[]){0, 0, high, 0, 0, 0, high, 0}, 8);
        memcpy(png.data + 29, &(uint32_t){__builtin_bswap32((uint32_t)crc32(0, (Bytef *)png.data + 12, 17))}, 4);
        assert_fails(image_parse_header((uint8_t *)png.data, png.size, &header, &error), &error, STATUS_INPUT, cause);
    }
    free(jpeg.data);
    free(png.data);
}

// libpng would allocate what the chunk claims.
static void a_chunk_longer_than_its_file_is_refused(void **state) {
    (void)state;
    enum { SECOND_CHUNK = 33 };
    ImageHeader header;
    Error error;
    const FileContent png = load(FIXTURES "grey.png", "");
    for (const char *const *name = (const char *const[]){"eXIf", "tEXt", "zTXt", "sPLT", NULL}; *name; name++) {
        memcpy(png.data + SECOND_CHUNK, (uint8_t[]){0x6c, 0, 0, 0}, 4);
        memcpy(png.data + SECOND_CHUNK + 4, *name, 4);
        assert_fails(image_parse_header((uint8_t *)png.data, png.size, &header, &error), &error, STATUS_INPUT,
                     "cut short inside a chunk");
    }
    free(png.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chunk_longer_than_its_file_is_refused),
        cmocka_unit_test(every_kind_of_file_gives_pillows_pixels_unless_it_is_cut),
        cmocka_unit_test(scaling_gives_pillows_pixels),
        cmocka_unit_test(scaling_without_antialias_gives_opencvs_pixels),
        cmocka_unit_test(deep_samples_keep_every_bit),
        cmocka_unit_test(ink_of_any_colour_shows),
        cmocka_unit_test(a_small_arithmetic_jpeg_holds_many_pixels),
        cmocka_unit_test(what_is_not_read_is_named),
        cmocka_unit_test(decoding_less_changes_little),
        cmocka_unit_test(an_absurd_size_is_refused_by_its_header),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    image_free(&image);
    return failures;
}
