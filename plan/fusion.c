#include "plan/fusion.h"

#include <stdlib.h>

typedef struct {
    size_t count, last;
} Readers;

typedef struct {
    const Net *net;
    const Device *device;
    bool training;
    Readers *readers;
    Fusion *fusions;
} Fuser;

static void count_readers(const Net *net, Readers *readers) {
    for (size_t i = 0; i < net->layer_count; i++) {
        const Layer *layer = &net->layers[i];
        for (size_t k = 0; !layer_is(layer, TRAIT_METRIC) && k < layer->input_count; k++)
            readers[layer->inputs[k]] = (Readers){readers[layer->inputs[k]].count + 1, i};
        if (layer_is(layer, TRAIT_LOSS) && layer->head.target_layer != NET_NONE)
            readers[layer->head.target_layer] = (Readers){readers[layer->head.target_layer].count + 1, i};
    }
}

// The only reader of the chain's output, if it has the trait and is in no chain yet.
static const Layer *next_link(const Fuser *fuser, const Fusion *fusion, Trait trait) {
    const Readers readers = fuser->readers[fusion->tail];
    const Layer *reader = &fuser->net->layers[readers.last];
    return readers.count == 1 && layer_is(reader, trait) && fuser->fusions[readers.last].anchor == readers.last ? reader
                                                                                                                : NULL;
}

static const Layer *next_sum(const Fuser *fuser, const Fusion *fusion) {
    const Layer *add = next_link(fuser, fusion, TRAIT_SUM);
    return add && add->input_count == 2 ? add : NULL;
}

static void extend(const Fuser *fuser, Fusion *fusion) {
    fusion->tail = fuser->readers[fusion->tail].last;
    fuser->fusions[fusion->tail].anchor = fusion->anchor;
}

// Takes in a layer that does nothing in this phase, if it stands between the chain and a sum of two.
static void pass_idle_layer(const Fuser *fuser, Fusion *fusion) {
    const Layer *idle = next_link(fuser, fusion, fuser->training ? TRAIT_IDENTITY : TRAIT_IDENTITY_IN_TESTS);
    if (idle && next_sum(fuser, &(Fusion){.tail = fuser->readers[fusion->tail].last}))
        extend(fuser, fusion);
}

static void grow_chain(const Fuser *fuser, Fusion *fusion) {
    const bool from_conv = layer_is(&fuser->net->layers[fusion->anchor], TRAIT_CONVOLUTION);
    const Layer *norm = from_conv ? next_link(fuser, fusion, TRAIT_AFFINE) : NULL;
    if (norm && (!fuser->training || (!layer_is(norm, TRAIT_BATCH_STATISTICS) && !norm->needs_gradient))) {
        extend(fuser, fusion);
        fusion->norm = fusion->tail;
    }
    pass_idle_layer(fuser, fusion);
    const Layer *add = next_sum(fuser, fusion);
    if (add) {
        fusion->residual = add->inputs[add->inputs[0] == fusion->tail];
        extend(fuser, fusion);
    }
    const Layer *activation = next_link(fuser, fusion, TRAIT_ACTIVATION);
    if (activation) {
        fusion->activation = layer_activation(activation);
        fusion->keeps_preactivation = fuser->training && activation->needs_gradient &&
                                      activation_need(fusion->activation) == NEEDS_INPUT &&
                                      (from_conv || fusion->residual != NET_NONE);
        extend(fuser, fusion);
    }
}

// What a layer in training shares with the chain that it reads.
static void link_to_input(const Fuser *fuser, size_t index) {
    const Layer *layer = &fuser->net->layers[index];
    const size_t input = layer->inputs[0];
    Fusion *before = &fuser->fusions[fuser->fusions[input].anchor];
    const Layer *producer = &fuser->net->layers[before->anchor];
    // After other activations the norm measures its input itself. That order of summing is part of a run's bits.
    if (layer_is(layer, TRAIT_BATCH_STATISTICS) && layer_is(producer, TRAIT_CONVOLUTION) &&
        layer_is(producer, TRAIT_EPILOGUE) && activation_is_relu_like(before->activation))
        before->moments = true;
    // A batch norm's backward pass finds the sign for itself.
    if (layer_is(layer, TRAIT_MAXIMUM) && fuser->readers[input].count == 1 && !layer_is(producer, TRAIT_AFFINE) &&
        activation_is_relu_like(before->activation)) {
        before->pool_masks = true;
        fuser->fusions[index].mask = before->activation;
    }
}

