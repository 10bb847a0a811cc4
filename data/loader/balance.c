#include "data/loader/balance.h"

#include "base/random.h"

// A class's part of the items, once they are grouped.
typedef struct {
    size_t first, count;
} Group;

typedef struct {
    const Source *source;
    const Pipeline *pipeline;
    const int32_t *labels;
    OrderedRound *ordered;
    KeyTable groups; // from a label to its Group
} Balance;

// False for a record that every loss ignores, which is no class and teaches nothing.
static bool label_at(const Balance *balance, size_t offset, uint64_t *key) {
    const size_t item = ((const uint32_t *)balance->ordered->order.data)[offset];
    const uint64_t number = source_number(balance->source, &balance->ordered->round, item);
    const int32_t label = label_mapped(&balance->source->map, balance->labels[number]);
    *key = (uint64_t)label;
    return !pipeline_ignores(balance->pipeline, label);
}

// Each class keeps its records in their shuffled order.
static bool group_items(Balance *balance, uint32_t *grouped) {
    const OrderedRound *const ordered = balance->ordered;
    uint64_t label = 0;
    for (size_t offset = 0; offset < ordered->count; offset++) {
        if (!label_at(balance, offset, &label))
            continue;
        Group *const group = key_table_value(&balance->groups, label, &(Group){0}, sizeof *group);
        if (!group)
            return false;
        group->count++;
    }
    Group *const groups = balance->groups.values.data;
    for (size_t i = 0, first = 0; i < balance->groups.count; i++) {
        groups[i].first = first;
        first += groups[i].count;
        groups[i].count = 0;
    }
    for (size_t offset = 0; offset < ordered->count; offset++) {
        if (!label_at(balance, offset, &label))
            continue;
        Group *const group = &groups[key_table_find(&balance->groups, label)];
        grouped[group->first + group->count++] = ((const uint32_t *)ordered->order.data)[offset];
    }
    return true;
}

bool balance_order(const Source *source, const Pipeline *pipeline, const int32_t *labels, uint64_t key,
                   OrderedRound *ordered) {
    Balance balance = {source, pipeline, labels, .ordered = ordered};
    uint32_t *const grouped = calloc(ordered->count + 1, sizeof *grouped), *const order = ordered->order.data;
    const bool ok = grouped && group_items(&balance, grouped);
    const size_t classes = ok ? balance.groups.count : 0;
    // The classes take turns from a random one, so that none is favoured in the last turn.
    for (size_t i = 0; classes && i < ordered->count; i++) {
        const Group *const group = (const Group *)balance.groups.values.data + (key % classes + i) % classes;
        const size_t other = random_below(key, i, i + 1);
        order[i] = order[other];
        order[other] = grouped[group->first + i / classes % group->count];
    }
    key_table_free(&balance.groups);
    free(grouped);
    return ok;
}
