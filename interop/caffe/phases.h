// The layers of Caffe's two phases as one list.
#pragma once

#include "interop/caffe/layer_types.h"

enum { IN_TRAIN = 1, IN_TEST = 2, IN_BOTH = 3 };

typedef struct {
    TextField *message;
    const char *name;
    const CaffeLayerType *type;
    unsigned phases; // 0 for the test's copy of a layer that is written once for each phase
} Entry;

typedef struct {
    Entry entries[NET_MAX_LAYERS];
    size_t count;
} LayerList;

// Fills a zeroed list, and refuses all types that ctrain lacks at once. The two nets may be one, and the test net NULL.
void list_layers(Translation *t, LayerList *list, PhaseNet train, PhaseNet test);
// The `source` of the net's data layer in that phase, or "".
const char *data_source_of(Translation *t, PhaseNet net, bool test);
