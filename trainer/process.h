// What /proc says of processes.
#pragma once

#include "base/common.h"

// Fields of /proc/PID/stat, numbered as in proc(5).
typedef enum { STAT_PARENT = 4, STAT_TERMINAL = 7, STAT_START_TIME = 22 } StatField;

// 0 if the process has ended, is a zombie, or is hidden.
uint64_t process_stat(long pid, StatField field);

// "MACHINE-PID-START", which no later process shares.
typedef struct {
    char text[64];
} ProcessName;
ProcessName process_own_name(void);

// A process of another machine, boot or PID namespace cannot be seen. Nor can one whose name is NULL or malformed.
typedef enum { PROCESS_ALIVE, PROCESS_GONE, PROCESS_UNSEEN } ProcessState;
ProcessState process_state(const char *name);
