// Digests of bytes, and a table that numbers 64-bit keys in the order in which they are added.
#pragma once

#include "base/common.h"

// For telling data apart, not for secrets. Checkpoints hold these digests, so the function must not change.
uint64_t digest_bytes(uint64_t seed, const void *bytes, size_t size);

#define KEY_ABSENT SIZE_MAX

// Zeroed, it is empty.
typedef struct {
    struct KeySlot *slots;
    size_t count, capacity;
} KeyTable;

size_t key_table_find(const KeyTable *table, uint64_t key);
// The key's number, which is the count so far if the key is new. KEY_ABSENT if memory ran out.
size_t key_table_add(KeyTable *table, uint64_t key);
void key_table_free(KeyTable *table);
