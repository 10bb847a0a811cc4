// What a terminal shows.
#include "base/log.h"
#include "test/support/testing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

// Runs `write_messages` with standard error on a terminal of this width, and returns all that was sent to it.
static const char *on_terminal(void (*write_messages)(void), unsigned short columns) {
    static char shown[4096];
    const int screen = posix_openpt(O_RDWR | O_NOCTTY);
    if (screen < 0 || unlockpt(screen) != 0)
        skip();
    const int terminal = open(ptsname(screen), O_RDWR | O_NOCTTY), usual = dup(STDERR_FILENO);
    ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_col = columns});
    setenv("TERM", "xterm", 1);
    dup2(terminal, STDERR_FILENO);
    write_messages();
    dup2(usual, STDERR_FILENO);
    close(usual);
    close(terminal);
    size_t used = 0;
    for (ssize_t got = 0; (got = read(screen, shown + used, sizeof shown - 1 - used)) > 0;)
        used += (size_t)got;
    shown[used] = '\0';
    close(screen);
    return shown;
}

static void train_a_little(void) {
    log_progress("train", 0, 200, NULL);
    usleep(250000);
    log_progress("train", 50, 200, "loss 2");
    log_info("saved");
    log_warning("careful");
    log_progress_end();
}

static void the_bar_stays_below_messages(void **state) {
    (void)state;
    const char *shown = on_terminal(train_a_little, 100);
    assert_contains(shown, "\rtrain [#####               ] 50/200 (25%), 0m");
    assert_contains(shown, "s left, loss 2\033[K\r\033[Ksaved\r\ntrain [");
    assert_contains(shown, "loss 2\r\033[Kwarning: careful\r\n");
    assert_string_equal(shown + strlen(shown) - 4, "\r\033[K");
}

static void the_bar_never_wraps(void **state) {
    (void)state;
    assert_contains(on_terminal(train_a_little, 10), "\rtrain [##\033[K");
}

static void name_odd_files(void) {
    log_info("%s", "a\033[2Jb");
    log_warning("%s", "é\n\302\233°");
    log_error(&(Error){.message = "c\rd"});
}

static void control_characters_stay_text(void **state) {
    (void)state;
    assert_string_equal(on_terminal(name_odd_files, 100),
                        "a\\x1b[2Jb\r\nwarning: é\\x0a\\xc2\\x9b°\r\nctrain: error: c\\x0dd\r\n");
}

static void quiet_keeps_only_warnings(void **state) {
    (void)state;
    log_set_quiet(true);
    assert_string_equal(on_terminal(train_a_little, 100), "warning: careful\r\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bar_stays_below_messages),
        cmocka_unit_test(the_bar_never_wraps),
        cmocka_unit_test(control_characters_stay_text),
        cmocka_unit_test(quiet_keeps_only_warnings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
