// Sampling a Leela Zero chunk gives just what parsing all of it and then choosing gives, however it is inflated.
#include "base/random.h"
#include "data/sources/chunk.h"
#include "data/sources/chunk_list.h"
#include "test/support/feed.h"

#include <zlib.h>

enum { RECORDS = 300, PLANES = 2 * LEELA_AGES, SIDE = PLANES, POLICY, WINNER, LINES, BINARY_BYTES = 2176 };
enum { ROOM = 4 << 20, SEEDS = 6 };

typedef enum { PLAIN, CRLF, BLANK_LINES, PADDED, LAYOUTS } Layout;
// Each costs one record, except JUNK_AFTER, which is a bad record of its own if the one before was parsed.
typedef enum { INTACT, LOST_LINE, EXTRA_PLANE, BAD_BYTE, SHORT_PLANE, JOINED, SPLIT_PLANE, JUNK_AFTER } Damage;

typedef struct {
    size_t count, passed, bad;
    uint64_t digests[RECORDS];
    char message[1024];
    bool whole; // libdeflate inflated it
} Result;

static Bytes text;
static size_t starts[RECORDS + 1]; // of the records in `text`
static bool spoilt[RECORDS];
static Result truth; // all of the sound chunk, parsed

static void put(const char *characters) {
    assert_true(bytes_append(&text, characters, strlen(characters)));
}

// Without its end. Records differ in length, and so meet the windows' ends at all places.
static void put_line(size_t number, size_t line) {
    const uint64_t key = random_bits(number, line);
    if (line < PLANES) {
        for (size_t i = 0; i < 91; i++)
            put((char[]){"0123456789abcdef"[random_below(key, i, i < 90 ? 16 : 2)], 0});
    } else if (line == POLICY) {
        const size_t moves = (size_t)1 << random_below(key, 0, 8), step = LEELA_MOVES / moves;
        char share[32];
        snprintf(share, sizeof share, "%g", 1 / (double)moves);
        for (size_t move = 0; move < LEELA_MOVES; move++) {
            put(move ? " " : "");
            put(move % step == number % step && move / step < moves ? share : "0");
        }
    } else {
        put(key % 2 ? "1" : line == SIDE ? "0" : "-1");
    }
}

static void put_record(size_t number, Layout layout, Damage damage, uint64_t key) {
    const size_t place =
        damage == LOST_LINE || damage == BAD_BYTE ? random_below(key, 0, LINES) : random_below(key, 0, PLANES - 1);
    for (size_t line = 0; line < LINES; line++) {
        const Damage here = line == place ? damage : INTACT;
        if (here == LOST_LINE)
            continue;
        if (here == EXTRA_PLANE) {
            put_line(number + 1, line);
            put("\n");
        }
        const size_t start = text.size;
        put_line(number, line);
        char *const written = (char *)text.data + start;
        if (here == BAD_BYTE)
            written[random_below(key, 1, text.size - start)] = "\0\x80\xff/:@G`g\x10"[random_below(key, 2, 10)];
        if (here == SPLIT_PLANE)
            written[30 + random_below(key, 1, 30)] = '\n';
        text.size -= here == SHORT_PLANE;
        const bool odd = random_below(key, 10 + line, 8) == 0;
        if (here != JOINED)
            put(layout == CRLF ? "\r\n" : !odd || layout == PLAIN ? "\n" : layout == PADDED ? " \t\n " : "\n\n\r\n");
    }
    put(damage == JUNK_AFTER ? "junk\n" : "");
}

// A quarter of the records get the damage.
static void make_text(Layout layout, Damage damage, uint64_t seed) {
    text.size = 0;
    for (size_t number = 0; number < RECORDS; number++) {
        starts[number] = text.size;
        const uint64_t key = random_bits(seed, number);
        const Damage own = number && random_below(key, 100, 4) == 0 ? damage : INTACT;
        spoilt[number] = own != INTACT && own != JUNK_AFTER;
        put_record(number, layout, own, key);
    }
    starts[RECORDS] = text.size;
    assert_true(text.size > 2 * CHUNK_WINDOW_BYTES);
}

static void save(const char *mode, size_t first, size_t end) {
    gzFile file = gzopen("chunk", mode);
    assert_int_equal(gzwrite(file, (char *)text.data + first, (unsigned)(end - first)), end - first);
    assert_int_equal(gzclose(file), Z_OK);
}

static uint64_t digest_of(const Round *round, size_t item) {
    struct {
        uint8_t planes[1024];
        float policy[LEELA_MOVES], winner;
    } out = {0};
    const BatchSlot slot = {.values = out.planes, .transform = &(Transform){0}, .targets = {out.policy, &out.winner}};
    round_put_position(round, item, 0, VALUE_FOR_BLACK, &slot);
    return hash_bytes(0, (const char *)&out, sizeof out);
}

