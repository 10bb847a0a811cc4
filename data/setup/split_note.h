// DataNotes.split: what a later command needs to hold out the same records, also once the set has grown.
#pragma once

#include "base/error.h"
#include "base/key_table.h"

enum { SPLIT_WITNESSES = 8, SPLIT_WHOLE_NAME = 6 };

// The records of a class whose hashes are below `cut` are held out.
typedef struct {
    uint64_t class_key, cut;
} ClassCut;

// Zeroed, it holds nothing out.
typedef struct {
    double share;
    size_t depth;  // how many of a name's last parts are hashed, up to SPLIT_WHOLE_NAME
    bool by_class; // otherwise all records count as one class
    // The set's least hashes, by which it is known again. 0 is none.
    uint64_t witnesses[SPLIT_WITNESSES];
    KeyTable cuts; // from a class_key to its ClassCut
} SplitNote;

// Accepts NULL and an empty text.
bool split_note_parse(const char *text, SplitNote *note, Error *error);
// One line, which the caller frees. NULL if memory ran out.
char *split_note_text(const SplitNote *note);
// NULL if the class has none.
const ClassCut *split_note_cut(const SplitNote *note, uint64_t class_key);
// False if memory ran out.
bool split_note_put(SplitNote *note, ClassCut cut);
void split_note_free(SplitNote *note);
