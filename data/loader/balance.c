#include "data/loader/balance.h"

#include "base/random.h"

// The records of a class form a ring, in their shuffled order.
typedef struct {
    uint32_t item, next;
} RingLink;

// `rings` leads from a label to the index of its last link. A record that every loss ignores is in no ring.
static bool link_classes(const Source *source, const Pipeline *pipeline, const int32_t *labels,
                         const OrderedRound *ordered, RingLink *links, KeyTable *rings) {
    for (uint32_t i = 0; i < ordered->count; i++) {
        const uint32_t item = ((const uint32_t *)ordered->order.data)[i];
        const int32_t label = label_mapped(&source->map, labels[source_number(source, &ordered->round, item)]);
        if (pipeline_ignores(pipeline, label))
            continue;
        uint32_t *const last = key_table_value(rings, (uint64_t)label, &i, sizeof i);
        if (!last)
            return false;
        links[i] = (RingLink){item, links[*last].next};
        links[*last].next = i;
        *last = i;
    }
    return true;
}

bool balance_order(const Source *source, const Pipeline *pipeline, const int32_t *labels, uint64_t key,
                   OrderedRound *ordered) {
    KeyTable rings = {0};
    RingLink *const links = calloc(ordered->count + 1, sizeof *links);
    const bool ok = links && link_classes(source, pipeline, labels, ordered, links, &rings);
    uint32_t *const order = ordered->order.data;
    // The classes take turns from a random one, so that none is favoured in the last turn.
    for (size_t i = 0; ok && rings.count && i < ordered->count; i++) {
        uint32_t *const last = (uint32_t *)rings.values.data + (key % rings.count + i) % rings.count;
        *last = links[*last].next;
        const size_t other = random_below(key, i, i + 1);
        order[i] = order[other];
        order[other] = links[*last].item;
    }
    key_table_free(&rings);
    free(links);
    return ok;
}
