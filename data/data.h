// The [data] section brought to life: what a batch looks like, and the training and test sets behind it.
#pragma once

#include "config/options.h"
#include "device/batch.h"

typedef struct Data Data;

extern const Option data_options[]; // for options_resolve_paths, which must run before data_open
// The keys that decide what a trained net sees of a record, and so belong to its checkpoint. Ends with NULL.
extern const char *const data_input_keys[];

typedef enum { SET_TRAIN, SET_TEST, SET_COUNT } DataSet;

// What the command needs. The first two open no set if the config has `shape`.
typedef enum {
    DATA_FOR_SHAPES,  // time, check --no-data: does without a missing mean file too
    DATA_FOR_PREDICT, // predict, export: the normalisation is real; batches are filled by data_put_image
    DATA_FOR_TEST,    // the test set, which must exist
    DATA_FOR_TRAIN,   // train, check: the training set, and the test set if there is one
} DataUse;

// What a checkpoint keeps of its data, beside the keys of [data]. Each is text, or NULL.
typedef struct {
    const char *class_names;    // in label order, each ended by '\n'
    const char *learnt_classes; // which classes had training records, and how the sets' numbers were read
    const char *mean_image;     // takes the place of the file that `mean_file` names
    const char *caffe_order; // "bgr" if Caffe would deliver these records so; NULL for raw ones, which both read alike
} DataNotes;

typedef struct {
    DataUse use;
    uint64_t seed;
    size_t threads;      // the most that read and decode at once
    bool starts_run;     // a new run, or `check`: only then is a mistake in the config refused
    bool changes_recipe; // a resume that prepares records in a new way, which is then judged too
    DataNotes notes;     // a checkpoint's. A new run keeps its class numbers only if the data has no other classes
    void (*broadcast)(void *bytes, size_t size); // from rank 0 to the others; NULL for a process on its own
    bool first_rank;
} DataRequest;

// Where a flag has named IDX images and no labels, sets the labels that belong to them, or refuses. A key that a flag
// set is known by its line of 0.
bool data_follow_labels(Config *config, Error *error);

// `config` must outlive the result, but may be changed. NULL on failure.
Data *data_open(const Config *config, const DataRequest *request, Error *error);
// Close its loaders first. Accepts NULL.
void data_close(Data *data);

// The layout of a batch of `capacity` records. Its pointers live as long as `data`.
BatchLayout data_layout(const Data *data, size_t capacity);
bool data_has_set(const Data *data, DataSet set);
// One line for the start-up summary, such as "60000 records in train-images.gz".
const char *data_summary(const Data *data, DataSet set);
// Records in an epoch, or in a test. Call it only when the number is needed, since Leela chunks must be read for it;
// past 256 chunks it is an estimate from that many.
bool data_count(Data *data, DataSet set, uint64_t *records, Error *error);

// The identity of a set's records and labels, and of `test_limit`. It stays the same when they are moved or copied.
// Of a large set it covers the count, all labels that are in memory and a spread of the records. 0 if there is no set.
uint64_t data_fingerprint(Data *data, DataSet set);

// Writes what was learnt from the data (shape, channel order, image size) into [data], so that a checkpoint's config
// serves `predict` and `export` without the data.
bool data_pin_config(const Data *data, Config *config, Error *error);
// Spells out, in a config of the first release, the defaults that have changed since.
bool data_migrate_config(Config *config, Error *error);
// For a checkpoint. The texts live as long as `data`.
DataNotes data_notes(const Data *data);
// NULL if the class has no name.
const char *data_class_name(const Data *data, size_t label);
size_t data_class_name_count(const Data *data);

// What one loss or metric accepts as a class number: 0 to classes - 1, or its ignore_label.
typedef struct {
    const char *layer; // must outlive `data`
    size_t classes;
    bool ignores;
    int64_t ignore_label;
} LabelRule;

// Call once the net is built and before any loader opens, with up to MAX_HEADS rules. Checks at once the labels, sizes
// and values of all records where that is cheap, and of a spread of them elsewhere; loaders check the rest.
bool data_expect_labels(Data *data, const LabelRule *rules, size_t count, Error *error);

// What a set's labels are like. Zeroed for Leela chunks, and if there is no such set.
typedef struct {
    bool complete;  // all records were seen, not a spread of them
    size_t records; // that were seen, ignored ones included
    // Class numbers, less one that the rules ignore.
    int32_t lowest, highest;
    size_t distinct;
    // Float targets.
    float least, greatest;
    float least_sum, greatest_sum; // within a record
    size_t tied_records;           // with their greatest value, above 0, more than once: several labels, or a mask
    // Of the stored values, not the labels. Image files count as 0 to 255.
    float least_value, greatest_value;
} LabelSummary;

// Call it after data_expect_labels.
LabelSummary data_label_summary(const Data *data, DataSet set);

// For a loss that reads the float targets as a map of this shape: refuses what would move a record but not its map.
bool data_expect_maps(const Data *data, const ConfigSection *section, Shape map, Error *error);

// For `ctrain check`: reads and decodes every record of the open sets. Prints a line per set on `out`, and names bad
// records as warnings. Fails if training or testing on this data would fail.
bool data_scan(Data *data, FILE *out, Error *error);

// For `ctrain time`: fills all but the StepState with valid random records, with class numbers below `classes`.
void data_fill_random(const BatchLayout *layout, void *batch, size_t classes, uint64_t seed);
// For DATA_FOR_PREDICT, with 1 or 3 channels:
// makes an image file record `index` of the batch, as a test would see it. It gets no targets.
bool data_put_image(Data *data, const char *path, const BatchLayout *layout, void *batch, size_t index, Error *error);
