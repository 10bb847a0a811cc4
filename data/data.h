// The training and test sets that a [data] section names, and the layout of their batches.
#pragma once

#include "data/setup/keys.h"
#include "data/setup/stored_config.h"
#include "data/sources/flag_labels.h"
#include "data/sources/idx.h"
#include "data/transforms/prepare.h"
#include "device/batch.h"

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
// The same without reading anything; 0 for Leela chunks.
uint64_t data_known_count(const Data *data, DataSet set);

// A hash of a set's records and labels, and of `test_limit`, which stays the same when they are moved or copied. Of a
// large set it covers the count, all labels that are in memory, all masks and a sample of the records. 0 if there is no
// set.
uint64_t data_fingerprint(Data *data, DataSet set);

// For a checkpoint. The texts live as long as `data`.
DataNotes data_notes(const Data *data);
// NULL if the class has no name.
const char *data_class_name(const Data *data, size_t label);
size_t data_class_name_count(const Data *data);

// Call once the net is built and before any loader opens, with up to MAX_HEADS rules. Reports the faults that the
// census found in labels, sizes and values; loaders check the records that it did not read.
bool data_expect_labels(Data *data, const LabelRule *rules, size_t count, Error *error);

// Call it after data_expect_labels.
LabelSummary data_label_summary(const Data *data, DataSet set);

// For a loss that reads the float targets as a map of this shape: refuses what would move a record but not its map.
bool data_expect_maps(const Data *data, const ConfigSection *section, Shape map, Error *error);

// For `ctrain check`: reads and decodes every record of the open sets. Prints a line per set on `out`, and names bad
// records as warnings. Fails if training or testing on this data would fail.
bool data_scan(Data *data, FILE *out, Error *error);

// For `ctrain time`: fills all but the StepState with valid random records, with class numbers below `classes`.
void data_fill_random(const BatchLayout *layout, void *batch, size_t classes, uint64_t seed);
// For DATA_FOR_PREDICT with 1 or 3 channels: puts an image file at `index` of the batch, as a test would see it.
// Threads with a workspace each may call it at once.
bool data_put_image(const Data *data, const char *path, Workspace *workspace, const BatchLayout *layout, void *batch,
                    size_t index, Error *error);
