// What ctrain can do with another program's files. Each folder here defines one of these. A hook may be NULL.
#pragma once

#include "interop/model.h"
#include "interop/weights.h"

// The import of a file that holds both a net and its weights.
typedef struct {
    const char *path;
    FILE *model;                            // that file, open
    Shape shape;                            // of the input; zeros for the file's own
    const char *config_path, *weights_path; // where the results will lie; NULL if the config is only printed
    FILE *weights;                          // takes a safetensors file, unless NULL
} ImportJob;

typedef struct {
    const char *name;   // for `export --format`
    const char *ending; // of a file name that implies the format, or NULL
    bool normalises;    // an exported file holds the input's normalisation, and so needs the mean image
    // The text of a config that will lie in `folder`. The caller frees it. NULL on failure.
    char *(*import)(const char *path, const char *folder, Error *);
    // The same for a file with weights. Its messages name no file.
    char *(*import_model)(const ImportJob *, Error *);
    // Reads the file at Weights.path and lists its tensors. The net gives names to those that have none.
    bool (*list_weights)(Weights *, const Net *, Error *);
    bool (*export)(const Model *, const char *path, Error *);
} InteropFormat;

extern const InteropFormat caffe_format, leela_format, onnx_format;
