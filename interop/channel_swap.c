#include "interop/channel_swap.h"

#include "layers/registry.h"

#include <stdlib.h>

static size_t source_of(const ChannelSwap *swap, size_t layer, size_t channel) {
    return swap->sources[layer] ? swap->sources[layer][channel] : channel;
}

static bool mixes_all_channels(const Layer *layer) {
    return layer_conv(layer) && layer_conv(layer)->shape.groups == 1;
}

static bool reads_moved_channels(const ChannelSwap *swap, const Layer *layer) {
    for (size_t i = 0; i < layer->input_count; i++)
        if (swap->sources[layer->inputs[i]])
            return true;
    return false;
}

// False if the layer would compute something else.
static bool hand_on(const ChannelSwap *swap, const Layer *layer, size_t *sources) {
    const Layer *layers = swap->net->layers;
    const size_t channels = layers[layer->inputs[0]].shape.c;
    if (layer->type == &concat_type) {
        for (size_t i = 0, first = 0; i < layer->input_count; first += layers[layer->inputs[i++]].shape.c)
            for (size_t c = 0; c < layers[layer->inputs[i]].shape.c; c++)
                sources[first + c] = first + source_of(swap, layer->inputs[i], c);
        return true;
    }
    const bool across = layer->type == &lrn_type && !layer_is(layer, TRAIT_SYMMETRIC);
    const bool per_channel =
        layer_is(layer, TRAIT_SYMMETRIC) || layer->type == &scale_type || layer->type == &prelu_type;
    bool possible = layer_conv(layer) ? layer_conv(layer)->shape.groups == channels : across || per_channel;
    const size_t each = layer->shape.c / channels; // outputs of an input channel
    for (size_t c = 0; possible && c < layer->shape.c; c++) {
        sources[c] = source_of(swap, layer->inputs[0], c / each) * each + c % each;
        for (size_t i = 1; i < layer->input_count; i++)
            possible = possible && sources[c] == source_of(swap, layer->inputs[i], c);
        if (across) // neighbours must stay neighbours
            possible = sources[c] == channels - 1 - c;
    }
    return possible;
}

bool channel_swap_plan(ChannelSwap *swap, const Net *net, Error *error) {
    *swap = (ChannelSwap){net, (size_t **)calloc(net->layer_count, sizeof(size_t *))};
    for (size_t i = 0; swap->sources && i < net->layer_count; i++) {
        const Layer *layer = &net->layers[i];
        if (i > 0 && (!reads_moved_channels(swap, layer) || mixes_all_channels(layer)))
            continue;
        size_t *sources = swap->sources[i] = calloc(layer->shape.c, sizeof *sources);
        if (!sources)
            return fail_memory(error);
        for (size_t c = 0; i == 0 && c < layer->shape.c; c++)
            sources[c] = layer->shape.c - 1 - c;
        if (i > 0 && (layer_is_head(layer) || i == net->output || !hand_on(swap, layer, sources)))
            return fail_input(error, "[%s] ties the net to one order of colours", layer_section_name(layer));
    }
    return swap->sources || fail_memory(error);
}

// Each move is one half of an exchange, so the blocks can trade places in pairs.
static void exchange_blocks(const size_t *sources, size_t count, size_t size, float *values) {
    for (size_t block = 0; block < count; block++)
        for (size_t i = 0; sources[block] > block && i < size; i++) {
            const float value = values[block * size + i];
            values[block * size + i] = values[sources[block] * size + i];
            values[sources[block] * size + i] = value;
        }
}

void channel_swap_apply(const ChannelSwap *swap, const NetTensor *tensor, float *values) {
    if (tensor->count == 1) // all channels share it
        return;
    const Layer *layer = &swap->net->layers[tensor->layer];
    const size_t rows = tensor->dims[0];
    const size_t row = tensor->count / rows;
    const size_t *inputs = swap->sources[layer->inputs[0]];
    const size_t channels = swap->net->layers[layer->inputs[0]].shape.c;
    if (inputs && tensor->role == TENSOR_WEIGHT && layer_is_transposed(layer)) // a row for each input channel
        exchange_blocks(inputs, rows, row, values);
    else if (swap->sources[tensor->layer])
        exchange_blocks(swap->sources[tensor->layer], rows, row, values);
    else if (inputs && tensor->role == TENSOR_WEIGHT)
        for (size_t i = 0; i < rows; i++)
            exchange_blocks(inputs, channels, row / channels, values + i * row);
}

void channel_swap_free(ChannelSwap *swap) {
    for (size_t i = 0; swap->sources && i < swap->net->layer_count; i++)
        free(swap->sources[i]);
    free((void *)swap->sources);
    *swap = (ChannelSwap){0};
}
