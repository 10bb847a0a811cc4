// The hooks that convolutions and dense layers share.
#pragma once

#include "net/step.h"

Buffer conv_forward_pass(Step *step, const Layer *layer, const Fusion *fusion);
Deferred conv_deferred_pass(Step *step, const Layer *layer, const Fusion *fusion);
void conv_backward_pass(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy);

// What every pass starts with.
typedef struct {
    ConvShape shape;
    uint32_t algorithm;
    void *workspace;
    ConvCall *call;
} PassSetting;

Buffer pass_workspace(Step *step, const Layer *layer, ConvPass pass);
// For the coming call. It takes addresses.
PassSetting pass_setting(Step *step, const Layer *layer, ConvPass pass, Buffer workspace, bool accumulates);
