#include "formats/caffe_blob.h"

#include "base/file_kind.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOB_NUM = 1, BLOB_WIDTH = 4, BLOB_DATA = 5, BLOB_SHAPE = 7, BLOB_DOUBLE_DATA = 8, SHAPE_DIM = 1 };

static bool parse_shape(const ProtoField *shape, Dims *dims) {
    ProtoReader reader = proto_reader(shape->data, shape->size);
    for (ProtoField field; proto_next(&reader, &field);) {
        if (field.number != SHAPE_DIM)
            continue;
        ProtoReader sizes = proto_reader(field.data, field.size);
        for (uint64_t size; proto_next_varint(&sizes, &size);) {
            if (dims->rank == MAX_RANK || size > INT32_MAX)
                return false;
            dims->sizes[dims->rank++] = (size_t)size;
        }
        if (sizes.damaged)
            return false;
    }
    return shape->wire == WIRE_BYTES && !reader.damaged;
}

bool caffe_blob_parse(const void *data, size_t size, CaffeBlob *blob, Error *error) {
    *blob = (CaffeBlob){.message = proto_reader(data, size)};
    Dims legacy = {.rank = 4};
    size_t floats = 0, doubles = 0;
    bool sound = true;
    ProtoReader reader = blob->message;
    for (ProtoField field; sound && proto_next(&reader, &field);) {
        if (field.number <= BLOB_WIDTH) {
            sound = field.wire == WIRE_VARINT && field.value <= INT32_MAX;
            legacy.sizes[field.number - BLOB_NUM] = (size_t)field.value;
            blob->legacy = true;
        } else if (field.number == BLOB_SHAPE) {
            sound = parse_shape(&field, &blob->dims);
        } else if (field.number == BLOB_DATA) {
            sound = field.wire != WIRE_VARINT && field.size % sizeof(float) == 0;
            floats += field.size / sizeof(float);
        } else if (field.number == BLOB_DOUBLE_DATA) {
            sound = field.wire != WIRE_VARINT && field.size % sizeof(double) == 0;
            doubles += field.size / sizeof(double);
        }
    }
    if (!sound || reader.damaged)
        return fail_input(error, "not a Caffe blob, or cut short; copy or make the file again");
    if (blob->legacy)
        blob->dims = legacy;
    blob->doubles = doubles > 0;
    const size_t count = blob->doubles ? doubles : floats;
    if (count != dims_count(&blob->dims))
        return fail_input(error, "a Caffe blob of shape %s holds %zu values; copy or make the file again",
                          dims_format(&blob->dims).text, count);
    return true;
}

void caffe_blob_values(const CaffeBlob *blob, float *values) {
    ProtoReader reader = blob->message;
    for (ProtoField field; proto_next(&reader, &field);) {
        if (!blob->doubles && field.number == BLOB_DATA && field.size > 0) {
            memcpy(values, field.data, field.size);
            values += field.size / sizeof(float);
        } else if (blob->doubles && field.number == BLOB_DOUBLE_DATA) {
            for (size_t at = 0; at < field.size; at += sizeof(double)) {
                double value;
                memcpy(&value, field.data + at, sizeof value);
                *values++ = (float)value;
            }
        }
    }
}

void caffe_blob_put(ProtoWriter *writer, const Dims *dims, const float *values) {
    const size_t shape = proto_begin(writer, BLOB_SHAPE);
    for (size_t i = 0; i < dims->rank; i++)
        proto_put_integer(writer, SHAPE_DIM, (int64_t)dims->sizes[i]);
    proto_end(writer, shape);
    proto_put_bytes(writer, BLOB_DATA, values, dims_count(dims) * sizeof(float));
}

bool caffe_mean_parse(const void *data, size_t size, Shape *shape, float **values, Error *error) {
    *values = NULL;
    CaffeBlob blob;
    if (!caffe_blob_parse(data, size, &blob, error)) {
        error_prefix(error, "not a mean file (.binaryproto)");
        return fail_bytes_kind(error, data, size, KINDS(KIND_CAFFE_MEAN),
                               "a mean file such as `ctrain pack --mean` writes");
    }
    const size_t *sizes = blob.dims.sizes, count = dims_count(&blob.dims);
    if (blob.dims.rank != 4 || sizes[0] != 1 || count == 0)
        return fail_input(error, "a mean file has the shape [1, C, H, W], not %s; make one with `ctrain pack --mean`",
                          dims_format(&blob.dims).text);
    float *mean = calloc(count, sizeof(float));
    if (!mean)
        return fail_memory(error);
    caffe_blob_values(&blob, mean);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(mean[i])) {
            free(mean);
            return fail_input(error, "value %zu of the mean is not finite; make the file again", i);
        }
    }
    *shape = (Shape){sizes[1], sizes[2], sizes[3]};
    *values = mean;
    return true;
}

// With the legacy shape, which pycaffe's examples expect of a mean.
void caffe_mean_put(ProtoWriter *writer, Shape shape, const float *values) {
    const size_t sizes[] = {1, shape.c, shape.h, shape.w};
    for (uint32_t i = 0; i < LENGTH(sizes); i++)
        proto_put_integer(writer, BLOB_NUM + i, (int64_t)sizes[i]);
    proto_put_bytes(writer, BLOB_DATA, values, shape_size(shape) * sizeof(float));
}
