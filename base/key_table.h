// Hashes of bytes, and a hash table that numbers 64-bit keys in the order in which they are added.
#pragma once

#include "base/bytes.h"

// Not cryptographic. Checkpoints hold these digests, so the function must not change.
uint64_t digest_bytes(uint64_t seed, const void *bytes, size_t size);

#define KEY_ABSENT SIZE_MAX

// Zeroed, it is empty.
typedef struct {
    struct KeySlot *slots;
    size_t count, capacity;
    Bytes values; // of key_table_value, in the order of the keys' numbers
} KeyTable;

size_t key_table_find(const KeyTable *table, uint64_t key);
// The key's number, which is the count so far if the key is new. KEY_ABSENT if memory ran out.
size_t key_table_add(KeyTable *table, uint64_t key);
// For a table with a value of `size` bytes for each key: the key's value, which is a copy of `initial` if the key is
// new. It lasts until the next call. NULL if memory ran out.
void *key_table_value(KeyTable *table, uint64_t key, const void *initial, size_t size);
void key_table_free(KeyTable *table);
