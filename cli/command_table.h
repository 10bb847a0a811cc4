// The commands. Each prints its results on standard output, and on failure fills the error and returns false.
#pragma once

#include "cli/flags.h"

// A bit for each command, with which the table of flags says who takes what.
enum {
    FOR_TRAIN = 1 << 0,
    FOR_TEST = 1 << 1,
    FOR_PREDICT = 1 << 2,
    FOR_TIME = 1 << 3,
    FOR_CHECK = 1 << 4,
    FOR_PACK = 1 << 5,
    FOR_IMPORT = 1 << 6,
    FOR_EXPORT = 1 << 7,
    FOR_DEVICES = 1 << 8,
};

typedef struct Command {
    const char *name;
    unsigned bit;
    const char *usage; // what follows the name
    const char *summary;
    size_t min_arguments, max_arguments; // beside flags
    bool (*run)(const Flags *, Error *);
} Command;

// The first is the default. Ends with a zeroed Command.
extern const Command commands[];

bool command_train(const Flags *flags, Error *error);
bool command_test(const Flags *flags, Error *error);
bool command_predict(const Flags *flags, Error *error);
bool command_time(const Flags *flags, Error *error);
bool command_check(const Flags *flags, Error *error);
bool command_pack(const Flags *flags, Error *error);
bool command_import(const Flags *flags, Error *error);
bool command_export(const Flags *flags, Error *error);
bool command_devices(const Flags *flags, Error *error);
