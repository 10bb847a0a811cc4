// From a config's sections to the array of layers and the parameter block.
#pragma once

#include "net/net.h"

// Every section but [train] and [data] is a layer. The config must outlive the net, unchanged.
// After a failure there is nothing to free.
bool net_build(Net *net, const LayerRegistry *registry, const Config *config, Shape input, Error *error);
// The same where `label` is a mask if `masks` is set.
bool net_build_with(Net *net, const LayerRegistry *registry, const Config *config, Shape input, bool masks,
                    Error *error);