// A layer that names its algorithm gets just that. A dense layer's channels may not be those of its input.
static Fusible fusible_into(const Fuser *fuser, size_t index) {
    const Layer *layer = &fuser->net->layers[index];
    const ConvSettings *conv = layer_conv(layer);
    if (!conv || conv->transposed || conv->algorithm ||
        conv->shape.in.c != fuser->net->layers[layer->inputs[0]].shape.c)
        return (Fusible){0};
    return fuser->device->operations.conv_fusions(&conv->shape);
}

static void fuse_gradients(const Fuser *fuser, size_t index) {
    const Net *net = fuser->net;
    const Layer *layer = &net->layers[index];
    Fusion *chain = &fuser->fusions[index];
    chain->fuses_gradients = fusible_into(fuser, index).norms && layer_runs_pass(net, layer, PASS_DATA_GRADIENT) &&
                             layer_runs_pass(net, layer, PASS_WEIGHT_GRADIENT);
    const NetTensor *bias = layer_tensor(net, layer, TENSOR_BIAS);
    chain->finishes_gradient = chain->fuses_gradients && !(bias && bias->trainable) && chain->tail == index &&
                               next_link(fuser, chain, TRAIT_BATCH_STATISTICS);
}

static bool conv_can_finish(const Fuser *fuser, size_t index, const Layer *producer) {
    const Fusible fusible = fusible_into(fuser, index);
    const bool forward_only = !fuser->training || !fuser->net->layers[index].needs_gradient;
    const ConvSettings *conv = layer_conv(producer);
    if (conv)
        return forward_only && conv_is_pointwise(&conv->shape) && !conv->algorithm && !layer_standardises(producer) &&
               conv->shape.in.c <= fusible.expansion_channels && conv->shape.in.c < conv->shape.out.c &&
               !fuser->fusions[producer - fuser->net->layers].finishes_input;
    if (fuser->fusions[index].fuses_gradients)
        return layer_is(producer, TRAIT_BATCH_STATISTICS);
    return fusible.norms && forward_only && layer_is(producer, TRAIT_AFFINE);
}

static bool can_defer(const Fuser *fuser, const Fusion *chain) {
    const Net *net = fuser->net;
    const Readers readers = fuser->readers[chain->tail];
    const Layer *producer = &net->layers[chain->anchor];
    if (readers.count != 1 || chain->residual != NET_NONE || !producer->type->defer)
        return false;
    const Fusion *reader = &fuser->fusions[fuser->fusions[readers.last].anchor];
    if (layer_is(&net->layers[reader->anchor], TRAIT_AFFINE))
        return reader->residual == chain->tail && layer_is(producer, TRAIT_AFFINE) &&
               chain->activation.kind == ACTIVATION_NONE;
    if (layer_conv(&net->layers[readers.last]))
        return conv_can_finish(fuser, readers.last, producer);
    // A host's epilogues are free. In training, only a ReLU's backward pass can do without the finished output.
    const bool conv_gains = !fuser->device->is_host && (!fuser->training || activation_is_relu_like(chain->activation));
    return layer_is(&net->layers[reader->anchor], TRAIT_FINISHES_INPUT) &&
           (layer_is(producer, TRAIT_AFFINE) || (layer_is(producer, TRAIT_CONVOLUTION) && conv_gains));
}

Fusion *fusions_find(const Net *net, const Device *device, bool training) {
    const Fuser fuser = {net, device, training, calloc(net->layer_count, sizeof(Readers)),
                         calloc(net->layer_count, sizeof(Fusion))};
    if (!fuser.readers || !fuser.fusions) {
        free(fuser.readers);
        free(fuser.fusions);
        return NULL;
    }
    count_readers(net, fuser.readers);
    for (size_t i = 0; i < net->layer_count; i++)
        fuser.fusions[i] = fusion_alone(net->layers, i);
    for (size_t i = 1; i < net->layer_count; i++) {
        if (fuser.fusions[i].anchor == i && layer_is(&net->layers[i], TRAIT_EPILOGUE))
            grow_chain(&fuser, &fuser.fusions[i]);
        if (training)
            link_to_input(&fuser, i);
    }
    for (size_t i = 1; training && i < net->layer_count; i++)
        fuse_gradients(&fuser, i);
    for (size_t i = 1; i < net->layer_count; i++) {
        Fusion *chain = &fuser.fusions[i];
        const size_t input = fuser.fusions[net->layers[i].inputs[0]].anchor;
        chain->finishes_input = layer_conv(&net->layers[i]) && fuser.fusions[input].deferred;
        chain->deferred = chain->anchor == i && can_defer(&fuser, chain);
        chain->expands =
            chain->deferred && layer_conv(&net->layers[i]) && layer_conv(&net->layers[fuser.readers[chain->tail].last]);
    }
    free(fuser.readers);
    return fuser.fusions;
}