static Result read_chunk(size_t sample, uint64_t key, size_t room) {
    Chunk chunk = {0};
    Round round = {0};
    chunk_read(&chunk, "chunk", sample, key, room);
    assert_true(!chunk.out_of_memory && chunk.count <= RECORDS && round_add_chunk(&round, &chunk));
    Result result = {chunk.count, chunk.passed, chunk_bad_records(&chunk), .whole = !chunk.stream.window.data};
    for (size_t i = 0; i < chunk.count; i++)
        result.digests[i] = digest_of(&round, i);
    if (result.bad)
        chunk_describe_faults(&chunk, "chunk", result.message, sizeof result.message);
    bytes_free(&round.bytes);
    bytes_free(&round.items);
    chunk_free(&chunk);
    return result;
}

static Result read_both_ways(size_t sample, uint64_t key) {
    const Result streamed = read_chunk(sample, key, 0), roomy = read_chunk(sample, key, ROOM);
    assert_false(streamed.whole);
    assert_true(roomy.count == streamed.count && roomy.passed == streamed.passed && roomy.bad == streamed.bad);
    assert_memory_equal(roomy.digests, streamed.digests, sizeof roomy.digests);
    assert_string_equal(roomy.message, streamed.message);
    return roomy;
}

// The result is those of the first `records` that are drawn and not `spoilt`. Returns the number of the spoilt ones.
static size_t assert_drawn(const Result *result, size_t records, size_t sample, uint64_t key) {
    size_t kept = 0, bad = 0;
    for (size_t number = 0; number < records; number++) {
        if (random_below(key, number, sample))
            continue;
        if (spoilt[number])
            bad++;
        else
            assert_int_equal(result->digests[kept++], truth.digests[number]);
    }
    assert_int_equal(result->count, kept);
    return bad;
}

static void assert_samples(uint64_t key, bool whole) {
    static const size_t samples[] = {1, 2, 16};
    for (size_t i = 0; i < LENGTH(samples); i++) {
        const Result result = read_both_ways(samples[i], key);
        assert_int_equal(result.bad, assert_drawn(&result, RECORDS, samples[i], key));
        assert_int_equal(result.count + result.bad + result.passed, RECORDS);
        assert_int_equal(result.whole, whole);
    }
}

static int enter(void **state) {
    if (feed_enter(state))
        return 1;
    make_text(PLAIN, INTACT, 0);
    save("wb1", 0, text.size);
    truth = read_chunk(1, 0, 0);
    return truth.count != RECORDS;
}

static int leave(void **state) {
    bytes_free(&text);
    return feed_leave(state);
}

static void line_ends_and_blank_lines_change_nothing(void **state) {
    (void)state;
    for (Layout layout = PLAIN; layout < LAYOUTS; layout++) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            make_text(layout, INTACT, seed);
            while (seed % 2 && ((const char *)text.data)[text.size - 1] != '1') // no last newline
                text.size--;
            save(seed % 3 ? "wb1" : "wbT", 0, text.size);
            assert_samples(seed, seed % 3);
        }
    }
}

static void a_damaged_record_costs_itself_and_shifts_no_other(void **state) {
    (void)state;
    for (Damage damage = LOST_LINE; damage < JUNK_AFTER; damage++) {
        for (Layout layout = PLAIN; layout < LAYOUTS; layout++) {
            const uint64_t seed = random_bits(damage, layout);
            make_text(layout, damage, seed);
            save("wb1", 0, text.size);
            assert_samples(seed, true);
        }
    }
}

static void junk_between_records_is_named_and_spoils_none(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        make_text(seed % LAYOUTS, JUNK_AFTER, seed);
        save("wb1", 0, text.size);
        assert_int_equal(read_both_ways(1, seed).count, RECORDS);
        const Result result = read_both_ways(2, seed);
        assert_contains(result.message, "with a line missing or out of place");
        assert_in_range(result.count, RECORDS / 3, 2 * RECORDS / 3);
        for (size_t i = 0, number = 0; i < result.count; i++, number++) {
            while (number < RECORDS && truth.digests[number] != result.digests[i])
                number++;
            assert_true(number < RECORDS);
        }
    }
}

// One break in a plane can make a line that ends the record. A skip that looked only at the usual line ends would miss
// it, and count the records otherwise than the parser.
static void a_break_anywhere_in_a_plane_is_seen(void **state) {
    (void)state;
    for (size_t place = 0; place < (PLANES - 1) * 92; place++) {
        char *const byte = (char *)text.data + starts[1] + place;
        const char before = *byte;
        const size_t column = place % 92;
        *byte = '\n';
        LeelaReader reader = leela_reader((uint8_t *)text.data + starts[1], starts[3] - starts[1]);
        leela_skip_record(&reader);
        const bool leaves_stub = (column >= 1 && column <= 22) || (column >= 68 && column <= 89);
        assert_int_equal(reader.at < (uint8_t *)text.data + starts[2], leaves_stub);
        *byte = before;
    }
}

