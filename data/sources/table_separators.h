// What parts several names within a cell.
#pragma once

#include "data/sources/table_words.h"

enum { MAX_NAME_BYTES = 1024 };

typedef struct {
    char text[MAX_NAME_BYTES + 4];
} Name;

// How readily a mark is taken to part names.
typedef enum {
    MARK_NONE,
    MARK_BRACKETS, // a list, tuple or set as Python prints it
    MARK_SURE,     // hardly ever within a name
    MARK_COMMA,
    MARK_JOINS, // often within a name
    MARK_SPACE, // in most names
} MarkKind;

typedef struct {
    MarkKind kind;
    const char *mark;
    const char *word; // as a value of `label_separator`
} Separator;

// Takes the next name off a cell. False at its end. A whole number is spelt plainly if it was a float, as 3.0.
bool next_name(const char **at, Separator separator, Name *name);
// That of `label_separator`, or else the one that the cells show. Refuses a doubt.
bool choose_separator(const TableReader *reader, const Vocabulary *cells, Separator *separator, Error *error);
// Once the cells are split at a mark that was guessed, no name may be a fragment, or still a list of others.
bool check_split(const TableReader *reader, const Vocabulary *names, Separator separator, Error *error);
