// What the net sees of a record: the stored types, the normalisation, and each augmentation.
#include "base/file.h"
#include "formats/caffe_blob.h"
#include "formats/idx.h"
#include "formats/image.h"
#include "test/support/feed.h"

#include <math.h>

#define IDX_KEYS "format = idx\ntrain = images\ntrain_labels = labels\ntest = images\ntest_labels = labels\n"

enum { SIDE = 8, AREA = SIDE * SIDE, DRAWS = 600 };
static const Shape SHAPE = {3, SIDE, SIDE};

// A value tells its place: 1 + 64·c + 8·y + x.
static double place_value(size_t index) {
    return (double)(1 + index % (3 * AREA));
}

static double counting(size_t index) {
    return (double)index;
}

static double signed_value(size_t index) {
    return 1000 - 300.0 * (double)index;
}

static void make_raw(size_t number, Datum *datum, void *scratch) {
    (void)number;
    datum->shape = SHAPE;
    for (size_t i = 0; i < shape_size(SHAPE); i++)
        ((uint8_t *)scratch)[i] = (uint8_t)place_value(i);
}

static void make_floats(size_t number, Datum *datum, void *scratch) {
    (void)number;
    *datum = (Datum){DATUM_FLOATS, SHAPE, .data = scratch};
    for (size_t i = 0; i < shape_size(SHAPE); i++)
        ((float *)scratch)[i] = (float)place_value(i);
}

// The same planes as a PNG file, whose red is a database's last plane.
static void make_encoded(size_t number, Datum *datum, void *scratch) {
    (void)number;
    uint8_t pixels[3 * AREA];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)place_value((2 - i % 3) * AREA + i / 3);
    Bytes file = {0};
    Error error;
    assert_succeeds(image_encode(IMAGE_PNG, pixels, SHAPE, &file, &error), &error);
    *datum = (Datum){DATUM_ENCODED, .data = memcpy(scratch, file.data, file.size), .size = file.size};
    bytes_free(&file);
}

static void make_either(size_t number, Datum *datum, void *scratch) {
    (number % 2 ? make_encoded : make_raw)(number, datum, scratch);
}

static const char *const every_source[] = {
    IDX_KEYS,
    "format = lmdb\ntrain = raw\ntest = raw\n",
    "format = lmdb\ntrain = floats\ntest = floats\n",
    "format = lmdb\ntrain = encoded\ntest = encoded\n",
    "format = lmdb\ntrain = either\ntest = either\n",
};

static void write_every_source(void) {
    write_idx("images", IDX_UINT8, (size_t[]){2, 3, SIDE, SIDE, 0}, place_value);
    write_idx("labels", IDX_UINT8, (size_t[]){2, 0}, counting);
    write_lmdb("raw", 2, make_raw);
    write_lmdb("floats", 2, make_floats);
    write_lmdb("encoded", 2, make_encoded);
    write_lmdb("either", 2, make_either);
}

static void draw(const char *source, const char *keys, Stream stream) {
    char all[512];
    snprintf(all, sizeof all, "%s%s", source, keys);
    feed(&seen, (Feed){all, stream, .records = DRAWS, .batch_size = 20, .tensors = true});
    assert_true(seen.count > 0);
}

// Whether a record shows the window at (top, left), where `expected` gives the value for each place_value, or for 0.
static bool shows(size_t record, ptrdiff_t top, ptrdiff_t left, bool mirrored, double (*expected)(size_t c, double x)) {
    for (size_t i = 0; i < shape_size(seen.shape); i++) {
        const size_t c = i / shape_pixels(seen.shape), y = i / seen.shape.w % seen.shape.h, x = i % seen.shape.w;
        const size_t row = (size_t)top + y, column = (size_t)left + (mirrored ? seen.shape.w - 1 - x : x);
        const double stored = row < SIDE && column < SIDE ? place_value(c * AREA + row * SIDE + column) : 0;
        if (!(fabs(seen_value(&seen, record, c, y, x) - expected(c, stored)) <= 1e-4))
            return false;
    }
    return true;
}

