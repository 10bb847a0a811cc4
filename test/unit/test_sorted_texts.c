// The sort in flat memory against qsort.
#include "base/random.h"
#include "base/sorted_texts.h"
#include "test/support/testing.h"

typedef struct {
    char text[200];
} Text;

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

// Of any length and any bytes, so that some are empty and some equal.
static Text *random_texts(size_t count) {
    Text *const texts = test_calloc(count + 1, sizeof *texts);
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = random_bits(count, i);
        const size_t length = random_below(key, 0, sizeof texts[i].text);
        for (size_t k = 0; k < length; k++)
            texts[i].text[k] = (char)(1 + random_below(key, k + 1, 255));
    }
    return texts;
}

static void assert_sorts(size_t count) {
    Text *const texts = random_texts(count);
    SortedTexts sorted = {0};
    Error error;
    for (size_t i = 0; i < count; i++)
        assert_succeeds(sorted_texts_add(&sorted, texts[i].text, &error), &error);
    assert_succeeds(sorted_texts_finish(&sorted, &error), &error);
    assert_in_range(sorted.texts.capacity + sorted.starts.capacity, 0, 2 * SORTED_TEXTS_BYTES);
    qsort(texts, count, sizeof *texts, compare);
    for (size_t pass = 0; pass < 2; pass++) {
        const char *text = NULL;
        for (size_t i = 0; i < count; i++) {
            assert_succeeds(sorted_texts_next(&sorted, &text, &error), &error);
            assert_non_null(text);
            assert_string_equal(text, texts[i].text);
        }
        assert_succeeds(sorted_texts_next(&sorted, &text, &error), &error);
        assert_null(text);
        sorted_texts_rewind(&sorted);
    }
    sorted_texts_free(&sorted);
    test_free(texts);
}

// About 2500 texts fill the memory.
static void sorts_in_memory_and_in_any_number_of_runs(void **state) {
    (void)state;
    static const size_t counts[] = {0, 1, 2000, 3000, 6000, 9000, 17000, 30000};
    for (size_t i = 0; i < LENGTH(counts); i++)
        assert_sorts(counts[i]);
}

static void names_a_temporary_folder_that_is_missing(void **state) {
    (void)state;
    setenv("TMPDIR", "no-such-folder", 1);
    assert_sorts(100);
    SortedTexts sorted = {0};
    Error error = {0};
    size_t added = 0;
    while (added < SORTED_TEXTS_BYTES && sorted_texts_add(&sorted, "name", &error))
        added++;
    sorted_texts_free(&sorted);
    assert_int_equal(error.status, STATUS_MACHINE);
    assert_non_null(strstr(error.message, "no-such-folder: cannot sort"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sorts_in_memory_and_in_any_number_of_runs),
                                       cmocka_unit_test(names_a_temporary_folder_that_is_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
