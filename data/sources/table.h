// Images and their labels of any kind. table_file.h reads them.
#pragma once

#include "data/settings.h"
#include "data/sources/image_list.h"
#include "device/batch.h"

enum { TABLE_MAX_NUMBERS = 2048 }; // columns; their units must fit into a value of the config

// What the net's labels are. The training set settles what a checkpoint or the `classes` file has not.
typedef struct {
    LabelKind kind;   // LABELS_UNNAMED until it is known
    ClassNames names; // of the classes or the numbers, in the order of the net's outputs; may be empty
    bool binds; // a table must suit the names. Otherwise they are those of a checkpoint that a new run starts from
    LabelUnits *units;      // for each name, once numbers are standardised
    LabelKind loss_kind;    // what the net's losses need, if they agree; it settles only what a table leaves in doubt
    bool ignores_minus_one; // a layer has `ignore_label = -1`
    int64_t ignored[MAX_HEADS]; // the layers' `ignore_label`s
    size_t ignored_count;
} LabelScheme;

// Zeroed, a new training set is read, and nothing is known.
typedef struct {
    const DataSettings *keys;  // only those of tables count, and `classes` and `endings`; may be NULL
    const LabelScheme *scheme; // may be NULL
    const ListRules *rules;    // NULL for those of a new training set
    const char *root;          // where the paths of a table or list start; NULL for its own folder
    bool finds_root;           // a table's images are taken from a folder nearby, where a run would only name it
} TableRequest;

typedef struct {
    // For one class: with `labels`, and with `class_names` unless they are bare numbers. `root` is where the images
    // are.
    ImageList images;
    ImageList masks; // for LABELS_MASK, in the same order
    LabelKind kind;
    ClassNames names; // for the other kinds: of each float of a label
    Bytes classes;    // several classes: uint64_t, an image's number << 32 | a class, rising
    Bytes numbers;    // double: names.count for each image, in their own units

    // False for class folders and lists, which leave the rest empty.
    bool is_csv;
    bool found_root; // images.root is not the folder that was asked for, so a config needs `root`
    // For people: headings in backquotes, and of a long list the first few.
    char image_column[96], label_columns[192], unused_columns[192];
} Table;

void table_free(Table *table);

// The table->names.count numbers of an image, in their own units.
const double *table_numbers(const Table *table, size_t image);
// Fills table->names.count floats: 0 or 1 for each class, or the numbers standardised by `units`, which may be NULL.
void table_label(const Table *table, size_t image, const LabelUnits *units, float *label);
// A hash of an image's several classes or numbers.
uint64_t table_label_digest(const Table *table, size_t image);
