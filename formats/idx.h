// IDX, the format of MNIST: a header and one big-endian array. Messages name no file: the caller prefixes it.
#pragma once

#include "base/error.h"

typedef enum {
    IDX_UINT8 = 0x08,
    IDX_INT8 = 0x09,
    IDX_INT16 = 0x0b,
    IDX_INT32 = 0x0c,
    IDX_FLOAT = 0x0d,
    IDX_DOUBLE = 0x0e,
} IdxType;

enum { IDX_MAX_RANK = 4, IDX_MAX_HEADER_BYTES = 4 + 4 * IDX_MAX_RANK };

typedef struct {
    IdxType type;
    size_t rank;
    size_t dims[IDX_MAX_RANK]; // none is 0; the first counts the records
    size_t header_bytes;
    size_t record_values, record_bytes;
    size_t file_bytes; // the exact length that the header promises
} IdxHeader;

// `bytes` is the file's start: IDX_MAX_HEADER_BYTES of it, or all if it is shorter.
bool idx_parse_header(const uint8_t *bytes, size_t size, IdxHeader *header, Error *error);
bool idx_check_length(const IdxHeader *header, size_t file_bytes, Error *error);
// Value `index` of an array, which need not be aligned.
double idx_value(IdxType type, const uint8_t *values, size_t index);
