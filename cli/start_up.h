// What has to happen before and right after the libraries set themselves up.
#pragma once

// Runs before any library's constructor, the C library's included. NULL, or why the process cannot go on.
const char *start_up_before_libraries(char *const *environment);
// First thing in main.
void start_up_after_libraries(void);
