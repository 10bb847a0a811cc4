// DataNotes.learnt_classes: what a later command needs to give each class the number that the net learnt for it.
#pragma once

#include "data/sources/source.h"

// What a bare number in a list, an IDX file or a database stands for.
typedef enum {
    NUMBERS_ARE_PLACES = 'p', // an index among the net's classes, or a line of the `classes` file
    NUMBERS_ARE_NAMES = 'n',  // the classes were folders: if their names are numbers, the folder of that name
    NUMBERS_AS_STORED = 's',  // the run began in the first release, which never renumbered
} NumberMeaning;

// Zeroed, nothing is known.
typedef struct {
    NumberMeaning meaning;
    uint64_t fingerprints[SET_COUNT]; // census_fingerprint, with the net's numbers
    uint64_t file_name;               // a digest of the name of the `classes` file
    LabelMap classes;                 // its labels are those that had training records, in order
    LabelMap file_map;                // from the lines of that file to the net's numbers
} ClassNote;

bool class_note_parse(const char *text, ClassNote *note, Error *error);
// One line, which the caller frees. NULL if memory ran out.
char *class_note_text(const ClassNote *note);
void class_note_free(ClassNote *note);
