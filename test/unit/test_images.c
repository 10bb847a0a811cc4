// Decoding and scaling, against what Pillow gives for the files that test/fixtures/images/record.py wrote.
#include "base/file.h"
#include "base/random.h"
#include "data/resize.h"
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
    const int most = strstr(path, "cmyk") ? 1 : 0;
    Error error;
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 3}, &error), &error);
    assert_int_equal(image.shape.h, strstr(path, "turned-") && strpbrk(path, "5678") ? 20 : 16);
    assert_close(path, image.pixels.data, rgb, sizeof bgr, most);
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 3, .style.bgr = true}, &error), &error);
    assert_close(path, image.pixels.data, bgr, sizeof bgr, most);
    assert_succeeds(decode(file.data, file.size, (ImageRequest){.channels = 1}, &error), &error);
    assert_close(path, image.pixels.data, grey, sizeof grey, 1);
    for (size_t size = 0; size < file.size - 40; size += 37)
        assert_fails(decode(file.data, size, (ImageRequest){.channels = 3}, &error), &error, STATUS_INPUT, "");
    free(file.data);
    free(recorded.data);
}

static void every_kind_of_file_gives_pillows_pixels_unless_it_is_cut(void **state) {
    (void)state;
    glob_t found;
    assert_int_equal(glob(FIXTURES "*.{jpg,png}", GLOB_BRACE, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 21);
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
    Buffer file = {0}, scratch = {0};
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
    buffer_free(&file);
    buffer_free(&scratch);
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
        cmocka_unit_test(decoding_less_changes_little),
        cmocka_unit_test(an_absurd_size_is_refused_by_its_header),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    image_free(&image);
    return failures;
}
