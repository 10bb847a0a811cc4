// All that data_open sets up, and its steps in label_scheme.c, split.c, input_format.c, class_numbering.c and
// mask_numbering.c. Private to data/.
#pragma once

#include "data/checks/census.h"
#include "data/setup/mask_scheme.h"
#include "data/transforms/prepare.h"

struct Data {
    DataRequest request;          // its notes last only through data_open
    const ConfigSection *section; // likewise
    Pipeline pipeline;
    Source *sources[SET_COUNT];
    Source *unused_side; // the training side of a split, if only the other is tested
    char *split_note;    // as text
    Bytes class_counts;  // see training_counts.c
    char *counts_note;
    char *paths[8]; // the settings point at these copies
    Census censuses[SET_COUNT];
    Overlap overlap;
    LabelScheme scheme;
    bool learnt_units;   // those of the scheme are not what the config says
    ClassNames names;    // the net's
    char *class_note;    // as text
    bool holds_pictures; // which Caffe would deliver as BGR
    Pair first_size;     // of the first record, as stored
    Workspace workspace;
    MaskScheme masks;
    char *proposed_classes;
    Pair mask_offer;
    Error moved_maps; // why the offered labels cannot stay floats, if its status is not STATUS_OK
};

// Notes what the config and the checkpoint say of the labels. Call it before a set is opened.
bool label_scheme_start(Data *data, const Config *config, Error *error);
// Call it once the sets are open and split. Gives numbers their units.
bool label_scheme_finish(Data *data, Error *error);
// Makes the test set of `test_share` of the open training set.
bool split_training_set(Data *data, Error *error);
// Call it once the sets are open. Completes the pipeline.
bool input_format_detect(Data *data, Error *error);
// Call it once the sets are open and have had their census. Fills in the class names, each source's map and the
// checkpoint's class note.
bool numbering_settle(Data *data, Error *error);
// Takes its place for masks, of which it reads all.
bool masks_settle(Data *data, Error *error);
// Whether the checkpoint's run began in the first release, or its weights come from another program.
bool numbering_is_unrecorded(const DataRequest *request);
