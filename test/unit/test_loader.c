// The stream of records from IDX, LMDB and folders: its order, and what may not change it.
#include "base/file.h"
#include "base/random.h"
#include "data/sources/registry.h"
#include "formats/idx.h"
#include "formats/image.h"
#include "test/support/feed.h"

#include <sys/stat.h>
#include <unistd.h>

#define IDX_KEYS "format = idx\ntrain = images\ntrain_labels = labels\ntest = images\ntest_labels = labels\n"
#define AUGMENTATIONS "crop = 8\nmirror = true\njitter = 0.3\nerase = 0.5\nmixup = 0.4\ncutmix = 1\n"

static double counting(size_t index) {
    return (double)index;
}

static double noise(size_t index) {
    return (double)random_below(1, index, 256);
}

static void write_numbered_idx(size_t count) {
    write_idx("images", IDX_UINT8, (size_t[]){count, 3, 10, 10, 0}, noise);
    write_idx("labels", IDX_INT32, (size_t[]){count, 0}, counting);
}

// Even numbers are JPEG files and odd ones PNG, of several sizes.
static void encode_numbered(size_t number, Bytes *file) {
    uint8_t pixels[3 * 16 * 20];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)random_bits(number, i);
    Error error;
    const Shape shape = {3, 12 + number % 5, 20 - number % 7};
    assert_succeeds(image_encode(number % 2 ? IMAGE_PNG : IMAGE_JPEG, pixels, shape, file, &error), &error);
}

static void make_encoded(size_t number, Datum *datum, void *scratch) {
    Bytes file = {0};
    encode_numbered(number, &file);
    memcpy(scratch, file.data, file.size);
    datum->kind = DATUM_ENCODED;
    datum->size = number == 5 ? 0 : number == 7 ? file.size / 2 : file.size;
    bytes_free(&file);
}

static void make_tiny(size_t number, Datum *datum, void *scratch) {
    datum->shape = (Shape){1, 1, 1};
    *(uint8_t *)scratch = (uint8_t)number;
}

static void write_numbered_folder(size_t count) {
    Bytes file = {0};
    Error error;
    for (size_t number = 0; number < count; number++) {
        char path[64];
        snprintf(path, sizeof path, "photos/%02zu", number);
        assert_succeeds(folder_make(path, &error), &error);
        snprintf(path, sizeof path, "photos/%02zu/a.jpg", number);
        encode_numbered(number, &file);
        assert_succeeds(file_write(path, file.data, file.size, &error), &error);
    }
    bytes_free(&file);
}

static void each_epoch_has_every_record_in_a_new_order(void **state) {
    (void)state;
    write_numbered_idx(50);
    feed(&seen, (Feed){IDX_KEYS, .records = 154, .batch_size = 7});
    size_t unmoved = 0;
    for (size_t i = 0; i < 100; i++)
        unmoved += seen.records[i].mark == seen.records[i + 50].mark;
    assert_true(unmoved < 10);
    for (size_t epoch = 0; epoch < 3; epoch++)
        assert_each_once(&seen, 50 * epoch, 50);
    assert_float_equal(seen.epoch, 3.08, 1e-6);

    feed(&other, (Feed){IDX_KEYS, STREAM_STATISTICS, .records = 50});
    assert_each_once(&other, 0, 50);
    assert_memory_not_equal(seen.records, other.records, 50 * sizeof *seen.records);

    feed(&seen, (Feed){IDX_KEYS "shuffle = false", .records = 154, .batch_size = 77});
    for (size_t i = 0; i < seen.count; i++)
        assert_int_equal(seen.records[i].label.label, i % 50);
}

static void a_test_takes_each_record_once_across_ranks(void **state) {
    (void)state;
    write_numbered_idx(7);
    for (const size_t *size = (size_t[]){1, 3, 7, 100, 0}; *size; size++) {
        feed(&seen, (Feed){IDX_KEYS AUGMENTATIONS, STREAM_TEST, .records = 7, .batch_size = *size, .threads = 3});
        feed(&other, (Feed){IDX_KEYS "crop = 8\njitter = 0", STREAM_TEST, .records = 7, .seed = 5});
        assert_each_once(&seen, 0, 7);
        for (size_t i = 0; i < 7; i++)
            assert_int_equal(seen.records[i].digest, other.records[i].digest);
    }
    feed(&seen, (Feed){IDX_KEYS, STREAM_TEST, .records = 7, .batch_size = 5, .count = 3});
    feed(&other, (Feed){IDX_KEYS, STREAM_TEST, .records = 7, .batch_size = 5, .first = 3, .count = 2});
    assert_int_equal(seen.count, 5);
    assert_int_equal(seen.records[4].label.label, 6);
    assert_int_equal(other.count, 2);
    assert_int_equal(other.records[0].label.label, 3);
}

static void a_limited_test_is_an_even_spread(void **state) {
    (void)state;
    write_numbered_idx(50);
    feed(&seen, (Feed){IDX_KEYS "test_limit = 5", STREAM_TEST, .records = 50, .batch_size = 3});
    assert_int_equal(seen.count, 5);
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(seen.records[i].label.label, 10 * i + 9);
}

