// The operations of device/operations.h at one vector level.
#pragma once

#include "cpu/kernels/tasks.h"

size_t conv_algorithms(Device *, const ConvShape *, ConvPass, ConvAlgorithm out[MAX_CONV_ALGORITHMS])
    PER_LEVEL(conv_algorithms);
void conv_forward(Device *, const ConvForwardOp *) PER_LEVEL(conv_forward);
void conv_data_gradient(Device *, const ConvDataGradientOp *) PER_LEVEL(conv_data_gradient);
void conv_weight_gradient(Device *, const ConvWeightGradientOp *) PER_LEVEL(conv_weight_gradient);

void activate(Device *, const ActivateOp *) PER_LEVEL(activate);
void activate_backward(Device *, const ActivateBackwardOp *) PER_LEVEL(activate_backward);
void dropout(Device *, const DropoutOp *) PER_LEVEL(dropout);
void add(Device *, const AddOp *) PER_LEVEL(add);
void copy_channels(Device *, const CopyChannelsOp *) PER_LEVEL(copy_channels);

size_t norm_scratch_floats(const Cpu *, Shape) PER_LEVEL(norm_scratch_floats);
void moments(Device *, const MomentsOp *) PER_LEVEL(moments);
void norm_prepare(Device *, const NormPrepareOp *) PER_LEVEL(norm_prepare);
void norm_apply(Device *, const NormApplyOp *) PER_LEVEL(norm_apply);
void norm_backward(Device *, const NormBackwardOp *) PER_LEVEL(norm_backward);

void pool(Device *, const PoolOp *) PER_LEVEL(pool);
void pool_backward(Device *, const PoolBackwardOp *) PER_LEVEL(pool_backward);

size_t lrn_scratch_floats(const Cpu *, size_t batch, Shape) PER_LEVEL(lrn_scratch_floats);
void lrn(Device *, const LrnOp *) PER_LEVEL(lrn);
void lrn_backward(Device *, const LrnBackwardOp *) PER_LEVEL(lrn_backward);

void softmax(Device *, const SoftmaxOp *) PER_LEVEL(softmax);
void softmax_backward(Device *, const SoftmaxBackwardOp *) PER_LEVEL(softmax_backward);

size_t head_scratch_floats(const Cpu *, size_t batch, Shape) PER_LEVEL(head_scratch_floats);
void loss(Device *, const LossOp *) PER_LEVEL(loss);
void accuracy(Device *, const AccuracyOp *) PER_LEVEL(accuracy);

void unpack(Device *, const UnpackOp *) PER_LEVEL(unpack);

void update(Device *, const UpdateOp *) PER_LEVEL(update);
void narrow(Device *, const NarrowOp *) PER_LEVEL(narrow);
void squared_norm(Device *, const SquaredNormOp *) PER_LEVEL(squared_norm);
void blend(Device *, const BlendOp *) PER_LEVEL(blend);
