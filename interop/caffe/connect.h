// One of Caffe's layers to sections that read its bottoms and yield its tops, as its role says.
#pragma once

#include "interop/caffe/graph.h"

// For any layer but a source of data.
void connect_layer(Graph *graph, const Entry *entry);
