// Functions with stacks of their own, which take turns on one thread.
#pragma once

#include <stddef.h>

enum { MAX_FIBERS = 256 };

// Runs a fiber until it yields or its work returns. Unless it yielded last time, it starts `work`.
void fiber_resume(size_t index, void (*work)(void));
// On a fiber: returns from fiber_resume.
void fiber_yield(void);
