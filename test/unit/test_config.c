// INI files as people save and type them give the same config as a clean one, or a message with the cause.
#include "config/config.h"
#include "test/support/testing.h"

#include <stdio.h>
#include <stdlib.h>

static const char CLEAN[] = "[train]\nsteps = 5\nname = a b\n\n[Conv.1]\ntype = conv\n";

static void assert_reads_as(const char *text, const char *expected) {
    Config config;
    Error error;
    assert_succeeds(config_parse(&config, text, strlen(text), "net.ini", &error), &error);
    char *written = config_text(&config);
    assert_string_equal(written, expected);
    free(written);
    config_free(&config);
}

static void assert_refused(const char *text, const char *message) {
    Config config;
    Error error;
    assert_fails(config_parse(&config, text, strlen(text), "net.ini", &error), &error, STATUS_INPUT, message);
}

static void assert_value(const char *written, const char *expected) {
    char *text = NULL;
    assert_true(asprintf(&text, "[data]\ntrain = %s\n", written) > 0);
    Config config;
    Error error;
    assert_succeeds(config_parse(&config, text, strlen(text), "net.ini", &error), &error);
    assert_string_equal(config_value(config_section(&config, "data"), "train"), expected);
    config_free(&config);
    free(text);
}

// `before`, then `count` letters, then `after`. The caller frees it.
static char *with_filler(const char *before, size_t count, const char *after) {
    char *text = NULL;
    assert_true(asprintf(&text, "%s%*s%s", before, (int)count, "", after) > 0);
    memset(text + strlen(before), 'x', count);
    return text;
}

static void ways_of_saving_and_typing_agree(void **state) {
    (void)state;
    static const char *const variants[] = {
        "\xEF\xBB\xBF[train]\nsteps = 5\nname = a b\n[Conv.1]\ntype = conv",
        "[train]\r\nsteps = 5\r\nname = a b\r\n\r\n[Conv.1]\r\ntype = conv\r\n",
        "[train]\rsteps = 5\rname = a b\r\r[Conv.1]\rtype = conv\r",
        "[train]\r\r\nsteps = 5\r\r\nname = a b\r\r\n[Conv.1]\r\r\ntype = conv\r\r\n",
        "  [train]\nsteps = 5\n    name = a b\n\n\t[Conv.1]\n\t\ttype = conv\n",
        "[ TRAIN ]\nSteps=5\nNAME\t:\ta b  \n[Conv.1]\nType = conv\n",
        "; a = b\n# [x]\n[train] ; c\nsteps = 5 ;6\nname = a b\t# c\n[Conv.1]# c\ntype = conv #dense\n",
        "[train]\nsteps = \"5\"\nname = 'a b' ; c\n[Conv.1]\ntype = conv\n",
        "[train]\nsteps\xC2\xA0=\302\2405\xC2\xA0; c\nname = a b\n\xEF\xBB\xBF[Conv.1]\ntype = conv ; caf\xE9\n",
    };
    for (size_t i = 0; i < LENGTH(variants); i++)
        assert_reads_as(variants[i], CLEAN);
}

static void lines_are_counted_for_every_line_end(void **state) {
    (void)state;
    assert_refused("[a]\n\nk = 1\noops\n", "net.ini:4: ");
    assert_refused("[a]\r\n\r\nk = 1\r\noops\r\n", "net.ini:4: ");
    assert_refused("[a]\r\rk = 1\roops\r", "net.ini:4: ");
}

static void values_keep_what_belongs_to_them(void **state) {
    (void)state;
    assert_value("my données/été 1.gz", "my données/été 1.gz");
    assert_value("a;b#c=d:e", "a;b#c=d:e");
    assert_value("\"runs/take #2 ; final \" # comment", "runs/take #2 ; final ");
    assert_value("\"say \"\"hi\"\"\"", "say \"hi\"");
    assert_value("bob's data", "bob's data");
    assert_value("\"C:\\new\\table\"", "C:\\new\\table");
    assert_value("data/train ; see docs/data.md", "data/train");
}

static void long_lines_are_read_whole(void **state) {
    (void)state;
    char *text = with_filler("[train]\nsteps = 5 ; ", 100000, " lr=9\nname = a b\n[Conv.1]\ntype = conv\n");
    assert_reads_as(text, CLEAN);
    free(text);
    text = with_filler("", CONFIG_MAX_VALUE, "");
    assert_value(text, text);
    free(text);
    text = with_filler("[", CONFIG_MAX_NAME, "]\nk = 1\n");
    assert_reads_as(text, text);
    free(text);
    text = with_filler("[a]\n", CONFIG_MAX_NAME, " = 1\n");
    assert_reads_as(text, text);
    free(text);
}

