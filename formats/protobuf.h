// Protocol Buffers' wire format, without schemas. Like every format here, it assumes a little-endian host.
#pragma once

#include "base/common.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

typedef struct {
    uint32_t number;
    WireType wire;
    uint64_t value;      // of a varint; an int32 is (int32_t)value
    const uint8_t *data; // the value's bytes, unaligned, for every wire type: packed and single numbers read alike
    size_t size;
} ProtoField;

typedef struct {
    const uint8_t *at, *end;
    bool damaged; // the bytes are cut short or are no message
} ProtoReader;

ProtoReader proto_reader(const void *data, size_t size);
// Each is false at the end, and on damage: look at `damaged` after the loop.
bool proto_next(ProtoReader *reader, ProtoField *field);
bool proto_next_varint(ProtoReader *reader, uint64_t *value);

// A zeroed writer is empty. Look at `failed` (memory ran out) once, at the end, and free `data`.
// Setting `size` to 0 starts a new message in the same memory.
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    bool failed;
} ProtoWriter;

void proto_put_integer(ProtoWriter *writer, uint32_t number, int64_t value);
void proto_put_float(ProtoWriter *writer, uint32_t number, float value);
void proto_put_double(ProtoWriter *writer, uint32_t number, double value);
void proto_put_bytes(ProtoWriter *writer, uint32_t number, const void *data, size_t size);
void proto_put_string(ProtoWriter *writer, uint32_t number, const char *text);
// A nested message holds what is put between these two. Pass the result of the first to the second.
size_t proto_begin(ProtoWriter *writer, uint32_t number);
void proto_end(ProtoWriter *writer, size_t start);
