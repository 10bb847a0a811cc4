// Which records `test_share` holds out, and which `balance` draws.
#include "base/file.h"
#include "base/key_table.h"
#include "base/random.h"
#include "formats/idx.h"
#include "formats/image.h"
#include "test/support/feed.h"

#define IDX_KEYS "format = idx\ntrain = images\ntrain_labels = labels\ntest_share = 0.2\n"
#define LMDB_KEYS "format = lmdb\ntrain = db\ntest_share = 0.2\n"
#define LIST_KEYS "format = folder\ntrain = list.txt\ntest_share = 0.2\n"

enum { SIDE = 6, PIXELS = SIDE * SIDE, RECORDS = 101 };

// Of the first 101 records, 75 are of class 0, 25 of class 1 and one of class 2.
static double uneven_label(size_t number) {
    return number == 100 ? 2 : number % 4 == 0;
}

static double noise(size_t index) {
    return (double)random_below(1, index, 256);
}

static void draw_record(size_t number, uint8_t *pixels) {
    for (size_t i = 0; i < PIXELS; i++)
        pixels[i] = (uint8_t)noise(number * PIXELS + i);
}

static void write_idx_set(size_t count) {
    write_idx("images", IDX_UINT8, (size_t[]){count, SIDE, SIDE, 0}, noise);
    write_idx("labels", IDX_INT32, (size_t[]){count, 0}, uneven_label);
}

static void make_record(size_t number, Datum *datum, void *scratch) {
    datum->shape = (Shape){1, SIDE, SIDE};
    datum->label = (int32_t)uneven_label(number);
    draw_record(number, scratch);
}

static void write_lmdb_set(size_t count) {
    assert_true(!path_exists("db") || rename("db", "former-db") == 0);
    write_lmdb("db", count, make_record);
}

// With `nested`, every file is called image.png.
static void write_list(size_t count, bool nested, bool reversed) {
    FILE *const list = fopen("list.txt", "w");
    assert_non_null(list);
    Bytes file = {0};
    Error error;
    for (size_t line = 0; line < count; line++) {
        const size_t number = reversed ? count - 1 - line : line;
        char path[64];
        snprintf(path, sizeof path, "%zu", number);
        assert_succeeds(!nested || folder_make(path, &error), &error);
        snprintf(path, sizeof path, "%zu%s.png", number, nested ? "/image" : "");
        uint8_t pixels[PIXELS];
        draw_record(number, pixels);
        assert_succeeds(image_encode(IMAGE_PNG, pixels, (Shape){1, SIDE, SIDE}, &file, &error), &error);
        FILE *const image = fopen(path, "w");
        assert_true(image && fwrite(file.data, 1, file.size, image) == file.size && fclose(image) == 0);
        fprintf(list, "%s %g\n", path, uneven_label(number));
    }
    assert_int_equal(fclose(list), 0);
    bytes_free(&file);
}

static void write_flat_list(size_t count) {
    write_list(count, false, false);
}

static void write_nested_list(size_t count) {
    write_list(count, true, false);
}

static size_t count_shared(const Seen *one, const Seen *another) {
    KeyTable digests = {0};
    for (size_t i = 0; i < one->count; i++)
        assert_int_equal(key_table_add(&digests, one->records[i].digest), i);
    size_t shared = 0;
    for (size_t i = 0; i < another->count; i++)
        shared += key_table_find(&digests, another->records[i].digest) != KEY_ABSENT;
    key_table_free(&digests);
    return shared;
}

static size_t count_class(const Seen *result, int32_t label) {
    size_t count = 0;
    for (size_t i = 0; i < result->count; i++)
        count += result->records[i].label.label == label;
    return count;
}

static void check_split(const char *keys, void (*write_set)(size_t count)) {
    write_set(RECORDS);
    Seen tested = {0};
    feed(&tested, (Feed){keys, STREAM_TEST, .records = RECORDS});
    assert_int_equal(tested.count, 20);
    assert_int_equal(count_class(&tested, 0), 15);
    assert_int_equal(count_class(&tested, 1), 5);
    feed(&seen, (Feed){keys, .records = RECORDS - 20, .seed = 7, .threads = 3});
    assert_true(seen.epoch == 1);
    assert_int_equal(count_shared(&seen, &tested), 0);
    assert_stream_is_fixed(keys, 168, (size_t[]){24, 84, 0});

    write_set((size_t)4 * RECORDS);
    feed(&other, (Feed){keys, STREAM_TEST, .records = (size_t)4 * RECORDS, .split = seen.split});
    assert_int_equal(count_shared(&other, &tested), 20);
    assert_int_equal(count_shared(&other, &seen), 0);
    assert_in_range(other.count, 55, 110);
    feed(&other, (Feed){keys, STREAM_TEST, .records = (size_t)4 * RECORDS});
    assert_int_equal(other.count, 61 + 20);
    assert_in_range(count_shared(&other, &tested), 14, 20);
    seen_free(&tested);
}

static void each_class_of_an_idx_file_gives_its_share(void **state) {
    (void)state;
    check_split(IDX_KEYS, write_idx_set);
}

static void each_class_of_a_database_gives_its_share(void **state) {
    (void)state;
    check_split(LMDB_KEYS, write_lmdb_set);
}

static void each_class_of_a_list_gives_its_share(void **state) {
    (void)state;
    check_split(LIST_KEYS, write_flat_list);
}

static void folders_tell_files_of_one_name_apart(void **state) {
    (void)state;
    check_split(LIST_KEYS, write_nested_list);
}

