// Cutting an image into tiles, and stitching their scores.
#include "base/random.h"
#include "test/support/testing.h"
#include "trainer/segment/stitcher.h"
#include "trainer/segment/tile_copy.h"

static size_t draw(uint64_t key, uint64_t counter, size_t least, size_t most) {
    return least + random_below(key, counter, most - least + 1);
}

// With any blend that its halo and step allow.
static Cut random_cut(uint64_t key, size_t *period) {
    *period = draw(key, 0, 1, 8);
    const size_t image = draw(key, 1, 1, 70), halo = draw(key, 2, 0, 9);
    const Cut whole = cut_whole(image, image + draw(key, 3, 0, *period));
    const size_t longest = 2 * halo + 2 * *period + draw(key, 4, 0, 12);
    Cut cut = cut_periodic(whole, *period, halo, longest);
    if (draw(key, 5, 0, 3) == 0) {
        cut = cut_fixed(whole, longest, halo);
        *period = 1;
    }
    assert_in_range(cut.length, 1, longest);
    cut.blend = cut.count > 1 ? draw(key, 6, 0, min_size(halo, cut.step / 2)) : 0;
    return cut;
}

static void cores_cover_the_image_once_and_keep_their_halo(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < affordable(3000); seed++) {
        size_t period = 0, covered = 0;
        const Cut cut = random_cut(seed, &period);
        assert_int_equal((cut.padded - cut.length) % period, 0);
        for (size_t tile = 0; tile < cut.count; tile++) {
            const size_t origin = cut_origin(&cut, tile), end = origin + cut.length;
            const Stretch core = cut_core(&cut, tile), share = cut_share(&cut, tile);
            assert_int_equal(origin % period, 0);
            assert_int_equal(core.first, covered);
            covered = core.end;
            assert_true(end <= cut.padded && share.end <= end);
            assert_true(core.first == core.end || origin == 0 || core.first >= origin + cut.halo);
            assert_true(core.first == core.end || end == cut.padded || core.end + cut.halo <= end);
        }
        assert_int_equal(covered, cut.image);
    }
}

enum { CHANNELS = 3, LONGEST = 64 };

// Each tile sees a pixel differently.
static float score(uint64_t key, Pair tile, size_t y, size_t x, size_t channel) {
    return random_normal(random_bits(key, tile.h * 1000 + tile.w), (y * 1000 + x) * CHANNELS + channel);
}

static bool holds(Stretch stretch, size_t pixel) {
    return pixel >= stretch.first && pixel < stretch.end;
}

static double blended_score(uint64_t key, const Cut *rows, const Cut *columns, size_t y, size_t x, size_t channel) {
    double sum = 0, total = 0;
    for (size_t i = 0; i < rows->count; i++)
        for (size_t j = 0; holds(cut_share(rows, i), y) && j < columns->count; j++) {
            if (!holds(cut_share(columns, j), x))
                continue;
            const double weight = (double)cut_weight(rows, i, y) * cut_weight(columns, j, x);
            total += weight;
            sum += weight * score(key, (Pair){i, j}, y, x, channel);
        }
    assert_true(fabs(total - 1) < 1e-6);
    return sum;
}

// Where the centre of a map's pixel lies in the image.
static double centre(size_t pixel, size_t pixels, const Cut *cut) {
    return fmin(fmax(((double)pixel + 0.5) * (double)cut->image / (double)pixels - 0.5, 0), (double)cut->image - 1);
}

static size_t plain_class(uint64_t key, const Cut *rows, const Cut *columns, Pair size, size_t pixel) {
    const double down = centre(pixel / size.w, size.h, rows), across = centre(pixel % size.w, size.w, columns);
    double sums[CHANNELS] = {0};
    for (size_t y = (size_t)down; y <= (size_t)ceil(down); y++)
        for (size_t x = (size_t)across; x <= (size_t)ceil(across); x++)
            for (size_t c = 0; c < CHANNELS; c++)
                sums[c] += (1 - fabs(down - (double)y)) * (1 - fabs(across - (double)x)) *
                           blended_score(key, rows, columns, y, x, c);
    return sums[0] >= fmax(sums[1], sums[2]) ? 0 : sums[1] >= sums[2] ? 1 : 2;
}

