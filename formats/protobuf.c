#include "formats/protobuf.h"

#include "base/bytes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied to and from files as they lie in memory");

enum { VARINT_MAX_BYTES = 10, MAX_FIELD_NUMBER = (1 << 29) - 1 };

ProtoReader proto_reader(const void *data, size_t size) {
    const uint8_t *bytes = data;
    return (ProtoReader){.at = bytes, .end = size ? bytes + size : bytes};
}

static bool stop_damaged(ProtoReader *reader) {
    reader->damaged = true;
    reader->at = reader->end;
    return false;
}

bool proto_next_varint(ProtoReader *reader, uint64_t *value) {
    if (reader->at == reader->end)
        return false;
    *value = 0;
    for (unsigned i = 0; i < VARINT_MAX_BYTES && reader->at < reader->end; i++) {
        const uint8_t byte = *reader->at++;
        *value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80)
            return true;
    }
    return stop_damaged(reader);
}

bool proto_next(ProtoReader *reader, ProtoField *field) {
    uint64_t tag = 0;
    if (!proto_next_varint(reader, &tag))
        return false;
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return stop_damaged(reader);
    *field = (ProtoField){.number = (uint32_t)(tag >> 3), .wire = (WireType)(tag & 7), .data = reader->at};
    uint64_t size = field->wire == WIRE_FIXED32 ? 4 : 8;
    if (field->wire == WIRE_VARINT) {
        if (!proto_next_varint(reader, &field->value))
            return stop_damaged(reader);
        field->size = (size_t)(reader->at - field->data);
        return true;
    }
    if (field->wire == WIRE_BYTES ? !proto_next_varint(reader, &size)
                                  : field->wire != WIRE_FIXED32 && field->wire != WIRE_FIXED64)
        return stop_damaged(reader);
    if (size > (uint64_t)(reader->end - reader->at))
        return stop_damaged(reader);
    field->data = reader->at;
    field->size = (size_t)size;
    reader->at += size;
    return true;
}

static void append(ProtoWriter *writer, const void *data, size_t size) {
    Bytes bytes = {writer->data, writer->size, writer->capacity};
    const bool failed = writer->failed || !bytes_append(&bytes, data, size);
    *writer = (ProtoWriter){bytes.data, bytes.size, bytes.capacity, failed};
}

static void append_varint(ProtoWriter *writer, uint64_t value) {
    uint8_t bytes[VARINT_MAX_BYTES];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    append(writer, bytes, count);
}

static void append_tag(ProtoWriter *writer, uint32_t number, WireType wire) {
    append_varint(writer, (uint64_t)number << 3 | wire);
}

void proto_put_integer(ProtoWriter *writer, uint32_t number, int64_t value) {
    append_tag(writer, number, WIRE_VARINT);
    append_varint(writer, (uint64_t)value);
}

void proto_put_float(ProtoWriter *writer, uint32_t number, float value) {
    append_tag(writer, number, WIRE_FIXED32);
    append(writer, &value, sizeof value);
}

void proto_put_double(ProtoWriter *writer, uint32_t number, double value) {
    append_tag(writer, number, WIRE_FIXED64);
    append(writer, &value, sizeof value);
}

void proto_put_bytes(ProtoWriter *writer, uint32_t number, const void *data, size_t size) {
    append_tag(writer, number, WIRE_BYTES);
    append_varint(writer, size);
    append(writer, data, size);
}

void proto_put_string(ProtoWriter *writer, uint32_t number, const char *text) {
    proto_put_bytes(writer, number, text, strlen(text));
}

size_t proto_begin(ProtoWriter *writer, uint32_t number) {
    append_tag(writer, number, WIRE_BYTES);
    return writer->size;
}

// Appends the length, then rotates it to the front of the content.
void proto_end(ProtoWriter *writer, size_t start) {
    const size_t size = writer->size - start;
    append_varint(writer, size);
    if (writer->failed)
        return;
    uint8_t length[VARINT_MAX_BYTES];
    const size_t length_size = writer->size - start - size;
    memcpy(length, writer->data + start + size, length_size);
    memmove(writer->data + start + length_size, writer->data + start, size);
    memcpy(writer->data + start, length, length_size);
}
