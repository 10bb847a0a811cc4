// Group, instance and layer norm, as the checks see them.
#pragma once

#include "net/layer.h"

// The number of values that share a mean and a variance; 0 for a layer of another type.
size_t group_norm_set_size(const Layer *layer);
