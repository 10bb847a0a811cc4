// The error value that failing functions fill. Only main.c prints it and exits.
#pragma once

#include "base/common.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// The values are the process's exit statuses.
typedef enum { STATUS_OK = 0, STATUS_MACHINE = 1, STATUS_INPUT = 2, STATUS_DIVERGED = 3 } Status;

typedef struct {
    Status status;
    char message[4096]; // "FILE:PLACE: cause; remedy"
} Error;

void error_set(Error *error, Status status, const char *format, ...) PRINTF_LIKE(3);
// Puts the place that only the caller knows, and ": ", before the message.
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Each is false, so that a function can end with `return fail_input(...)`.
#define fail_input(error, ...) (error_set(error, STATUS_INPUT, __VA_ARGS__), false)
#define fail_machine(error, ...) (error_set(error, STATUS_MACHINE, __VA_ARGS__), false)
#define fail_memory(error) fail_machine(error, "out of memory; close other programs or use a smaller batch")
#define fail_within(error, ...) (error_prefix(error, __VA_ARGS__), false)

// Passes on the result of an allocation, and fills in the error if it is NULL.
void *allocated_or_fail(void *memory, Error *error);
