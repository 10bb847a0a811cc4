// Weights that were trained on RGB images become those that give the same outputs for BGR images, and back.
#pragma once

#include "net/net.h"

// Which channel of a layer's output moves to which place. Layers that work on each channel alone hand the swap on, and
// the first convolution or dense layer absorbs it.
typedef struct {
    const Net *net;
    size_t **sources; // for each layer, the former channel at each place; NULL if none moves
} ChannelSwap;

// Refuses a net in which no layer can absorb the swap; the message names that layer. Free the swap in either case.
bool channel_swap_plan(ChannelSwap *swap, const Net *net, Error *error);
// `values` are the tensor's, in file order.
void channel_swap_apply(const ChannelSwap *swap, const NetTensor *tensor, float *values);
// Harmless on a zeroed swap.
void channel_swap_free(ChannelSwap *swap);