static void threads_ranks_and_resumes_change_nothing(void **state) {
    (void)state;
    const size_t stops[] = {3, 21, 22, 43, 0};
    write_numbered_idx(21);
    write_numbered_folder(21);
    write_lmdb("db", 21, make_encoded);
    assert_stream_is_fixed(IDX_KEYS "pad = 2\ncrop = 10\nmirror = true", 72, stops);
    assert_stream_is_fixed(IDX_KEYS AUGMENTATIONS, 72, stops);
    assert_stream_is_fixed("format = folder\ntrain = photos\nresized_crop = 0.3\n" AUGMENTATIONS, 72, stops);
    assert_stream_is_fixed("format = lmdb\ntrain = db\nresize = 9\n" AUGMENTATIONS, 72, stops);
}

static void a_large_database_is_mixed_in_rounds(void **state) {
    (void)state;
    enum { RECORDS = 140000, BATCH = 200 }; // two rounds
    const char *const keys = "format = lmdb\ntrain = db\ntest = db";
    write_lmdb("db", RECORDS, make_tiny);
    feed(&seen, (Feed){keys, .records = RECORDS + BATCH, .batch_size = BATCH});
    assert_each_once(&seen, 0, RECORDS);
    for (size_t first = 0; first < seen.count; first += BATCH) {
        unsigned fifths = 0; // as classes are in a sorted database
        for (size_t i = first; i < first + BATCH; i++)
            fifths |= 1U << (5 * seen.records[i].label.label / RECORDS);
        assert_int_equal(fifths, 31);
    }
    feed(&other, (Feed){keys, .records = RECORDS - BATCH, .batch_size = BATCH});
    assert_int_equal(other.next.block, 1);
    feed(&other, (Feed){keys, .records = 2 * BATCH, .batch_size = BATCH, .start = other.next});
    assert_memory_equal(other.records, seen.records + RECORDS - BATCH, sizeof *seen.records * 2 * BATCH);

    feed(&seen, (Feed){keys, STREAM_TEST, .records = RECORDS, .batch_size = 999});
    for (size_t i = 0; i < RECORDS; i++)
        assert_int_equal(seen.records[i].label.label, i);
}

static void a_bad_image_moves_no_other(void **state) {
    (void)state;
    const char *const keys = "format = folder\ntrain = photos\ntest = photos\ncrop = 8";
    write_numbered_folder(12);
    feed(&seen, (Feed){keys, .records = 24, .batch_size = 6});
    assert_int_equal(truncate("photos/03/a.jpg", 100), 0);
    feed(&other, (Feed){keys, .records = 24, .batch_size = 6, .threads = 3});
    for (size_t i = 0; i < 24; i++) {
        assert_int_not_equal(other.records[i].label.label, 3);
        assert_true(seen.records[i].label.label == 3 || seen.records[i].digest == other.records[i].digest);
    }
    feed(&seen, (Feed){keys, STREAM_TEST, .records = 12, .batch_size = 5, .threads = 3});
    assert_int_equal(seen.count, 11);
    for (size_t i = 0; i < 11; i++)
        assert_int_equal(seen.records[i].label.label, i + (i >= 3));
}

// The other threads deal out all of the next epoch while one still decodes, so the loader has no round left.
static void a_slow_image_may_outlast_the_next_epoch(void **state) {
    (void)state;
    enum { SIDE = 2000 };
    static uint8_t black[SIDE * SIDE];
    Bytes file = {0};
    Error error;
    write_numbered_folder(3);
    assert_succeeds(image_encode(IMAGE_PNG, black, (Shape){1, SIDE, SIDE}, &file, &error), &error);
    assert_succeeds(file_write("photos/01/a.jpg", file.data, file.size, &error), &error);
    bytes_free(&file);
    feed(&seen, (Feed){"format = folder\ntrain = photos\ncrop = 8", .records = 24, .batch_size = 12, .threads = 4});
    for (size_t epoch = 0; epoch < 8; epoch++)
        assert_each_once(&seen, 3 * epoch, 3);
}

static void move_photos(void) {
    assert_int_equal(rename("photos", "gone"), 0);
}

static void cut_database(void) {
    assert_int_equal(truncate("db/data.mdb", 8192), 0);
}

static void data_that_vanishes_ends_the_stream_with_its_name(void **state) {
    (void)state;
    Error error;
    write_numbered_folder(12);
    const Feed photos = {"format = folder\ntrain = photos\ncrop = 8", .records = 99, .threads = 3,
                         .midway = move_photos};
    assert_fails(try_feed(&seen, photos, &error), &error, STATUS_INPUT, "images cannot be read");
    write_lmdb("db", 20, make_tiny);
    const Feed database = {"format = lmdb\ntrain = db", .records = 99, .midway = cut_database};
    assert_fails(try_feed(&seen, database, &error), &error, STATUS_INPUT, "cut short");
    assert_contains(error.message, "db: ");
}

static void each_target_of_the_sources_is_listed_once(void **state) {
    (void)state;
    const char *const *const names = source_target_names();
    assert_string_equal(names[0], "label");
    assert_string_equal(names[1], "policy");
    assert_string_equal(names[2], "winner");
    assert_null(names[3]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FEED_TEST(each_epoch_has_every_record_in_a_new_order),
        FEED_TEST(a_test_takes_each_record_once_across_ranks),
        FEED_TEST(a_limited_test_is_an_even_spread),
        FEED_TEST(threads_ranks_and_resumes_change_nothing),
        FEED_TEST(a_large_database_is_mixed_in_rounds),
        FEED_TEST(a_bad_image_moves_no_other),
        FEED_TEST(a_slow_image_may_outlast_the_next_epoch),
        FEED_TEST(data_that_vanishes_ends_the_stream_with_its_name),
        cmocka_unit_test(each_target_of_the_sources_is_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
