#include "trainer/checksum.h"

#include "base/common.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

ChecksumText checksum_text(uint32_t checksum) {
    ChecksumText result;
    snprintf(result.text, sizeof result.text, "%08" PRIx32, checksum);
    return result;
}

uint32_t checksum_add(uint32_t crc, const void *bytes, size_t size) {
    return (uint32_t)crc32_z(crc, bytes, size);
}

static uint32_t add_text(uint32_t crc, const char *text) {
    return checksum_add(crc, text, strlen(text) + 1);
}

uint32_t checksum_of_metadata(const SafeMetadata *entries, size_t count) {
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i].key, CHECKSUM_KEY) != 0)
            sum += add_text(add_text(0, entries[i].key), entries[i].value);
    return sum;
}

uint32_t checksum_of_description(const SafeTensor *tensor) {
    uint32_t crc = add_text(add_text(0, tensor->name), tensor->dtype == DTYPE_F32 ? "F32" : "");
    for (size_t i = 0; i < tensor->dims.rank; i++) {
        const uint64_t size = tensor->dims.sizes[i];
        crc = checksum_add(crc, &size, sizeof size);
    }
    return crc;
}

bool checksum_verify(const Safetensors *file, Error *error) {
    const size_t piece_bytes = (size_t)1 << 20;
    void *piece = malloc(piece_bytes);
    bool ok = piece || fail_memory(error);
    uint32_t sum = checksum_of_metadata(file->metadata, file->metadata_count);
    for (const SafeTensor *tensor = file->tensors; ok && tensor < file->tensors + file->tensor_count; tensor++) {
        uint32_t crc = checksum_of_description(tensor);
        for (uint64_t start = 0; ok && start < tensor->bytes; start += piece_bytes) {
            const size_t size = min_size(piece_bytes, tensor->bytes - start);
            ok = safetensors_read_bytes(file, tensor, start, piece, size, error);
            crc = ok ? checksum_add(crc, piece, size) : 0;
        }
        sum += crc;
    }
    free(piece);
    const char *stored = safetensors_metadata(file, CHECKSUM_KEY);
    return ok && ((stored && strcmp(stored, checksum_text(sum).text) == 0) ||
                  fail_input(error, "the checkpoint is damaged: its checksum does not match; use an earlier one"));
}
