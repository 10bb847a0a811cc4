// Caffe's Datum, the value of each record in its databases. Messages name no record: the caller prefixes it.
#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "formats/protobuf.h"

typedef enum {
    DATUM_BYTES,   // `data` is C·H·W bytes, planar
    DATUM_FLOATS,  // datum_floats gives C·H·W values, planar
    DATUM_ENCODED, // `data` is an image file, and `shape` means nothing
} DatumKind;

// A checked view of a record's bytes.
typedef struct {
    DatumKind kind;
    Shape shape;
    int32_t label;
    const uint8_t *data;
    size_t size;
    ProtoReader message;
} Datum;

bool datum_parse(const void *bytes, size_t size, Datum *datum, Error *error);
void datum_floats(const Datum *datum, float *values);
// Makes the writer's bytes a record. For DATUM_FLOATS, `data` holds the floats and `size` counts their bytes.
void datum_put(ProtoWriter *writer, const Datum *datum);
