// A .caffemodel: the weights in a binary NetParameter of any generation. Messages name no file.
#pragma once

#include "formats/caffe_blob.h"

typedef struct {
    char *name;
    CaffeBlob *blobs; // views of the parsed bytes
    size_t blob_count;
} CaffeLayer;

// Only the layers that have blobs, in the file's order.
typedef struct {
    char *name; // of the net; NULL if the file has none, though Caffe always writes one
    CaffeLayer *layers;
    size_t layer_count;
} CaffeModel;

// Whether a file that starts with these bytes seems to be a .caffemodel.
bool caffe_model_recognise(const void *start, size_t size);

// After a failure there is nothing to free.
bool caffe_model_parse(const void *data, size_t size, CaffeModel *model, Error *error);
void caffe_model_free(CaffeModel *model);

// A file is its name and its layers, one after another. End each layer with proto_end(writer, the result), after its
// blobs.
void caffe_model_put_name(ProtoWriter *writer, const char *name);
size_t caffe_model_begin_layer(ProtoWriter *writer, const char *name, const char *type);
void caffe_model_put_blob(ProtoWriter *writer, const Dims *dims, const float *values);
