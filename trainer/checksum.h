// The checksum of ctrain's safetensors files. It is a sum of CRC-32s: one for each metadata entry but itself, over key
// and value, and one for each tensor, over name, type, sizes and data. So it does not depend on their order.
#pragma once

#include "formats/safetensors.h"

#define CHECKSUM_KEY "ctrain_checksum"

typedef struct {
    char text[9];
} ChecksumText;
ChecksumText checksum_text(uint32_t checksum);

uint32_t checksum_of_metadata(const SafeMetadata *entries, size_t count);
// A tensor's term starts from this, and takes in its data with checksum_add.
uint32_t checksum_of_description(const SafeTensor *tensor);
uint32_t checksum_add(uint32_t crc, const void *bytes, size_t size);

// Reads the whole file. The message names no place.
bool checksum_verify(const Safetensors *file, Error *error);
