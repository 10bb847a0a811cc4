#include "formats/idx.h"

#include "base/tensor.h"

#include <string.h>

// 0 for a byte that is no IdxType.
static size_t value_bytes(uint8_t type) {
    static const uint8_t bytes[] = {
        [IDX_UINT8] = 1, [IDX_INT8] = 1, [IDX_INT16] = 2, [IDX_INT32] = 4, [IDX_FLOAT] = 4, [IDX_DOUBLE] = 8};
    return type < LENGTH(bytes) ? bytes[type] : 0;
}

static uint32_t big_endian32(const uint8_t *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

bool idx_parse_header(const uint8_t *bytes, size_t size, IdxHeader *header, Error *error) {
    if (size < 4 || bytes[0] || bytes[1] || !value_bytes(bytes[2]))
        return fail_input(error, "%s; name a file such as MNIST's train-images-idx3-ubyte.gz, or correct `format`",
                          size ? "not an IDX file, which starts with two zero bytes and a type" : "the file is empty");
    *header = (IdxHeader){.type = bytes[2], .rank = bytes[3], .header_bytes = 4 + 4 * (size_t)bytes[3]};
    if (header->rank < 1 || header->rank > IDX_MAX_RANK)
        return fail_input(error, "the array has %zu dimensions; store it with 1 to %d", header->rank, IDX_MAX_RANK);
    if (size < header->header_bytes)
        return fail_input(error, "the file is cut short inside its header; copy or download it again");
    header->record_values = 1;
    for (size_t axis = 0; axis < header->rank; axis++) {
        header->dims[axis] = big_endian32(bytes + 4 + 4 * axis);
        if (!header->dims[axis])
            return fail_input(error, "dimension %zu is 0, so the file holds no data; write it again", axis + 1);
        header->record_values *= axis ? header->dims[axis] : 1;
        if (header->dims[axis] > TENSOR_MAX_ELEMENTS || header->record_values > TENSOR_MAX_ELEMENTS / 8)
            return fail_input(error, "the header claims an absurd size (dimension %zu is %zu); sizes are big-endian",
                              axis + 1, header->dims[axis]);
    }
    header->record_bytes = header->record_values * value_bytes(bytes[2]);
    header->file_bytes = header->header_bytes + header->dims[0] * header->record_bytes;
    return true;
}

bool idx_check_length(const IdxHeader *header, size_t file_bytes, Error *error) {
    if (file_bytes == header->file_bytes)
        return true;
    return fail_input(error, "the header promises %zu records in %zu bytes, but the file has %zu bytes; %s",
                      header->dims[0], header->file_bytes, file_bytes,
                      file_bytes < header->file_bytes ? "it is cut short, so copy or download it again"
                                                      : "correct the header's sizes");
}

double idx_value(IdxType type, const uint8_t *values, size_t index) {
    switch (type) {
    case IDX_UINT8:
        return values[index];
    case IDX_INT8:
        return (int8_t)values[index];
    case IDX_INT16:
        return (int16_t)(values[2 * index] << 8 | values[2 * index + 1]);
    case IDX_INT32:
        return (int32_t)big_endian32(values + 4 * index);
    case IDX_FLOAT: {
        const uint32_t bits = big_endian32(values + 4 * index);
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    default: {
        const uint64_t bits = (uint64_t)big_endian32(values + 8 * index) << 32 | big_endian32(values + 8 * index + 4);
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    }
}
