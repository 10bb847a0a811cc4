#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(Error *error, Status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *format, ...) {
    const Error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    const size_t used = strlen(error->message);
    const int room = (int)(sizeof error->message - used);
    snprintf(error->message + used, (size_t)room, ": %.*s", room > 3 ? room - 3 : 0, cause.message);
}

void *allocated_or_fail(void *memory, Error *error) {
    if (!memory)
        (void)fail_memory(error);
    return memory;
}
