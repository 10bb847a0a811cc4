// Caffe's blobs, and the sections that yield them.
#pragma once

#include "interop/caffe/phases.h"

enum { MAX_BLOBS = 2 * NET_MAX_LAYERS, MAX_MENTIONS = 8 * NET_MAX_LAYERS };

// A `bottom` or a `top`.
typedef struct {
    const Entry *entry;
    const char *name;
    bool is_top;
} Mention;

typedef struct {
    Translation *t;
    LayerList layers;
    Mention mentions[MAX_MENTIONS]; // in the order of the layers, each one's bottoms first
    size_t mention_count;
    Blob blobs[MAX_BLOBS]; // a name that is written again appears again
    size_t blob_count;
    const char *previous; // the section that a section without `input` reads
} Graph;

// The latest of that name, or NULL.
Blob *find_blob(Graph *graph, const char *name);
void add_blob(Graph *graph, const TextField *top, Blob blob);

// Call it once the layers are listed, and before blob_fate.
void list_mentions(Graph *graph);

typedef enum { FATE_OUTPUT, FATE_SILENCED, FATE_READ } BlobFate;
// What the layers after this one do with the blob that now has the name.
BlobFate blob_fate(const Graph *graph, const Entry *entry, const char *name);

// Opens a section whose `type` comes first and `input` next. Its name is the one wanted, unless a config cannot hold
// that or has it already. The result lives as long as the config.
const char *open_section(Graph *graph, const char *wanted);
// Sets the `input` of the section that was opened last.
void put_inputs(Graph *graph, const char *section, Blob *const *inputs, size_t count);
// Gives a flattened blob the section that makes it a vector. Call it before opening the section that reads the blob.
void make_vector(Graph *graph, Blob *blob);