// Every record is one of the windows from -pad to `last` on both axes, plain or mirrored, and all of them occur.
static void assert_all_windows(ptrdiff_t pad, ptrdiff_t last, double (*expected)(size_t c, double x)) {
    const ptrdiff_t places = last + pad + 1, windows = 2 * places * places;
    uint64_t met = 0;
    for (size_t record = 0; record < seen.count; record++) {
        ptrdiff_t i = 0;
        while (i < windows && !shows(record, i / 2 / places - pad, i / 2 % places - pad, i % 2, expected))
            i++;
        met |= 1ULL << i;
    }
    assert_int_equal(met, (1ULL << windows) - 1);
}

static double normalised(size_t c, double x) {
    return (x - 10 * (double)(c + 1)) * 0.5 / (double)(1U << c);
}

static void every_source_is_normalised_padded_cropped_and_mirrored_alike(void **state) {
    (void)state;
#define NORMALISE "mean = 10, 20, 30\nscale = 0.5\nstd = 1 2 4\n"
    write_every_source();
    for (size_t i = 0; i < LENGTH(every_source); i++) {
        draw(every_source[i], NORMALISE "pad = 1\ncrop = 7x7\nmirror = true", STREAM_TRAIN);
        assert_all_windows(1, 2, normalised);
        draw(every_source[i], NORMALISE "crop = 5x4\nmirror = true", STREAM_TEST);
        assert_true(shape_equal(seen.shape, (Shape){3, 5, 4}));
        assert_true(shows(0, 1, 2, false, normalised) && shows(1, 1, 2, false, normalised));
        draw(every_source[i], NORMALISE "pad = 2x1", STREAM_TRAIN);
        assert_true(shape_equal(seen.shape, (Shape){3, 12, 10}) && shows(DRAWS - 1, -2, -1, false, normalised));
    }
}

static double less_mean_image(size_t c, double x) {
    (void)c;
    return 2 * (x - x * x / 256);
}

static void a_mean_image_is_cropped_and_mirrored_with_the_record(void **state) {
    (void)state;
    write_every_source();
    float mean[3 * AREA];
    for (size_t i = 0; i < LENGTH(mean); i++)
        mean[i] = (float)(place_value(i) * place_value(i) / 256);
    ProtoWriter blob = {0};
    caffe_mean_put(&blob, SHAPE, mean);
    Error error;
    assert_succeeds(file_write("mean", blob.data, blob.size, &error), &error);
    free(blob.data);
    for (size_t i = 0; i < LENGTH(every_source); i++) {
        draw(every_source[i], "mean_file = mean\nscale = 2\npad = 1\ncrop = 6\nmirror = true", STREAM_TRAIN);
        assert_all_windows(1, 3, less_mean_image);
        draw(every_source[i], "mean_file = mean\nscale = 2\ncrop = 6", STREAM_TEST);
        assert_true(shows(1, 1, 1, false, less_mean_image));
    }
}

static void idx_holds_integers_floats_and_float_targets(void **state) {
    (void)state;
    write_idx("labels.gz", IDX_FLOAT, (size_t[]){2, 3, 0}, signed_value);
    for (int type = IDX_INT32; type <= IDX_FLOAT; type++) {
        write_idx("images.gz", type, (size_t[]){2, 2, 3, 0}, signed_value);
        draw("format = idx\n", "test = images.gz\ntest_labels = labels.gz", STREAM_TEST);
        assert_true(seen.count == 2 && shape_equal(seen.shape, (Shape){1, 2, 3}));
        for (size_t i = 0; i < 12; i++)
            assert_true(seen.values[i] == signed_value(i) && seen.targets[0][i / 2] == signed_value(i / 2));
    }
}

