#include "config/options.h"
#include "test/support/testing.h"

#include <stdlib.h>
#include <unistd.h>

typedef union {
    bool truth;
    size_t size;
    int64_t integer;
    double real;
    int choice;
    Pair pair;
    Sides sides;
    Shape shape;
    NumberList list;
    Numbers numbers;
    Interval interval;
} Value;

static const char *const words[] = {"same", "leaky_relu", NULL};

static Value parsed(OptionKind kind, const char *text) {
    Value value;
    Error error;
    assert_succeeds(option_parse_value(&(Option){.kind = kind, .choices = words}, text, &value, &error), &error);
    return value;
}

static void assert_refused(OptionKind kind, const char *text, const char *message) {
    Value value;
    Error error;
    const Option option = {.kind = kind, .choices = words, .min = -5, .max = 1e6};
    assert_fails(option_parse_value(&option, text, &value, &error), &error, STATUS_INPUT, message);
}

static void values_are_read_as_meant(void **state) {
    (void)state;
    assert_true(parsed(OPTION_BOOL, "Yes").truth && !parsed(OPTION_BOOL, "OFF").truth);
    assert_int_equal(parsed(OPTION_SIZE, "010").size, 10);
    assert_int_equal(parsed(OPTION_SIZE, "1.5e4").size, 15000);
    assert_true(parsed(OPTION_SIZE, "18446744073709551615").size == UINT64_MAX);
    assert_true(parsed(OPTION_INTEGER, "-1").integer == -1);
    assert_true(parsed(OPTION_REAL, "+.5E-1").real == 0.05);
    assert_int_equal(parsed(OPTION_CHOICE, "Leaky_ReLU").choice, 1);
    const Value pairs[] = {parsed(OPTION_PAIR, "3"), parsed(OPTION_PAIR, "0x3"), parsed(OPTION_PAIR, "1 × 7"),
                           parsed(OPTION_PAIR, "SAME")};
    const Pair expected[] = {{3, 3}, {0, 3}, {1, 7}, {OPTION_PAIR_WORD, OPTION_PAIR_WORD}};
    for (size_t i = 0; i < LENGTH(pairs); i++)
        assert_memory_equal(&pairs[i].pair, &expected[i], sizeof(Pair));
    assert_true(shape_equal(parsed(OPTION_SHAPE, "3X32 x 30").shape, (Shape){3, 32, 30}));
    static const char *const lists[] = {"1,0.5,20", "1, 0.5, 20", "1 .5  2e1"};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        const Numbers numbers = parsed(OPTION_NUMBERS, lists[i]).numbers;
        assert_true(numbers.count == 3 && numbers.values[1] == 0.5 && numbers.values[2] == 20);
    }
    assert_int_equal(parsed(OPTION_INTERVAL, "500").interval.steps, 500);
    assert_true(parsed(OPTION_INTERVAL, "1h30m").interval.seconds == 5400);
    assert_true(parsed(OPTION_INTERVAL, "1.5 min").interval.seconds == 90);
}

static void sides_are_one_two_or_four_numbers(void **state) {
    (void)state;
    static const struct {
        const char *text;
        Sides sides;
    } cases[] = {{"1", {{1, 1}, {1, 1}}},
                 {"0x3", {{0, 3}, {0, 3}}},
                 {"0, 1, 2, 3", {{0, 1}, {2, 3}}},
                 {"0,0,1,1", {{0, 0}, {1, 1}}},
                 {"4 3 2 1", {{4, 3}, {2, 1}}}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const Sides sides = parsed(OPTION_SIDES, cases[i].text).sides;
        assert_memory_equal(&sides, &cases[i].sides, sizeof sides);
    }
    assert_true(parsed(OPTION_SIDES, "same").sides.start.h == OPTION_PAIR_WORD);
    static const char *const wrong[] = {"1, 2",         "1, 2, 3", "1, 2, 3, 4, 5", "1, 2, 3, 4,", "0, 0, -1, 1",
                                        "0.5, 0, 1, 1", "1x2x3x4", "1,, 2, 3",      "1+2+3+4"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        assert_refused(OPTION_SIDES, wrong[i], "top, left, bottom, right like 0, 0, 1, 1, or same");
    assert_refused(OPTION_SIDES, "0, 0, 0, 2000000", "at most 1000000");
}

static void a_list_may_be_longer_than_numbers(void **state) {
    (void)state;
    enum { COUNT = 2048 };
    char text[8 * COUNT] = "0";
    for (size_t i = 1; i < COUNT; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), ", %zu.5", i);
    const NumberList list = parsed(OPTION_LIST, text).list;
    assert_int_equal(list.count, COUNT);
    float values[COUNT];
    number_list_read(list, values);
    for (size_t i = 1; i < COUNT; i++)
        assert_true(values[i] == (float)i + 0.5F);
    assert_refused(OPTION_NUMBERS, text, "more than 64 numbers");
    assert_refused(OPTION_LIST, "1, 2,", "is not a list");
    assert_refused(OPTION_LIST, " ", "is not a list");
}