static void binary_records_are_sampled_alike(void **state) {
    (void)state;
    text.size = 0;
    for (size_t number = 0; number < RECORDS; number++) {
        uint8_t record[BINARY_BYTES] = {1};
        memcpy(record + 4 + 4 * number, &(float){1}, 4);
        for (size_t i = 4 + 4 * LEELA_MOVES; i < BINARY_BYTES; i++)
            record[i] = (uint8_t)random_below(number, i, i < BINARY_BYTES - 2 ? 256 : 2);
        assert_true(bytes_append(&text, record, sizeof record));
    }
    save("wb1", 0, text.size);
    truth = read_chunk(1, 0, 0);
    assert_int_equal(truth.count, RECORDS);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const size_t number = 1 + random_below(seed, 0, RECORDS - 1);
        ((uint8_t *)text.data)[number * BINARY_BYTES] = 2;
        spoilt[number] = spoilt[RECORDS - 1] = true;
        save("wb1", 0, text.size - 1 - random_below(seed, 1, BINARY_BYTES - 1));
        assert_samples(seed, true);
    }
}

static void text_that_is_cut_loses_its_last_record(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 3 * SEEDS; seed++) {
        // The first three end at a window's end, and a byte to each side.
        const size_t end = seed < 3 ? CHUNK_WINDOW_BYTES - 1 + seed : 5000 + random_below(seed, 0, text.size - 5000);
        size_t records = 0; // that are complete, if only without their last newline
        while (starts[records + 1] <= end + 1)
            records++;
        save("wb1", 0, end);
        const Result all = read_both_ways(1, seed), some = read_both_ways(4, seed);
        assert_drawn(&all, records, 1, seed);
        assert_drawn(&some, records, 4, seed);
        assert_int_equal(all.bad > 0, end > starts[records]);
    }
}

static void write_file(const void *head, size_t head_size, const void *rest, size_t rest_size) {
    FILE *const file = fopen("chunk", "wb");
    assert_true(file && fwrite(head, 1, head_size, file) == head_size && fwrite(rest, 1, rest_size, file) == rest_size);
    assert_int_equal(fclose(file), 0);
}

static size_t load_file(uint8_t *bytes, size_t size) {
    FILE *const file = fopen("chunk", "rb");
    assert_non_null(file);
    const size_t got = fread(bytes, 1, size, file);
    assert_true(fclose(file) == 0 && got < size);
    return got;
}

static void every_form_of_gzip_is_read(void **state) {
    (void)state;
    static uint8_t zipped[1 << 20];
    const size_t size = load_file(zipped, sizeof zipped);
    assert_true(read_chunk(2, 0, text.size + size).whole);
    assert_false(read_chunk(2, 0, text.size).whole);
    write_file("\x1f\x8b\x08\x08time\0\3train.0", 18, zipped + 10, size - 10); // with a name
    assert_samples(1, true);
    write_file("\x1f\x8b\x08\x10time\0\3comment", 18, zipped + 10, size - 10);
    assert_samples(2, false);
    write_file(zipped, size, zipped + size - 8, 8); // what follows a stream is ignored, even if it looks like its end
    assert_samples(3, false);
    // Two members of one size, so that the last one's size fits the first.
    put(text.size % 2 ? "\n" : "");
    save("wb1", 0, text.size / 2);
    save("ab1", text.size / 2, text.size);
    assert_samples(4, false);
}

static void a_cut_stream_keeps_its_start_and_a_damaged_one_nothing(void **state) {
    (void)state;
    static uint8_t zipped[1 << 20];
    const size_t size = load_file(zipped, sizeof zipped);
    for (uint64_t seed = 0; seed < 4 * SEEDS; seed++) {
        // The first eight are in the checksum and the size.
        const size_t place = seed < 8 ? size - 1 - seed : size / 4 + random_below(seed, 0, size / 2);
        write_file(zipped, place, "", 0);
        const Result cut = read_both_ways(4, seed);
        assert_contains(cut.message, "the end, as the gzip stream is cut short");
        assert_true(cut.count > 0);
        for (size_t i = 0, number = 0; i < cut.count; number++)
            if (!random_below(seed, number, 4))
                assert_int_equal(cut.digests[i++], truth.digests[number]);

        zipped[place] ^= 1;
        write_file(zipped, size, "", 0);
        zipped[place] ^= 1;
        const Result damaged = read_both_ways(4, seed);
        assert_contains(damaged.message, "the whole file, as its gzip stream is damaged");
        assert_int_equal(damaged.count, 0);
    }
}

#define CHUNK_TEST(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void) {
    const struct CMUnitTest tests[] = {
        CHUNK_TEST(line_ends_and_blank_lines_change_nothing),
        CHUNK_TEST(a_damaged_record_costs_itself_and_shifts_no_other),
        CHUNK_TEST(junk_between_records_is_named_and_spoils_none),
        CHUNK_TEST(a_break_anywhere_in_a_plane_is_seen),
        CHUNK_TEST(binary_records_are_sampled_alike),
        CHUNK_TEST(text_that_is_cut_loses_its_last_record),
        CHUNK_TEST(every_form_of_gzip_is_read),
        CHUNK_TEST(a_cut_stream_keeps_its_start_and_a_damaged_one_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
