// Leela Zero's chunks, from the bytes of a record to the stream of positions.
#include "base/file.h"
#include "base/random.h"
#include "formats/leela_chunk.h"
#include "test/support/feed.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define ALL_KEYS "format = leela\ntrain = chunk\ntest = chunk\n"
#define SPLIT_KEYS "format = leela\ntrain = chunk\n"

enum { PLANES = 2 * LEELA_AGES, PASS = LEELA_POINTS, BINARY_BYTES = 2176 };
typedef enum { TEXT, BINARY, DENSE } Style; // DENSE is binary with all moves visited, so that few fill a round

static const float MARK = 0x1p-27F; // a position's number times this is its share for passing, which no symmetry moves

// The board after `turn` moves of an endless game, in which each position shares its history with the last.
static bool stone(size_t turn, bool white, size_t point) {
    return random_bits(turn, 2 * point + white) % 3 == 0;
}

static bool plane_value(size_t number, size_t plane, size_t point) {
    const bool white_to_move = number % 2;
    if (plane >= PLANES)
        return plane == PLANES + (size_t)white_to_move;
    return stone(number - plane % LEELA_AGES, white_to_move != (plane >= LEELA_AGES), point);
}

static float share(size_t number, size_t move) {
    if (move == PASS)
        return (float)number * MARK;
    return move == number % LEELA_POINTS ? 0.75F : move == (number + 21) % LEELA_POINTS ? 0.25F : 0;
}

static bool has_won(size_t number) {
    return number % 3 == 0;
}

static void put_text(gzFile file, size_t number) {
    for (size_t plane = 0; plane < PLANES; plane++) {
        for (size_t point = 0; point < LEELA_POINTS - 1; point += 4) {
            unsigned digit = 0;
            for (size_t i = 0; i < 4; i++)
                digit = 2 * digit + plane_value(number, plane, point + i);
            gzputc(file, "0123456789abcdef"[digit]);
        }
        gzputs(file, plane_value(number, plane, LEELA_POINTS - 1) ? "1\n" : "0\n");
    }
    gzputs(file, number % 2 ? "1\n" : "0\n");
    for (size_t move = 0; move < LEELA_MOVES; move++)
        gzprintf(file, move < PASS ? "%.9g " : "%.9g\n", (double)share(number, move));
    gzputs(file, has_won(number) ? "1\n" : "-1\n");
}

static void put_binary(gzFile file, size_t number, Style style) {
    uint8_t record[BINARY_BYTES] = {1};
    for (size_t move = 0; move < LEELA_MOVES; move++)
        memcpy(record + 4 + 4 * move, &(float){style == DENSE && move < PASS ? 1.0F / PASS : share(number, move)}, 4);
    for (size_t bit = 0; style != DENSE && bit < PLANES * LEELA_POINTS; bit++)
        record[1452 + bit / 8] |=
            (uint8_t)(plane_value(number, bit / LEELA_POINTS, bit % LEELA_POINTS) << (7 - bit % 8));
    record[2174] = number % 2;
    record[2175] = has_won(number);
    gzwrite(file, record, sizeof record);
}

// Chunk n holds the positions from n · size on, and was written in second n + 1.
static void write_chunks(size_t first, size_t end, size_t size, Style style) {
    for (size_t chunk = first; chunk < end; chunk++) {
        char path[64];
        const bool zipped = chunk % 2 && style != DENSE;
        snprintf(path, sizeof path, "chunk.%zu%s", chunk, zipped ? ".gz" : "");
        gzFile file = gzopen(path, zipped ? "wb1" : "wbT");
        for (size_t number = chunk * size; number < (chunk + 1) * size; number++)
            style == TEXT ? put_text(file, number) : put_binary(file, number, style);
        assert_int_equal(gzclose(file), Z_OK);
        const struct timespec time = {.tv_sec = (time_t)chunk + 1};
        assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0), 0);
    }
}

static void feed_numbers(Seen *into, Feed request) {
    feed(into, request);
    for (size_t i = 0; i < into->count; i++)
        into->records[i].mark /= MARK;
}

// A bit for each chunk that was seen.
static uint64_t chunks_of(Feed request, size_t size) {
    feed_numbers(&seen, request);
    uint64_t chunks = 0;
    for (size_t i = 0; i < seen.count; i++)
        chunks |= 1ULL << (size_t)seen.records[i].mark / size;
    return chunks;
}

static size_t count_distinct(size_t first, size_t count) {
    bool met[4096] = {0};
    size_t distinct = 0;
    for (size_t i = first; i < first + count; i++) {
        distinct += !met[(size_t)seen.records[i].mark];
        met[(size_t)seen.records[i].mark] = true;
    }
    return distinct;
}