// Every other map has another size than its image.
static void stitching_gives_the_weighted_sum_of_the_tiles(void **state) {
    (void)state;
    Stitcher stitcher = {CHANNELS, .threshold = 0};
    for (uint64_t seed = 0; seed < affordable(120); seed++) {
        const Cut rows = random_cut(2 * seed, &(size_t){0}), columns = random_cut(2 * seed + 1, &(size_t){0});
        const Pair size =
            seed % 2 ? (Pair){draw(seed, 7, 1, 50), draw(seed, 8, 1, 50)} : (Pair){rows.image, columns.image};
        assert_true(stitcher_begin(&stitcher, &rows, &columns, size));
        memset(stitcher.map.pixels, CHANNELS, size.h * size.w);
        for (size_t i = 0; i < rows.count * columns.count; i++) {
            const Pair tile = {i / columns.count, i % columns.count};
            for (size_t y = cut_share(&rows, tile.h).first; y < cut_share(&rows, tile.h).end; y++) {
                float scores[LONGEST * CHANNELS];
                for (size_t k = 0; k < columns.length * CHANNELS; k++)
                    scores[k] = score(seed, tile, y, cut_origin(&columns, tile.w) + k / CHANNELS, k % CHANNELS);
                stitcher_add(&stitcher, tile, y, scores);
            }
        }
        for (size_t i = 0; i < size.h * size.w; i++)
            assert_int_equal(class_map_at(&stitcher.map, i), plain_class(seed, &rows, &columns, size, i));
    }
    stitcher_free(&stitcher);
}

static void resizing_keeps_only_a_row_and_a_column(void **state) {
    (void)state;
    const Stitcher stitcher = {150, .threshold = 0};
    const Cut side = cut_whole(1000, 1000);
    assert_in_range(stitcher_bytes(&stitcher, &side, &side, (Pair){3000, 3000}), 1, sizeof(float) * 150 * 4000);
}

// The scores -1 and 3 cross 0 a quarter of the way from the first centre to the second: at pixel 3 of 8.
static void scores_are_resized_before_they_are_judged(void **state) {
    (void)state;
    Stitcher stitcher = {1, .threshold = 0};
    const Cut rows = cut_whole(1, 1), columns = cut_whole(2, 2);
    assert_true(stitcher_begin(&stitcher, &rows, &columns, (Pair){1, 8}));
    stitcher_add(&stitcher, (Pair){0, 0}, 0, (float[]){-1, 3});
    assert_memory_equal(stitcher.map.pixels, ((uint8_t[]){0, 0, 0, 1, 1, 1, 1, 1}), 8);
    assert_true(stitcher.is_finite);
    stitcher_add(&stitcher, (Pair){0, 0}, 0, (float[]){NAN, 3});
    assert_false(stitcher.is_finite);
    stitcher_free(&stitcher);
}

static void padding_mirrors_the_image_and_does_not_count(void **state) {
    (void)state;
    const WholeImage image = {.own_size = {1, 3},
                              .format.shape = {1, 1, 3},
                              .values = (uint8_t[]){10, 20, 30},
                              .mask = (MaskLabel[]){0, 1, 2}};
    const Cut rows = cut_whole(1, 1), columns = cut_whole(3, 7);
    uint8_t values[7];
    MaskLabel mask[7];
    tile_copy(&image, &rows, &columns, (Pair){0, 0}, &(BatchSlot){values, &(Transform){0}, {mask}});
    assert_memory_equal(values, ((uint8_t[]){10, 20, 30, 20, 10, 20, 30}), sizeof values);
    assert_memory_equal(mask, ((MaskLabel[]){0, 1, 2, MASK_PADDING, MASK_PADDING, MASK_PADDING, MASK_PADDING}),
                        sizeof mask);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cores_cover_the_image_once_and_keep_their_halo),
        cmocka_unit_test(stitching_gives_the_weighted_sum_of_the_tiles),
        cmocka_unit_test(resizing_keeps_only_a_row_and_a_column),
        cmocka_unit_test(scores_are_resized_before_they_are_judged),
        cmocka_unit_test(padding_mirrors_the_image_and_does_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
