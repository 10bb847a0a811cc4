// What `ctrain init` learns about the data, by opening it as a run would.
#pragma once

#include "cli/flags.h"
#include "data/labels.h"
#include "data/mask_profile.h"
#include "data/profile.h"

typedef struct {
    DataProfile profile;
    LabelKind kind; // never LABELS_UNNAMED
    size_t outputs;
    uint64_t records;      // in the training set, before any are held out
    uint64_t test_records; // 0 if there is no test set
    uint64_t names;        // a hash of the classes' names; 0 if they have none
    bool fast_machine;     // a GPU, or many cores

    // For LABELS_MASK.
    MaskProfile masks;
    double *shares; // of the pixels, for each class
    bool has_void;  // the masks have a number, such as 255, for pixels to leave out
    int32_t void_label;
    char *class_list; // the text of the `classes` file that colours or grey levels need; or NULL
} Facts;

// Tells the user what it found. A test set that cannot be used, and that the user did not name, is taken out of `sets`.
bool facts_gather(const Flags *flags, Config *sets, Facts *facts, Error *error);
// Call it whatever happened. It accepts zeroed Facts.
void facts_free(Facts *facts);
// As Facts.names. Accepts NULL.
uint64_t facts_hash_names(const char *names);