static void the_order_of_a_list_does_not_count(void **state) {
    (void)state;
    write_list(RECORDS, false, false);
    feed(&seen, (Feed){LIST_KEYS, STREAM_TEST, .records = RECORDS});
    write_list(RECORDS, false, true);
    feed(&other, (Feed){LIST_KEYS, STREAM_TEST, .records = RECORDS});
    assert_int_equal(count_shared(&seen, &other), 20);
}

static void float_labels_are_one_class(void **state) {
    (void)state;
    write_idx_set(RECORDS);
    write_idx("labels", IDX_FLOAT, (size_t[]){RECORDS, 0}, noise);
    feed(&seen, (Feed){IDX_KEYS, STREAM_TEST, .records = RECORDS});
    assert_int_equal(seen.count, 20);
    feed(&other, (Feed){IDX_KEYS, .records = RECORDS - 20});
    assert_int_equal(count_shared(&other, &seen), 0);
}

// The note of a database that was too large to go by class. This one has two rounds.
static void a_huge_database_goes_by_its_keys_alone(void **state) {
    (void)state;
    enum { MANY = 132000 };
    const char *const note = "0.2 1 0 0 0 0 0 0 0 0 0";
    write_lmdb_set(MANY);
    feed(&seen, (Feed){LMDB_KEYS, STREAM_TEST, .records = MANY, .batch_size = 100, .split = note});
    assert_in_range(seen.count, MANY / 5 - 500, MANY / 5 + 500);
    feed(&other, (Feed){LMDB_KEYS, .records = 2000, .batch_size = 100, .split = seen.split});
    assert_int_equal(count_shared(&other, &seen), 0);
}

static void a_damaged_note_is_refused(void **state) {
    (void)state;
    write_idx_set(RECORDS);
    Error error;
    assert_false(try_feed(&seen, (Feed){IDX_KEYS, .records = 1, .split = "0.2 1 1 0 0"}, &error));
    assert_non_null(strstr(error.message, "is damaged"));
}

// Of the 81 training records, 60 are of class 0, 20 of class 1 and one of class 2.
static void check_balance(const char *keys) {
    enum { EPOCH = RECORDS - 20, EPOCHS = 20 };
    feed(&other, (Feed){keys, STREAM_TEST, .records = RECORDS});
    assert_int_equal(count_class(&other, 0), 15);
    static const size_t epochs[] = {1, EPOCHS}, distinct[] = {27 + 20 + 1, EPOCH};
    for (size_t k = 0; k < LENGTH(epochs); k++) {
        feed(&seen, (Feed){keys, .records = epochs[k] * EPOCH});
        assert_true(seen.epoch == (double)epochs[k]);
        assert_int_equal(count_shared(&other, &seen), 0);
        for (int32_t label = 0; label < 3; label++)
            assert_int_equal(count_class(&seen, label), epochs[k] * EPOCH / 3);
        KeyTable met = {0};
        size_t repeats = 0;
        for (size_t i = 0; i < seen.count; i++) {
            assert_int_not_equal(key_table_add(&met, seen.records[i].digest), KEY_ABSENT);
            repeats += i && seen.records[i].label.label == seen.records[i - 1].label.label;
        }
        assert_int_equal(met.count, distinct[k]);
        assert_in_range(repeats, seen.count / 6, seen.count / 2);
        key_table_free(&met);
    }
    assert_stream_is_fixed(keys, 168, (size_t[]){24, 84, 0});
}

static void balance_draws_the_classes_of_every_format_equally_often(void **state) {
    (void)state;
    write_idx_set(RECORDS);
    check_balance(IDX_KEYS "balance = true");
    write_lmdb_set(RECORDS);
    check_balance(LMDB_KEYS "balance = true");
    write_flat_list(RECORDS);
    check_balance(LIST_KEYS "balance = true");
    feed(&seen, (Feed){"format = lmdb\ntrain = db\nbalance = true", .records = RECORDS});
    assert_in_range(count_class(&seen, 2), RECORDS / 3, RECORDS / 3 + 1);
}

static void balance_is_refused_where_it_has_no_meaning(void **state) {
    (void)state;
    write_idx_set(RECORDS);
    write_idx("labels", IDX_FLOAT, (size_t[]){RECORDS, 0}, noise);
    static const char *const cases[][2] = {{IDX_KEYS "balance = true", "needs one class for each record"},
                                           {IDX_KEYS "balance = true\nshuffle = false", "the stored order"},
                                           {"format = leela\ntrain = x\nbalance = true", "has no meaning"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Error error;
        assert_false(try_feed(&seen, (Feed){cases[i][0], .records = 1}, &error));
        assert_non_null(strstr(error.message, cases[i][1]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {FEED_TEST(each_class_of_an_idx_file_gives_its_share),
                                       FEED_TEST(each_class_of_a_database_gives_its_share),
                                       FEED_TEST(each_class_of_a_list_gives_its_share),
                                       FEED_TEST(folders_tell_files_of_one_name_apart),
                                       FEED_TEST(the_order_of_a_list_does_not_count),
                                       FEED_TEST(float_labels_are_one_class),
                                       FEED_TEST(a_huge_database_goes_by_its_keys_alone),
                                       FEED_TEST(a_damaged_note_is_refused),
                                       FEED_TEST(balance_draws_the_classes_of_every_format_equally_often),
                                       FEED_TEST(balance_is_refused_where_it_has_no_meaning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