// Away from the edges, a ramp stays a ramp.
static void resizing_keeps_proportions_or_stretches(void **state) {
    (void)state;
    write_every_source();
    for (const size_t *i = (size_t[]){1, 3, 4, 0}; *i; i++) {
        draw(every_source[*i], "resize = 4x16", STREAM_TEST);
        assert_true(shape_equal(seen.shape, (Shape){3, 4, 16}));
        assert_float_equal(seen_value(&seen, 1, 2, 1, 6), 1 + 2 * AREA + 2.5 * SIDE + 2.75, 0.5);
        draw(every_source[*i], "resize = 16\ncrop = 4", STREAM_TEST);
        assert_float_equal(seen_value(&seen, 1, 1, 0, 3), 1 + AREA + 2.75 * SIDE + 4.25, 0.5);
    }
}

// Channel 0 is four times the row, and channel 1 four times the column.
static double ramps(size_t index) {
    return 4 * (double)(index / 4096 ? index % 64 : index / 64);
}

static void a_resized_crop_has_the_stated_area_and_proportions(void **state) {
    (void)state;
    write_idx("images", IDX_UINT8, (size_t[]){1, 2, 64, 64, 0}, ramps);
    write_idx("labels", IDX_UINT8, (size_t[]){1, 0}, counting);
    draw(IDX_KEYS, "crop = 8\nresized_crop = 0.25", STREAM_TRAIN);
    double least = 1, most = 0, thinnest = 1, widest = 1;
    for (size_t i = 0; i < DRAWS; i++) {
        const double h = (seen_value(&seen, i, 0, 6, 3) - seen_value(&seen, i, 0, 1, 3)) / 5 * 8 / 256;
        const double w = (seen_value(&seen, i, 1, 3, 6) - seen_value(&seen, i, 1, 3, 1)) / 5 * 8 / 256;
        least = fmin(least, h * w), most = fmax(most, h * w);
        thinnest = fmin(thinnest, w / h), widest = fmax(widest, w / h);
    }
    assert_float_equal(least, 0.25, 0.02);
    assert_float_equal(most, 0.97, 0.04);
    assert_float_equal(thinnest, 0.75, 0.04);
    assert_float_equal(widest, 4.0 / 3, 0.06);
    draw(IDX_KEYS, "crop = 8\nresized_crop = 0.25", STREAM_TEST);
    assert_float_equal(seen_value(&seen, 0, 0, 1, 3), 4 * 11.5, 0.5);
}

static double luma(size_t record, size_t x) {
    return 0.299 * seen_value(&seen, record, 0, 0, x) + 0.587 * seen_value(&seen, record, 1, 0, x) +
           0.114 * seen_value(&seen, record, 2, 0, x);
}

static double two_colours(size_t index) {
    return (double[]){150, 40, 100, 60, 70, 90}[index];
}

static void jitter_scales_each_property_within_its_strength(void **state) {
    (void)state;
    write_idx("images", IDX_UINT8, (size_t[]){1, 3, 1, 2, 0}, two_colours);
    write_idx("labels", IDX_UINT8, (size_t[]){1, 0}, counting);
    const double first = 111.53, second = 57.44, mean = (first + second) / 2;
    const char *const keys[] = {"jitter = 0.4 0 0", "jitter = 0 0.4 0", "jitter = 0 0 0.4"};
    const double pivots[] = {0, mean, first}; // brightness scales about black, contrast the mean, saturation the grey
    for (size_t kind = 0; kind < 3; kind++) {
        draw(IDX_KEYS, keys[kind], STREAM_TRAIN);
        double least = 1, most = 1;
        for (size_t i = 0; i < DRAWS; i++) {
            const double factor = (seen_value(&seen, i, 0, 0, 0) - pivots[kind]) / (150 - pivots[kind]);
            assert_float_equal(seen_value(&seen, i, 2, 0, 0), pivots[kind] + factor * (70 - pivots[kind]), 1.1);
            least = fmin(least, factor), most = fmax(most, factor);
        }
        assert_float_equal(least, 0.6, 0.02);
        assert_float_equal(most, 1.4, 0.02);
    }
    draw(IDX_KEYS, "jitter = 0 0 0 0.5", STREAM_TRAIN);
    unsigned strongest = 0;
    for (size_t i = 0; i < DRAWS; i++) {
        assert_float_equal(luma(i, 0), first, 0.5);
        for (size_t c = 0; c < 3; c++)
            strongest |= (unsigned)(seen_value(&seen, i, c, 0, 0) > first + 20) << c;
    }
    assert_int_equal(strongest, 7);
}

