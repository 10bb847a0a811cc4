// The safetensors format, read and written tensor by tensor. Messages name no file: the caller prefixes it.
#pragma once

#include "base/error.h"
#include "formats/dims.h"
#include "formats/dtype.h"

#include <stdio.h>

typedef struct {
    const char *name;
    Dims dims; // axes past MAX_RANK are merged into the last
    Dtype dtype;
    uint64_t offset, bytes; // in the file; the reader fills these and the writer ignores them
} SafeTensor;

// A value may hold any bytes but NUL. One that is not UTF-8 is stored as hex digits under "KEY.hex" and comes back
// as it was. A NUL in another program's file is read as U+FFFD.
typedef struct {
    const char *key, *value;
} SafeMetadata;

typedef struct {
    FILE *stream;        // borrowed
    SafeTensor *tensors; // in the order of their data
    size_t tensor_count;
    SafeMetadata *metadata; // in the header's order
    size_t metadata_count;
    struct json_t *header; // owns the strings
} Safetensors;

// Whether a file that starts with these bytes is meant to be one. Needs 9 of them.
bool safetensors_recognise(const void *start, size_t size);

// Reads the header, and checks that the tensors fill the rest of the stream exactly. After a failure there is nothing
// to close. Closing leaves the stream open.
bool safetensors_open(Safetensors *file, FILE *stream, Error *error);
void safetensors_close(Safetensors *file);

// NULL if absent.
const SafeTensor *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key);

// Converts a tensor of any Dtype but DTYPE_OTHER to dims_count(&tensor->dims) floats.
bool safetensors_read_floats(const Safetensors *file, const SafeTensor *tensor, float *values, Error *error);
// Stored bytes, from `start` within the tensor.
bool safetensors_read_bytes(const Safetensors *file, const SafeTensor *tensor, uint64_t start, void *bytes, size_t size,
                            Error *error);

// Writes the header at the stream's position; the caller then fwrites each tensor's data, in this order. The header's
// length depends only on its content's, so a checksum of fixed width can be filled in by rewinding and calling again.
// The stream's own errors are left for whoever flushes it.
bool safetensors_write_header(FILE *stream, const SafeTensor *tensors, size_t tensor_count,
                              const SafeMetadata *metadata, size_t metadata_count, Error *error);
