#include "data/skips.h"

#include "base/log.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAMED = 100 };

size_t skips_allowed(size_t images, double max_skipped) {
    return min_size(max_size((size_t)(max_skipped * (double)images + 1e-6), 2), images / 2);
}

static uint64_t *find_place(uint64_t *table, size_t capacity, uint64_t entry) {
    size_t at = (entry >> 1) % capacity;
    while (table[at] && table[at] != entry)
        at = (at + 1) % capacity;
    return &table[at];
}

static bool make_room(Skips *skips) {
    if (2 * skips->count < skips->capacity)
        return true;
    const size_t capacity = max_size(64, 2 * skips->capacity);
    uint64_t *const table = calloc(capacity, sizeof *table);
    if (!table)
        return false;
    for (size_t i = 0; i < skips->capacity; i++)
        if (skips->table[i])
            *find_place(table, capacity, skips->table[i]) = skips->table[i];
    free(skips->table);
    skips->table = table;
    skips->capacity = capacity;
    return true;
}

size_t skips_add(Skips *skips, uint64_t identity, const char *message) {
    const uint64_t entry = random_bits(identity, 0) | 1;
    pthread_mutex_lock(&skips->lock);
    uint64_t *const place = make_room(skips) ? find_place(skips->table, skips->capacity, entry) : NULL;
    if (place && !*place) {
        *place = entry;
        if (++skips->count <= MAX_NAMED || skips->name_all)
            log_warning("%s", message);
        else if (skips->count == MAX_NAMED + 1)
            log_warning("further bad data is skipped and counted; `ctrain check` names all of it");
    }
    const size_t count = skips->count;
    pthread_mutex_unlock(&skips->lock);
    return count;
}

void skips_name_all(Skips *skips) {
    skips->name_all = true;
    if (skips->count > MAX_NAMED) {
        memset(skips->table, 0, skips->capacity * sizeof *skips->table);
        skips->count = 0;
    }
}

void skips_close(Skips *skips, const char *source) {
    if (skips->count > MAX_NAMED && !skips->name_all)
        log_warning("%s: %zu images or chunks were bad in all", source, skips->count);
    free(skips->table);
    pthread_mutex_destroy(&skips->lock);
}
