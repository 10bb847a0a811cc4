// What a column's cells and heading say of it.
#pragma once

#include "data/sources/table_reader.h"

enum { FEW_VALUES = 8 }; // fewer show no pattern

// Counts of a column's cells.
typedef struct {
    size_t filled; // and not missing
    size_t flags;
    size_t numbers, wholes; // the former by either decimal mark
    size_t with_unit;
    size_t digit_lists;         // such as `3`, `1 4` and `1,4`
    size_t marked_lists;        // those with more than digits
    size_t steps;               // whole numbers that are one above the last
    bool has_zero, has_padding; // a cell is 0; one has decimals such as those of 1,05, which no list would have
    int64_t least, greatest;    // of the whole numbers
} Profile;

Profile profile_column(const TableReader *reader, size_t column);

static inline bool is_numeric(Profile profile) {
    return profile.filled && 2 * (profile.numbers + profile.with_unit) >= profile.filled;
}

// A stray word does not hide what a column is.
static inline bool holds_flags(Profile profile) {
    return profile.flags == profile.filled || (2 * profile.flags > profile.filled && profile.numbers <= profile.flags);
}

typedef enum { SAYS_NOTHING, SAYS_VALUE, SAYS_TARGET, SAYS_LABEL, SAYS_CLASS, SAYS_QUANTITY } Sense;

// The later word counts, as in `age_group` and `digit_sum`. A table without a header is like a list.
Sense heading_sense(const TableReader *reader, size_t column);
