// Option tables. One table per kind of section drives parsing, checking and the reference in the docs.
#pragma once

#include "base/tensor.h"
#include "config/close_name.h"
#include "config/config.h"

#include <stdio.h>

enum { OPTION_MAX_NUMBERS = 64 };

typedef struct {
    size_t count;
    double values[OPTION_MAX_NUMBERS];
} Numbers;

// Numbers of any count, which stay in their text until number_list_read.
typedef struct {
    const char *text;
    size_t count;
} NumberList;

// A margin around an image. Written in full, it is top, left, bottom, right.
typedef struct {
    Pair start, end; // above and to the left; below and to the right
} Sides;

// "500" is steps; "90s", "10m", "8h", "2d" and "1h30m" are times. At most one member is not 0.
typedef struct {
    uint64_t steps;
    double seconds;
} Interval;

// Each kind, and the type of the member that it fills.
typedef enum {
    OPTION_BOOL,     // bool
    OPTION_SIZE,     // size_t
    OPTION_INTEGER,  // int64_t
    OPTION_REAL,     // double, finite
    OPTION_CHOICE,   // an enum: the index in `choices`
    OPTION_PAIR,     // Pair: "3" or "1x7". A word of `choices`, such as "same", gives OPTION_PAIR_WORD for both sides
    OPTION_SIDES,    // Sides: as a Pair, which serves both ends, or "0, 0, 1, 1"
    OPTION_SHAPE,    // Shape: "3x32x32"
    OPTION_NUMBERS,  // Numbers, parted by commas or spaces
    OPTION_LIST,     // NumberList, written likewise
    OPTION_INTERVAL, // Interval
    OPTION_TEXT,     // const char *, owned by the config or the table
    OPTION_PATH,     // the same; options_resolve_paths makes it absolute
} OptionKind;

#define OPTION_PAIR_WORD SIZE_MAX

typedef struct {
    const char *name;
    OptionKind kind;
    size_t offset;              // of the member
    const char *preset;         // the default, as a user would type it; NULL leaves the member as it is
    double min, max;            // inclusive bounds on each number; both 0 means none
    const char *help;           // one sentence
    const char *const *choices; // ends with NULL
    bool required;
} Option;

// A table, which ends with a zeroed Option, and the struct that it fills.
typedef struct {
    const Option *options;
    void *values;
} OptionGroup;

// Fills every group from the section, and refuses a key that none knows, naming those that there are.
bool options_parse(const ConfigSection *section, const OptionGroup *groups, size_t group_count, Error *error);
// One value, such as a flag's. The message gives the cause and the remedy but no place.
bool option_parse_value(const Option *option, const char *text, void *values, Error *error);
// Fills list.count values.
void number_list_read(NumberList list, float *values);
// NULL if the table, which may be NULL, lacks the key.
const Option *option_find(const Option *options, const char *key);
// Refuses a list that parses, but in which a decimal comma, or for `whole` numbers a thousands mark, is the likelier
// reading. Only for new runs: a checkpoint's config must go on meaning what it meant.
bool option_check_list(const ConfigSection *section, const char *key, bool whole, Error *error);
// Makes the section's OPTION_PATH values absolute: against the file's folder, or the working folder if a flag set them.
bool options_resolve_paths(Config *config, const char *section, const Option *options, Error *error);
