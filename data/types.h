// The types that data.h shares with the subfolders.
#pragma once

#include "base/common.h"
#include "config/config.h"

typedef struct Data Data;

typedef enum { SET_TRAIN, SET_TEST, SET_COUNT } DataSet;

// What the command needs. The first two open no set if the config has `shape`.
typedef enum {
    DATA_FOR_SHAPES,  // time, check --no-data: does without a missing mean file too
    DATA_FOR_PREDICT, // predict, export: the normalisation is real; batches are filled by data_put_image
    DATA_FOR_TEST,    // the test set, which must exist
    DATA_FOR_TRAIN,   // train, check: the training set, and the test set if there is one
} DataUse;

typedef enum {
    LABELS_UNNAMED,         // floats of an IDX file, or Leela's targets: only the net's losses tell what they are
    LABELS_ONE_CLASS,       // a class number
    LABELS_SEVERAL_CLASSES, // a 0 or 1 for each class
    LABELS_NUMBERS,         // quantities to predict
    LABELS_MASK,            // a class number for each pixel
} LabelKind;

// A net learns numbers standardised. In their own units, one is offset + factor · the value in a batch or from the net.
typedef struct {
    double offset, factor;
} LabelUnits;

// What a checkpoint keeps of its data, beside the keys of [data]. Each is text, or NULL.
typedef struct {
    const char *class_names;    // in label order, each ended by '\n'
    const char *learnt_classes; // which classes had training records, and how the sets' numbers were read
    const char *split;          // where `test_share` divided the classes; empty if the run trained on all of this set
    const char *class_counts;   // of the training set, if a loss is weighted by them
    const char *label_mean, *label_std; // the keys of its [data]
    const char *mean_image;             // takes the place of the file that `mean_file` names
    const char *caffe_order; // "bgr" if Caffe would deliver these records so; NULL for raw ones, which both read alike
} DataNotes;

typedef struct {
    DataUse use;
    uint64_t seed;
    size_t threads;        // the most that read and decode at once
    bool starts_run;       // a new run, or `check`: only then is a mistake in the config refused
    bool changes_recipe;   // a resume that prepares records in a new way, which is then judged too
    bool proposes_classes; // masks of colours or greys that lack `classes` get a made-up list: see data/masks.h
    DataNotes notes;       // a checkpoint's. A new run keeps its class numbers only if the data has no other classes
    void (*broadcast)(void *bytes, size_t size); // from rank 0 to the others; NULL for a process on its own
    bool first_rank;
    const Config *unexpanded; // the layers that wait for the data's shape, and are not in the config; may be NULL
} DataRequest;

// What one loss or metric accepts as a class number: 0 to classes - 1, or its ignore_label.
typedef struct {
    const char *layer; // must outlive `data`
    size_t classes;
    bool ignores;
    int64_t ignore_label;
} LabelRule;

// What a set's labels are like. Zeroed for Leela chunks, and if there is no such set.
typedef struct {
    bool complete;  // all records were seen, not a sample
    size_t records; // that were seen, ignored ones included
    // Of class numbers, without the label that every rule ignores.
    int32_t lowest, highest;
    size_t distinct;
    // Float targets.
    float least, greatest;
    float least_sum, greatest_sum; // within a record
    size_t tied_records;           // whose maximum is above 0 and occurs more than once: several labels, or a mask
    // Of the stored values, not the labels. Image files count as 0 to 255.
    float least_value, greatest_value;
} LabelSummary;

// A place in the training stream. Zeroed, it is the start.
typedef struct {
    uint64_t epoch, block; // where the round begins
    uint64_t offset;       // records of the round that are used up
    uint64_t fingerprint;  // of the round's data, to notice a change
    uint64_t newest;       // the round holds no file changed after this time, in nanoseconds
} DataPosition;
