#include "data/sources/skips.h"

#include "base/log.h"

enum { MAX_NAMED = 100 };

size_t skips_allowed(size_t images, double max_skipped) {
    return min_size(max_size((size_t)(max_skipped * (double)images + 1e-6), 2), images / 2);
}

size_t skips_add(Skips *skips, uint64_t identity, const char *message) {
    pthread_mutex_lock(&skips->lock);
    const size_t before = skips->met.count;
    if (key_table_add(&skips->met, identity) == before) {
        if (before < MAX_NAMED || skips->name_all)
            log_warning("%s", message);
        else if (before == MAX_NAMED)
            log_warning("further bad data is skipped and counted; `ctrain check` names all of it");
    }
    const size_t count = skips->met.count;
    pthread_mutex_unlock(&skips->lock);
    return count;
}

void skips_name_all(Skips *skips) {
    skips->name_all = true;
    if (skips->met.count > MAX_NAMED)
        key_table_free(&skips->met);
}

void skips_close(Skips *skips, const char *source) {
    if (skips->met.count > MAX_NAMED && !skips->name_all)
        log_warning("%s: %zu images or chunks were bad in all", source, skips->met.count);
    key_table_free(&skips->met);
    pthread_mutex_destroy(&skips->lock);
}
