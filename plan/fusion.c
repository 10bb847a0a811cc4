#include "plan/fusion.h"

#include <stdlib.h>

typedef struct {
    size_t count, last;
} Readers;

typedef struct {
    const Net *net;
    bool training, free_epilogues;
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
        activation_is_relu_like(before->activation))
        before->moments = true;
    // A batch norm's backward pass finds the sign for itself.
    if (layer_is(layer, TRAIT_MAXIMUM) && fuser->readers[input].count == 1 && !layer_is(producer, TRAIT_AFFINE) &&
        activation_is_relu_like(before->activation)) {
        before->pool_masks = true;
        fuser->fusions[index].mask = before->activation;
    }
}

static bool can_defer(const Fuser *fuser, const Fusion *chain) {
    const Net *net = fuser->net;
    const Readers readers = fuser->readers[chain->tail];
    if (readers.count != 1 || chain->residual != NET_NONE)
        return false;
    const Layer *producer = &net->layers[chain->anchor];
    const Fusion *reader = &fuser->fusions[fuser->fusions[readers.last].anchor];
    if (layer_is(&net->layers[reader->anchor], TRAIT_AFFINE))
        return reader->residual == chain->tail && layer_is(producer, TRAIT_AFFINE) &&
               chain->activation.kind == ACTIVATION_NONE;
    // In training, only a ReLU's backward pass can do without the convolution's finished output.
    const bool conv_gains = !fuser->free_epilogues && (!fuser->training || activation_is_relu_like(chain->activation));
    return layer_is(&net->layers[reader->anchor], TRAIT_FINISHES_INPUT) &&
           (layer_is(producer, TRAIT_AFFINE) || (layer_is(producer, TRAIT_CONVOLUTION) && conv_gains));
}

Fusion *fusions_find(const Net *net, bool training, bool free_epilogues) {
    const Fuser fuser = {net, training, free_epilogues, calloc(net->layer_count, sizeof(Readers)),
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
    for (size_t i = 1; i < net->layer_count; i++)
        fuser.fusions[i].deferred = fuser.fusions[i].anchor == i && can_defer(&fuser, &fuser.fusions[i]);
    free(fuser.readers);
    return fuser.fusions;
}
