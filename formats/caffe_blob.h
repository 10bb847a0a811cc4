// Caffe's BlobProto, and the mean file, which is one bare blob. Messages name no file: the caller prefixes it.
#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "formats/dims.h"
#include "formats/protobuf.h"

// A checked view of a blob's bytes.
typedef struct {
    Dims dims;
    bool legacy;  // num, channels, height and width: four axes, padded with ones on the left
    bool doubles; // the values are in double_data
    ProtoReader message;
} CaffeBlob;

bool caffe_blob_parse(const void *data, size_t size, CaffeBlob *blob, Error *error);
// Fills dims_count(&blob->dims) values.
void caffe_blob_values(const CaffeBlob *blob, float *values);
// Puts the blob's fields into the message that is being written.
void caffe_blob_put(ProtoWriter *writer, const Dims *dims, const float *values);

// The values are finite and in C,H,W order. The caller frees them.
bool caffe_mean_parse(const void *data, size_t size, Shape *shape, float **values, Error *error);
// Makes the writer's bytes a mean file.
void caffe_mean_put(ProtoWriter *writer, Shape shape, const float *values);
