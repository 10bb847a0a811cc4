// A batch's targets, as the heads of a net see them.
#pragma once

#include "net/net.h"

// NULL if the head compares with a layer, or the batch lacks its target.
const TargetFormat *target_format(const Net *net, const Layer *head, const BatchLayout *layout);
// The part of net_check_layout that applies to a batch without targets.
bool check_data_shape(const Net *net, const BatchLayout *layout, Error *error);
// The same name in static storage, or "" if no head can ask for it.
const char *target_lasting_name(const char *name);
