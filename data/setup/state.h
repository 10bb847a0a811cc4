// All that data_open sets up, for the files of data/ alone.
#pragma once

#include "data/checks/census.h"
#include "data/transforms/prepare.h"

struct Data {
    DataRequest request;          // its notes last only through data_open
    const ConfigSection *section; // likewise
    Pipeline pipeline;
    Source *sources[SET_COUNT];
    char *paths[8]; // the settings point at these copies
    Census censuses[SET_COUNT];
    Overlap overlap;
    ClassNames names;    // the net's
    char *class_note;    // as text
    bool holds_pictures; // which Caffe would deliver as BGR
    Pair first_size;     // of the first record, as stored
    Workspace workspace;
};
