// What the layers share that compute x · scale + shift for each channel, with whatever their fusion adds.
#pragma once

#include "net/step.h"

// The values of a key `affine`.
typedef enum { AFFINE_BOTH, AFFINE_SHIFT, AFFINE_SCALE, AFFINE_NONE } AffineKind;
extern const char *const affine_words[];

static inline bool affine_scales(AffineKind kind) {
    return kind == AFFINE_BOTH || kind == AFFINE_SCALE;
}

static inline bool affine_shifts(AffineKind kind) {
    return kind == AFFINE_BOTH || kind == AFFINE_SHIFT;
}

// Room for NORM_ROWS rows.
Buffer affine_new_coefficients(Step *step, const Layer *layer);
// Room for NormBackwardOp.means.
Buffer affine_new_means(Step *step, const Layer *layer);
// These two find the coefficients in the layer's LayerState.kept. `prepare`, unless NULL, fills them first.
Buffer affine_apply(Step *step, const Layer *layer, const Fusion *fusion, Buffer x, Deferred residual,
                    const NormPrepareOp *prepare);
void affine_backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);