static bool has_symmetry(size_t index, unsigned symmetry) {
    const size_t number = (size_t)seen.records[index].mark;
    for (size_t y = 0; y < LEELA_SIDE; y++) {
        for (size_t x = 0; x < LEELA_SIDE; x++) {
            const size_t across = symmetry & 1 ? LEELA_SIDE - 1 - x : x;
            const size_t up = symmetry & 2 ? LEELA_SIDE - 1 - y : y;
            const size_t point = symmetry & 4 ? across * LEELA_SIDE + up : up * LEELA_SIDE + across;
            if (seen.targets[0][index * LEELA_MOVES + y * LEELA_SIDE + x] != share(number, point))
                return false;
            for (size_t plane = 0; plane < PLANES + 2; plane++)
                if (seen_value(&seen, index, plane, y, x) != (float)plane_value(number, plane, point))
                    return false;
        }
    }
    return true;
}

static void text_and_binary_give_the_planes_policy_and_winner(void **state) {
    (void)state;
    write_chunks(0, 2, 10, TEXT);
    write_chunks(2, 4, 10, BINARY);
    feed_numbers(&seen, (Feed){ALL_KEYS "sample = 4", STREAM_TEST, .records = 40, .batch_size = 7, .tensors = true});
    assert_each_once(&seen, 0, 40);
    for (size_t i = 0; i < 40; i++) {
        assert_true(has_symmetry(i, 0));
        assert_true(seen.targets[1][i] == (has_won((size_t)seen.records[i].mark) ? 1 : -1));
    }
    feed_numbers(
        &seen, (Feed){ALL_KEYS "value_for = black\nsymmetry = false\nshuffle = false", .records = 40, .tensors = true});
    for (size_t i = 0; i < 40; i++) {
        assert_true(seen.records[i].mark == (float)i && has_symmetry(i, 0));
        assert_true(seen.targets[1][i] == (has_won(i) != i % 2 ? 1 : -1));
    }
}

static void planes_and_policy_share_one_of_eight_symmetries(void **state) {
    (void)state;
    write_chunks(0, 1, 4, TEXT);
    feed_numbers(&seen, (Feed){ALL_KEYS, .records = 96, .batch_size = 32, .tensors = true});
    unsigned met = 0;
    for (size_t i = 0; i < seen.count; i++) {
        unsigned symmetry = 0;
        while (symmetry < 8 && !has_symmetry(i, symmetry))
            symmetry++;
        met |= 1U << symmetry;
    }
    assert_int_equal(met, 0xff);
}

static void sampling_draws_afresh_each_epoch(void **state) {
    (void)state;
    write_chunks(0, 4, 100, DENSE);
    feed_numbers(&seen, (Feed){ALL_KEYS "sample = 4", .records = 2000, .batch_size = 100});
    assert_in_range(lround(seen.epoch), 18, 22);
    assert_in_range(count_distinct(0, seen.count), 390, 400);
}

static void a_limited_test_is_a_fixed_spread(void **state) {
    (void)state;
    write_chunks(0, 10, 20, DENSE);
    assert_int_equal(chunks_of((Feed){ALL_KEYS "test_limit = 30", STREAM_TEST, .records = 200}, 20), 0x3ff);
    feed_numbers(&other, (Feed){ALL_KEYS "test_limit = 30", STREAM_TEST, .records = 200, .batch_size = 9, .seed = 7});
    assert_int_equal(seen.count, 30);
    assert_int_equal(other.count, 30);
    assert_memory_equal(seen.records, other.records, 30 * sizeof *seen.records);
}

static void the_split_holds_for_other_seeds_resumes_and_new_chunks(void **state) {
    (void)state;
    write_chunks(0, 30, 2, DENSE);
    const uint64_t held_out = chunks_of((Feed){SPLIT_KEYS, STREAM_TEST, .records = 60}, 2);
    assert_in_range(__builtin_popcountll(held_out), 1, 7);
    assert_int_equal(chunks_of((Feed){SPLIT_KEYS, .records = 130}, 2), ~held_out & ((1U << 30) - 1));
    write_chunks(30, 64, 2, DENSE);
    const uint64_t trained = chunks_of((Feed){SPLIT_KEYS, .records = 400, .seed = 9, .start = seen.next}, 2);
    const uint64_t tested = chunks_of((Feed){SPLIT_KEYS, STREAM_TEST, .records = 128, .seed = 9}, 2);
    assert_int_equal(tested & ((1U << 30) - 1), held_out);
    assert_int_equal(trained, ~tested);
}

