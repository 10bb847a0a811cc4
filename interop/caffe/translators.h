// Each of Caffe's layer types to a section's keys. A translator also turns site->output into the layer's top.
#pragma once

#include "interop/caffe/layer_site.h"

// layers_windowed.c
void translate_convolution(Translation *t, LayerSite *site);
void translate_deconvolution(Translation *t, LayerSite *site);
void translate_depthwise(Translation *t, LayerSite *site);
void translate_inner_product(Translation *t, LayerSite *site);
void translate_pooling(Translation *t, LayerSite *site);
void translate_lrn(Translation *t, LayerSite *site);

// layers_per_channel.c
void translate_batch_norm(Translation *t, LayerSite *site);
void translate_scale(Translation *t, LayerSite *site);
void translate_bias(Translation *t, LayerSite *site);
void translate_prelu(Translation *t, LayerSite *site);
// Whether a Scale or Bias layer has one value for all channels.
bool take_shared(Translation *t, LayerSite *site);

// layers_per_value.c
void translate_relu(Translation *t, LayerSite *site);
void translate_relu6(Translation *t, LayerSite *site);
void translate_clip(Translation *t, LayerSite *site);
void translate_elu(Translation *t, LayerSite *site);
void translate_tanh(Translation *t, LayerSite *site);
void translate_sigmoid(Translation *t, LayerSite *site);
void translate_swish(Translation *t, LayerSite *site);
void translate_dropout(Translation *t, LayerSite *site);
void translate_power(Translation *t, LayerSite *site);
void translate_softmax(Translation *t, LayerSite *site);
void translate_eltwise(Translation *t, LayerSite *site);

// layers_heads.c. The second input is the target.
void translate_softmax_loss(Translation *t, LayerSite *site);
void translate_euclidean_loss(Translation *t, LayerSite *site);
void translate_sigmoid_loss(Translation *t, LayerSite *site);
void translate_accuracy(Translation *t, LayerSite *site);

// layers_rearranging.c
void translate_concat(Translation *t, LayerSite *site);
void translate_shuffle_channel(Translation *t, LayerSite *site);
// These two only work out the top. put_reshape writes the section, where one is needed.
void translate_flatten(Translation *t, LayerSite *site);
void translate_reshape(Translation *t, LayerSite *site);
void put_reshape(Translation *t, LayerSite *site);

// Where a Slice layer cuts, and the part that it has come to.
typedef struct {
    size_t axis, size, tops; // `size` is 0 if unknown
    bool equal;              // there is no `slice_point`
    TextField *point;
    size_t first, end; // `end` is 0 for the rest of an unknown size
} SliceCuts;

SliceCuts take_slice_cuts(Translation *t, LayerSite *site, size_t tops);
void cut_next_slice(Translation *t, LayerSite *site, SliceCuts *cuts);
void put_slice(Translation *t, LayerSite *site, const SliceCuts *cuts);

// layers_crop.c. Where the part that a Crop layer keeps starts, and the first axis that it cuts.
typedef struct {
    size_t axis;
    Shape offset;
} CropCut;

CropCut take_crop_cut(Translation *t, LayerSite *site);
// For a section of its own, before the `crop`.
bool crop_cuts_channels(Translation *t, const LayerSite *site, CropCut cut);
void put_crop_channels(Translation *t, LayerSite *site, const char *section, CropCut cut);
void put_crop(Translation *t, LayerSite *site, CropCut cut);
