#include "layers/registry.h"

#define LIST_TYPE(type) &(type),
#define LIST_ACTIVATION(KIND, ...) LIST_TYPE(KIND##_type)
static const LayerType *const types[] = {LAYER_TYPES(LIST_TYPE, LIST_ACTIVATION)};

const LayerRegistry layer_registry = {types, LENGTH(types), &data_type};