static void doubtful_values_are_refused(void **state) {
    (void)state;
    assert_refused(OPTION_REAL, "0,01", "with a point");
    assert_refused(OPTION_REAL, "0.1;was 0.2", "a comment needs a space");
    assert_refused(OPTION_REAL, "1e−3", "outside ASCII");
    assert_refused(OPTION_REAL, "2e6", "at most 1000000");
    assert_refused(OPTION_REAL, "", "empty");
    static const char *const unreal[] = {"nan", "inf", "0x10", "1e999", "1e-999", "5%", "1/255", "1 2", "1e"};
    for (size_t i = 0; i < LENGTH(unreal); i++)
        assert_refused(OPTION_REAL, unreal[i], "is not a finite number");
    static const char *const unwhole[] = {"10.000", "10,000", "10 000", "10k", "1e-1", "18446744073709551616"};
    for (size_t i = 0; i < LENGTH(unwhole); i++)
        assert_refused(OPTION_SIZE, unwhole[i], "plain digits");
    assert_refused(OPTION_SIZE, "-1", "negative");
    assert_refused(OPTION_INTEGER, "-6", "at least -5");
    assert_refused(OPTION_BOOL, "maybe", "true or false");
    assert_refused(OPTION_CHOICE, "leakyrelu", "did you mean \"leaky_relu\"?");
    assert_refused(OPTION_PAIR, "3,3", "like 3 or 1x7, or same");
    assert_refused(OPTION_PAIR, "1x2x3", "is not a size");
    assert_refused(OPTION_SHAPE, "28x28", "channels, height and width");
    assert_refused(OPTION_SHAPE, "3x0x5", "is not a shape");
    assert_refused(OPTION_SHAPE, "3x100000x100000", "more than 2147483647 values");
    assert_refused(OPTION_NUMBERS, "0,485 0,456", "could part numbers or stand inside");
    assert_refused(OPTION_NUMBERS, "10,000", "could part numbers or stand inside");
    assert_refused(OPTION_NUMBERS, "100;200", "is not a list");
    assert_refused(OPTION_NUMBERS, "100-200", "is not a list");
    assert_refused(OPTION_NUMBERS, "1, 2,", "is not a list");
    assert_refused(OPTION_INTERVAL, "1h30", "steps or a time");
    assert_refused(OPTION_INTERVAL, "100ms", "steps or a time");
    assert_refused(OPTION_INTERVAL, "-5m", "steps or a time");
}

typedef struct {
    size_t kernel, stride;
    const char *train, *test, *names;
} Keys;

static const Option table[] = {
    {"kernel", OPTION_SIZE, offsetof(Keys, kernel), .help = "The window.", .required = true},
    {"stride", OPTION_SIZE, offsetof(Keys, stride), "1", 1, 9, .help = "The step."},
    {"train", OPTION_PATH, offsetof(Keys, train), .help = "A path."},
    {"test", OPTION_PATH, offsetof(Keys, test), .help = "A path."},
    {"names", OPTION_PATH, offsetof(Keys, names), .help = "A path."},
    {0},
};

static bool fill(const char *text, Keys *keys, Error *error) {
    Config config;
    const bool ok = config_parse(&config, text, strlen(text), "net.ini", error) &&
                    options_parse(config_section(&config, "a"), &(OptionGroup){table, keys}, 1, error);
    config_free(&config);
    return ok;
}

static void a_table_fills_and_checks_a_section(void **state) {
    (void)state;
    Keys keys = {0};
    Error error;
    assert_succeeds(fill("[a]\nkernel = 3\n", &keys, &error), &error);
    assert_true(keys.kernel == 3 && keys.stride == 1 && !keys.train);
    assert_fails(fill("[a]\nstride = 2\n", &keys, &error), &error, STATUS_INPUT, "net.ini:1: [a] kernel is missing");
    assert_fails(fill("[a]\nkernel = 3\nstride = 0\n", &keys, &error), &error, STATUS_INPUT,
                 "net.ini:3: [a] stride: 0 is too small");
    assert_fails(fill("[a]\nkernel_size = 3\n", &keys, &error), &error, STATUS_INPUT,
                 "net.ini:2: [a] unknown key \"kernel_size\"; did you mean \"kernel\"?");
    assert_fails(fill("[a]\nstirde = 3\n", &keys, &error), &error, STATUS_INPUT, "did you mean \"stride\"?");
}