static void deliver_two_chunks(void) {
    assert_true(rename("later.6", "chunk.6") == 0 && rename("later.7", "chunk.7") == 0);
}

static void a_window_follows_the_newest_chunks(void **state) {
    (void)state;
    write_chunks(0, 8, 2, DENSE);
    assert_true(rename("chunk.6", "later.6") == 0 && rename("chunk.7", "later.7") == 0);
    const char *const keys = SPLIT_KEYS "test_share = 0\nwindow = 3";
    assert_int_equal(chunks_of((Feed){keys, .records = 60}, 2), 0x38);
    assert_int_equal(chunks_of((Feed){keys, .records = 60, .midway = deliver_two_chunks}, 2), 0xf8);
    for (size_t i = 30; i < 60; i++)
        assert_true(seen.records[i].mark >= 10);
}

static void threads_ranks_and_resumes_change_nothing(void **state) {
    (void)state;
    write_chunks(0, 5, 9, TEXT);
    assert_stream_is_fixed(ALL_KEYS, 120, (size_t[]){1, 45, 46, 100, 0});
    assert_stream_is_fixed(SPLIT_KEYS "sample = 3\nwindow = 4", 120, (size_t[]){7, 50, 0});
}

static void a_resume_finishes_its_round_although_chunks_have_come(void **state) {
    (void)state;
    enum { SIZE = 1000, ROUND = 17000, STOP = ROUND + 500, MORE = 1000 };
    write_chunks(0, 20, SIZE, DENSE);
    feed_numbers(&seen, (Feed){ALL_KEYS, .records = STOP + MORE, .batch_size = 500, .threads = 2});
    feed_numbers(&other, (Feed){ALL_KEYS, .records = STOP, .batch_size = 500});
    assert_true(other.next.block > 0 && other.next.offset == STOP - ROUND);
    write_chunks(20, 24, SIZE, DENSE);
    feed_numbers(&other, (Feed){ALL_KEYS, .records = MORE, .batch_size = 100, .threads = 3, .start = other.next});
    assert_memory_equal(other.records, seen.records + STOP, MORE * sizeof *seen.records);
    feed_numbers(&seen, (Feed){ALL_KEYS, STREAM_TEST, .records = 24 * SIZE, .batch_size = 700, .threads = 2});
    assert_each_once(&seen, 0, 24 * SIZE);
}

// Games of the usual length, 32 to a chunk as leelaz writes them. A game is one gzip member, again and again.
static void write_games(size_t games, size_t moves) {
    for (size_t game = 0; game < games; game++) {
        uint8_t record[BINARY_BYTES] = {1};
        memcpy(record + 4, &(float){1}, 4);
        memcpy(record + 4 + 4 * PASS, &(float){(float)game * MARK}, 4);
        gzFile file = gzopen("member", "wb1");
        for (size_t i = 0; i < 10; i++)
            gzwrite(file, record, sizeof record);
        assert_int_equal(gzclose(file), Z_OK);
        FileContent member;
        Error error;
        assert_succeeds(file_read("member", 1 << 20, &member, &error) && unlink("member") == 0, &error);
        char path[64];
        snprintf(path, sizeof path, "chunk.%zu.gz", game / 32);
        FILE *const chunk = fopen(path, "ab");
        assert_non_null(chunk);
        for (size_t i = 0; i < moves; i += 10)
            fwrite(member.data, 1, member.size, chunk);
        assert_int_equal(fclose(chunk), 0);
        free(member.data);
    }
}

static void a_batch_mixes_many_games(void **state) {
    (void)state;
    enum { GAMES = 2700, BATCH = 128, BATCHES = 50 };
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    write_games(GAMES, 10);
#else
    write_games(GAMES, 210);
#endif
    feed_numbers(&seen, (Feed){SPLIT_KEYS "test_share = 0", .records = BATCH * BATCHES, .batch_size = BATCH});
    for (size_t first = 0; first < seen.count; first += BATCH) {
        assert_in_range(count_distinct(first, BATCH), 111, BATCH);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FEED_TEST(text_and_binary_give_the_planes_policy_and_winner),
        FEED_TEST(planes_and_policy_share_one_of_eight_symmetries),
        FEED_TEST(sampling_draws_afresh_each_epoch),
        FEED_TEST(a_limited_test_is_a_fixed_spread),
        FEED_TEST(the_split_holds_for_other_seeds_resumes_and_new_chunks),
        FEED_TEST(a_window_follows_the_newest_chunks),
        FEED_TEST(threads_ranks_and_resumes_change_nothing),
        FEED_TEST(a_resume_finishes_its_round_although_chunks_have_come),
        FEED_TEST(a_batch_mixes_many_games),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
