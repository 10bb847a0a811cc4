// What all stages of an ONNX import share: the model, memory, limits and the first failure.
//
// A function of these stages that returns a pointer returns NULL on failure, and passes on a NULL that it is given.
// So calls can be nested, and only the outermost result needs a look.
#pragma once

#include "base/key_table.h"
#include "formats/onnx_model.h"
#include "interop/format.h"

typedef struct {
    const ImportJob *job;
    const OnnxModel *model;
    Error *error;
    bool failed;
    const OnnxNode *node; // that is being read, for messages and names; or NULL

    Region region;
    // A small file can describe huge tensors, so memory and work are limited in proportion to the bytes that are
    // stored for the net's tensors.
    size_t stored_bytes, work;
    KeyTable other_files; // that hold weights, with the bytes of each that are counted so far

    size_t batch;            // the graph's own size of a batch, or one that stands in for a free size
    bool batch_is_free;      // as the input has it
    bool needs_batch_of_one; // a Reshape says otherwise, so the import must start again
    bool size_is_fixed;      // the file states the input's size, and the job does not change it
    bool size_is_free;       // the file states none
    bool gives_map;          // the file says that its output has pixels, so layers should hold no sizes
    bool has_half_precision; // so constants such as √2 are rough
    KeyTable slots;          // the values by name: see node.h
    KeyTable origins;        // of tensors by name: see parameters.c
    bool weights_in_nodes;   // its Constant nodes hold the weights
    const char *frozen;      // a parameter that has become a number in the config, or NULL
    Bytes drafts;            // pointers to all layers so far: see draft.h
} Importer;

// Keeps the first cause only, after the node's name and operator. Returns NULL.
void *importer_refuse(Importer *importer, const char *format, ...) PRINTF_LIKE(2);
// Marks the failure if `done`, the result of a function that was given importer->error, is false.
bool importer_check(Importer *importer, bool done);

// Zeroed memory, and a text, that last until the import ends.
void *importer_allocate(Importer *importer, size_t count, size_t size);
char *importer_print(Importer *importer, const char *format, ...) PRINTF_LIKE(2);
// Call before a loop over this many values.
bool importer_spend(Importer *importer, size_t values);

// The value under a name in a table of `size` bytes a name, at first zeroed. It lasts until the table's next use.
void *importer_entry(Importer *importer, KeyTable *table, const char *name, size_t length, size_t size);