static bool list_is_plain(const char *value, bool whole) {
    Config config;
    Error error;
    assert_succeeds(config_parse(&config, "[a]\nb = 1\n", strlen("[a]\nb = 1\n"), "net.ini", &error) &&
                        config_set(&config, "a", "list", value, &error),
                    &error);
    const bool plain = option_check_list(config_section(&config, "a"), "list", whole, &error);
    config_free(&config);
    if (!plain)
        assert_contains(error.message, "can be read in two ways");
    return plain;
}

static void marks_inside_a_number_are_not_taken_for_separators(void **state) {
    (void)state;
    static const char *const steps[][2] = {
        {"7,500", "100,200"}, {"12 500", "30,60"}, {"30.000, 60.000", "1.125e3, 30000.0"}, {"62,500", "10, 500"}};
    static const char *const reals[][2] = {{"0,5", "0, 5"}, {"127,5", "128,128"}, {"0,485", "104,117,123"}};
    for (size_t i = 0; i < LENGTH(steps); i++)
        assert_true(!list_is_plain(steps[i][0], true) && list_is_plain(steps[i][1], true));
    for (size_t i = 0; i < LENGTH(reals); i++)
        assert_true(!list_is_plain(reals[i][0], false) && list_is_plain(reals[i][1], false));
    assert_true(list_is_plain("123.675, 116.280, 103.530", false));
}

static void only_close_names_are_suggested(void **state) {
    (void)state;
    static const char *const names[] = {"root", "rate",   "lrn",           "silu", "pad",
                                        "crop", "resume", "learning_rate", "dense"};
    static const char *const slips[][2] = {
        {"roto", "root"},
        {"rates", "rate"},
        {"SiLU", "silu"},
        {"padding", "pad"},
        {"random_crop", "crop"},
        {"LearningRate", "learning_rate"},
        {"lerning-rat", "learning_rate"},
        {"learn", "learning_rate"},
        {"lr", "learning_rate"},
        {"Linear", "dense"},
    };
    for (size_t i = 0; i < LENGTH(slips); i++)
        assert_string_equal(close_name(slips[i][0], names, LENGTH(names)), slips[i][1]);
    static const char *const others[] = {"rotate", "mul", "upsample", "flatten", "resize", "accurate", "r", ""};
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_null(close_name(others[i], names, LENGTH(names)));
    Error error;
    assert_fails(fill("[a]\nrotate = 3\n", &(Keys){0}, &error), &error, STATUS_INPUT,
                 "unknown key \"rotate\"; the keys here are kernel, stride,");
    assert_refused(OPTION_CHOICE, "tanh", "is not one of same, leaky_relu; write one of those");
}

static void paths_are_relative_to_the_file_or_the_working_folder(void **state) {
    (void)state;
    static const char text[] = "[a]\ntrain = ./my data/../é\nnames = ~/n\n";
    Config config;
    Error error;
    assert_int_equal(chdir("/usr"), 0);
    setenv("HOME", "/home/me", 1);
    assert_succeeds(config_parse(&config, text, strlen(text), "nets/net.ini", &error) &&
                        config_set(&config, "a", "test", "t", &error) &&
                        options_resolve_paths(&config, "a", table, &error),
                    &error);
    const ConfigSection *section = config_section(&config, "a");
    assert_string_equal(config_value(section, "train"), "/usr/nets/my data/../é");
    assert_string_equal(config_value(section, "test"), "/usr/t");
    assert_string_equal(config_value(section, "names"), "/home/me/n");
    assert_int_equal(config_entry(section, "train")->line, 2);
    config_free(&config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_meant),
        cmocka_unit_test(sides_are_one_two_or_four_numbers),
        cmocka_unit_test(a_list_may_be_longer_than_numbers),
        cmocka_unit_test(doubtful_values_are_refused),
        cmocka_unit_test(a_table_fills_and_checks_a_section),
        cmocka_unit_test(marks_inside_a_number_are_not_taken_for_separators),
        cmocka_unit_test(only_close_names_are_suggested),
        cmocka_unit_test(paths_are_relative_to_the_file_or_the_working_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