static void erasing_fills_a_rectangle_with_the_mean(void **state) {
    (void)state;
    write_every_source();
    for (size_t source = 0; source < LENGTH(every_source); source++) {
        draw(every_source[source], "mean = 200 210 220\nerase = 0.25", STREAM_TRAIN);
        size_t erased = 0;
        for (size_t i = 0; i < DRAWS; i++) {
            unsigned rows = 0, columns = 0, zeros = 0;
            for (size_t k = 0; k < 3 * AREA; k++)
                if (seen_value(&seen, i, k / AREA, k / SIDE % SIDE, k % SIDE) == 0)
                    zeros++, rows |= 1U << k / SIDE % SIDE, columns |= 1U << k % SIDE;
            assert_int_equal(zeros, 3 * __builtin_popcount(rows) * __builtin_popcount(columns));
            assert_true(zeros <= 3 * 0.4 * AREA);
            erased += zeros > 0;
        }
        assert_in_range(erased, DRAWS / 5, DRAWS * 3 / 10);
    }
}

static double flat_by_record(size_t index) {
    const size_t record = index / (3 * AREA);
    return 80 * (double)record;
}

static double flat_target(size_t index) {
    return 80 * (double)index;
}

// Each picture is flat at 80 times its label, so its mean must be 80 times the mixed label.
static void mixing_gives_the_label_the_share_that_the_pixels_have(void **state) {
    (void)state;
    const char *const keys[] = {"mixup = 1", "cutmix = 1", "mixup = 0.2\ncutmix = 1\ncrop = 6\nmirror = true"};
    for (size_t variant = 0; variant < 2 * LENGTH(keys); variant++) {
        const bool floats = variant % 2;
        const size_t kind = variant / 2;
        write_idx("images", floats ? IDX_FLOAT : IDX_UINT8, (size_t[]){4, 3, SIDE, SIDE, 0}, flat_by_record);
        write_idx("labels", floats ? IDX_FLOAT : IDX_UINT8, (size_t[]){4, 0}, floats ? flat_target : counting);
        draw(IDX_KEYS, keys[kind], STREAM_TRAIN);
        const size_t size = shape_size(seen.shape);
        size_t patched = 0;
        double shares = 0, squares = 0;
        for (size_t i = 0; i < DRAWS; i++) {
            double mean = 0;
            for (size_t k = 0; k < size; k++)
                mean += seen.values[i * size + k] / (double)size;
            const ClassLabel label = seen.records[i].label;
            const double share = label.mix;
            assert_float_equal(mean,
                               floats ? seen.records[i].mark : 80 * (label.label * (1 - share) + label.other * share),
                               floats ? 1e-3 : 0.501);
            patched += fabs(seen.values[i * size] - mean) > 0.01;
            shares += share / DRAWS, squares += share * share / DRAWS;
        }
        const size_t expected[][2] = {{0, 0}, {DRAWS * 3 / 4, DRAWS}, {DRAWS / 3, DRAWS * 6 / 10}};
        assert_in_range(patched, expected[kind][0], expected[kind][1]);
        if (variant == 0) // Beta(1, 1) is uniform
            assert_true(fabs(shares - 0.5) < 0.04 && fabs(squares - 1.0 / 3) < 0.04);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FEED_TEST(every_source_is_normalised_padded_cropped_and_mirrored_alike),
        FEED_TEST(a_mean_image_is_cropped_and_mirrored_with_the_record),
        FEED_TEST(idx_holds_integers_floats_and_float_targets),
        FEED_TEST(resizing_keeps_proportions_or_stretches),
        FEED_TEST(a_resized_crop_has_the_stated_area_and_proportions),
        FEED_TEST(jitter_scales_each_property_within_its_strength),
        FEED_TEST(erasing_fills_a_rectangle_with_the_mean),
        FEED_TEST(mixing_gives_the_label_the_share_that_the_pixels_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
