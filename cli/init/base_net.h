// The pretrained net that `ctrain init -w` builds on.
#pragma once

#include "base/file.h"
#include "cli/flags.h"
#include "trainer/checkpoint.h"

// Zeroed, it is closed.
typedef struct {
    PathText include; // a shipped config's name, or a file that was written beside the new config
    PathText weights;
    bool is_shipped;
    Checkpoint checkpoint; // open if the weights are one
    Config written;        // as `include` brings it in
    Config flat;           // with blocks expanded
    Data *data;            // for the normalisation; it has no sets
    Net net;
    const Layer *head;  // the layer that gives the classes' scores; NULL if the net ends in features
    bool segments;      // it gives each pixel scores
    double weight_size; // the mean absolute value of the filters
} BaseNet;

// For an ONNX model or a checkpoint, writes the layers to NET.base.ini beside --out. Close it whatever happened.
bool base_net_open(BaseNet *base, const Flags *flags, Error *error);
void base_net_close(BaseNet *base);

// False for an ONNX model that neither normalises its input nor is known to expect ImageNet's numbers.
bool base_net_knows_normalisation(const BaseNet *base);
// Whether the same weights serve an input of that size.
bool base_net_takes(const BaseNet *base, Pair size);

typedef struct {
    char text[2 * NET_MAX_NAME];
} LayerName;
// For `freeze = up to NAME`: the place, between two blocks, that is nearest to this share of the forward pass's work.
// Empty if there is none.
LayerName base_net_cut(const BaseNet *base, double share);
