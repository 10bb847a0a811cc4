// cmocka with the headers that must precede it, and assertions on ctrain's errors.
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
// `call` returns a bool and fills the Error that `error` points to.
#define assert_succeeds(call, error) check_succeeds(call, error, __FILE__, __LINE__)
#define assert_fails(call, error, status, part) check_fails(call, error, status, part, __FILE__, __LINE__)

// How many random cases to try. An emulator or ThreadSanitizer takes twenty or thirty times as long over each.
static inline size_t affordable(size_t cases) {
#ifdef __SANITIZE_THREAD__
    return (cases + 4) / 5;
#else
    return getenv("TEST_EMULATOR") ? (cases + 4) / 5 : cases;
#endif
}

static inline void check_contains(const char *text, const char *part, const char *file, int line) {
    if (!strstr(text, part)) {
        print_error("\"%s\" lacks \"%s\"\n", text, part);
        _fail(file, line);
    }
}

static inline void check_succeeds(bool ok, const Error *error, const char *file, int line) {
    if (!ok) {
        print_error("%s\n", error->message);
        _fail(file, line);
    }
}

static inline void check_fails(bool ok, const Error *error, Status status, const char *part, const char *file,
                               int line) {
    if (ok) {
        print_error("succeeded, but should fail with \"%s\"\n", part);
        _fail(file, line);
        return;
    }
    check_contains(error->message, part, file, line);
    _assert_int_equal(error->status, status, file, line);
}
