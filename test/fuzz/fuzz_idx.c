#include "formats/idx.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    IdxHeader header;
    Error error;
    if (!accepted(idx_parse_header(data, min_size(size, IDX_MAX_HEADER_BYTES), &header, &error) &&
                      idx_check_length(&header, size, &error),
                  &error))
        return 0;
    require(header.header_bytes + header.dims[0] * header.record_bytes == size);
    for (size_t n = 0; n < header.dims[0]; n++)
        for (size_t i = 0; i < header.record_values; i++)
            idx_value(header.type, data + header.header_bytes + n * header.record_bytes, i);
    return 0;
}