static void slips_are_named_with_their_line(void **state) {
    (void)state;
    assert_refused("[a]\nk = 1\nK = 2\n", "net.ini:3: [a] k is repeated from line 2");
    assert_refused("[a]\nk = 1\n[a]\nj = 2\n", "net.ini:3: [a] is repeated from line 1");
    assert_refused("[train]\nk = 1\n[Train]\nj = 2\n", "net.ini:3: [Train] is repeated from line 1");
    assert_refused("[relu]\n; type = relu\n[b]\nk = 1\n", "net.ini:1: [relu] is empty");
    assert_refused("[a]\nk = 1\n[relu]", "net.ini:3: [relu] is empty");
    assert_refused("k = 1\n[a]\n", "net.ini:1: k stands before any section");
    assert_refused("[a\nk = 1\n", "net.ini:1: \"[a\" lacks its closing ]");
    assert_refused("[a] type = conv\nk = 1\n", "net.ini:1: text follows the ]");
    assert_refused("[ ]\nk = 1\n", "net.ini:1: the section has no name");
    assert_refused("[caf\xE9]\nk = 1\n", "save the file as UTF-8");
    assert_refused("[a]\n= 1\n", "net.ini:2: the key has no name");
    assert_refused("[a]\nk = ; later\n", "net.ini:2: k has no value");
    assert_refused("[a]\nnesterov ; was = true\n", "net.ini:2: \"nesterov ; was = true\" is neither");
    assert_refused("[a]\nk = 1,\n    2\n", "net.ini:3: \"2\" is neither");
    assert_refused("[a]\nk = \"x\n", "net.ini:2: \"x lacks its closing quote");
    assert_refused("[a]\nk = \"x\", \"y\"\n", "net.ini:2: text follows the closing quote");
    assert_refused("[a]\nk = data/run #2\n", "put the value in quotes");
    assert_refused("[a]\nk = run #2/train\n", "put the value in quotes");
}

static void other_kinds_of_file_are_named(void **state) {
    (void)state;
    Config config;
    Error error;
    static const char utf16[] = "\xFF\xFE[\0a\0]\0\n\0";
    assert_fails(config_parse(&config, utf16, sizeof utf16 - 1, "net.ini", &error), &error, STATUS_INPUT, "UTF-16");
    assert_fails(config_read(&config, "/", &error), &error, STATUS_INPUT, "this is a folder, not an INI config");
    assert_fails(config_read(&config, "/dev/zero", &error), &error, STATUS_INPUT, "limit of 16.0 MiB");
    assert_fails(config_read(&config, "absent.ini", &error), &error, STATUS_INPUT, "absent.ini: cannot open");
}

static void assert_too_many(const char *start, const char *format, size_t count, const char *message) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    fputs(start, out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, format, i);
    fclose(out);
    assert_refused(text, message);
    free(text);
}

static void limits_are_refused(void **state) {
    (void)state;
    char *text = with_filler("[a]\nk = ", CONFIG_MAX_VALUE + 1, "");
    assert_refused(text, "net.ini:2: the value of k is over 65536 bytes");
    free(text);
    text = with_filler("[", CONFIG_MAX_NAME + 1, "]\nk = 1\n");
    assert_refused(text, "is over 160 bytes");
    free(text);
    assert_too_many("[a]\n", "k%zu = 1\n", CONFIG_MAX_KEYS + 1, "net.ini:130: [a] has more than 128 keys");
    assert_too_many("", "[%zu]\nk = 1\n", CONFIG_MAX_SECTIONS + 1, "more than 8192 sections");
}

static void any_value_that_is_set_reads_back(void **state) {
    (void)state;
    static const char *const values[] = {"", " a ", "a ; b", "#", "\"", "'a'", "a\"\"b\" #", "\xC2\xA0", "\xFF/é"};
    Config config = {0};
    Error error;
    for (size_t i = 0; i < LENGTH(values); i++) {
        assert_succeeds(config_set(&config, "Data", "TRAIN", values[i], &error), &error);
        char *text = config_text(&config);
        assert_memory_equal(text, "[data]\ntrain = ", strlen("[data]\ntrain = "));
        assert_value(text + strlen("[data]\ntrain = "), values[i]);
        free(text);
    }
    assert_fails(config_set(&config, "data", "train", "a\n[b]", &error), &error, STATUS_INPUT, "line break");
    assert_fails(config_set(&config, "a]", "k", "1", &error), &error, STATUS_INPUT, "one of []");
    config_remove(&config, "data", "train");
    char *text = config_text(&config);
    assert_string_equal(text, "");
    free(text);
    config_free(&config);
}

static void errors_name_the_line_or_the_flag(void **state) {
    (void)state;
    Config config;
    Error error;
    assert_succeeds(config_parse(&config, CLEAN, strlen(CLEAN), "net.ini", &error), &error);
    assert_succeeds(config_set(&config, "train", "steps", "6", &error), &error);
    const ConfigSection *train = config_section(&config, "train");
    config_error(&error, train, "name", "bad");
    assert_string_equal(error.message, "net.ini:3: [train] bad");
    config_error(&error, train, "absent", "bad");
    assert_string_equal(error.message, "net.ini:1: [train] bad");
    config_error(&error, train, "steps", "bad");
    assert_string_equal(error.message, "train.steps, set by a flag: [train] bad");
    config_free(&config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ways_of_saving_and_typing_agree),
        cmocka_unit_test(lines_are_counted_for_every_line_end),
        cmocka_unit_test(values_keep_what_belongs_to_them),
        cmocka_unit_test(long_lines_are_read_whole),
        cmocka_unit_test(slips_are_named_with_their_line),
        cmocka_unit_test(other_kinds_of_file_are_named),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(any_value_that_is_set_reads_back),
        cmocka_unit_test(errors_name_the_line_or_the_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
