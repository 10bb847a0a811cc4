#include "base/key_table.h"

#include "base/random.h"

enum { LANES = 4, FIRST_CAPACITY = 64 };

struct KeySlot {
    uint64_t key;
    size_t rank; // the key's number + 1; 0 is a free slot
};

static void absorb(uint64_t *lanes, const uint64_t *words) {
    for (size_t i = 0; i < LANES; i++) {
        const uint64_t product = (lanes[i] ^ words[i]) * 0x9e3779b97f4a7c15ULL;
        lanes[i] = (product ^ product >> 32) * 0xbf58476d1ce4e5b9ULL;
    }
}

uint64_t digest_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t lanes[LANES] = {1, 2, 3, 4};
    uint64_t words[LANES];
    size_t done = 0;
    for (; done + sizeof words <= size; done += sizeof words)
        absorb(lanes, memcpy(words, (const char *)bytes + done, sizeof words));
    if (done < size)
        absorb(lanes, memcpy(memset(words, 0, sizeof words), (const char *)bytes + done, size - done));
    uint64_t digest = random_bits(seed, size);
    for (size_t i = 0; i < LANES; i++)
        digest = random_mix(digest ^ lanes[i]);
    return digest;
}

static struct KeySlot *find_slot(const KeyTable *table, uint64_t key) {
    size_t at = random_mix(key) & (table->capacity - 1);
    while (table->slots[at].rank && table->slots[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

size_t key_table_find(const KeyTable *table, uint64_t key) {
    return table->count ? find_slot(table, key)->rank - 1 : KEY_ABSENT;
}

static bool make_room(KeyTable *table) {
    if (2 * table->count < table->capacity)
        return true;
    KeyTable larger = {NULL, table->count, max_size(FIRST_CAPACITY, 2 * table->capacity), table->values};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].rank)
            *find_slot(&larger, table->slots[i].key) = table->slots[i];
    free(table->slots);
    *table = larger;
    return true;
}

size_t key_table_add(KeyTable *table, uint64_t key) {
    if (!make_room(table))
        return KEY_ABSENT;
    struct KeySlot *const slot = find_slot(table, key);
    if (!slot->rank)
        *slot = (struct KeySlot){key, ++table->count};
    return slot->rank - 1;
}

void *key_table_value(KeyTable *table, uint64_t key, const void *initial, size_t size) {
    if (key_table_find(table, key) == KEY_ABSENT && !bytes_append(&table->values, initial, size))
        return NULL;
    const size_t number = key_table_add(table, key);
    return number == KEY_ABSENT ? NULL : (char *)table->values.data + number * size;
}

void key_table_free(KeyTable *table) {
    bytes_free(&table->values);
    free(table->slots);
    *table = (KeyTable){0};
}
