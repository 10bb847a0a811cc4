// The list of layer types, in the order of the manual.
#pragma once

#include "net/layer.h"

// A new type adds its line here. ACTIVATIONS stands for the rows of device/activations.h.
#define LAYER_TYPES(X, ACTIVATION) \
    X(conv_type)                   \
    X(conv_transpose_type)         \
    X(dense_type)                  \
    X(max_pool_type)               \
    X(avg_pool_type)               \
    X(upsample_type)               \
    X(batch_norm_type)             \
    X(group_norm_type)             \
    X(instance_norm_type)          \
    X(layer_norm_type)             \
    X(lrn_type)                    \
    X(dropout_type)                \
    X(drop_path_type)              \
    ACTIVATIONS(ACTIVATION)        \
    X(prelu_type)                  \
    X(scale_type)                  \
    X(power_type)                  \
    X(add_type)                    \
    X(mul_type)                    \
    X(max_type)                    \
    X(concat_type)                 \
    X(slice_type)                  \
    X(channel_shuffle_type)        \
    X(reshape_type)                \
    X(pad_type)                    \
    X(crop_type)                   \
    X(softmax_type)                \
    X(residual_type)               \
    X(softmax_loss_type)           \
    X(mse_loss_type)               \
    X(sigmoid_loss_type)           \
    X(l1_loss_type)                \
    X(huber_loss_type)             \
    X(dice_loss_type)              \
    X(accuracy_type)               \
    X(f1_type)                     \
    X(iou_type)                    \
    X(auc_type)                    \
    X(mae_type)

#define DECLARE_TYPE(type) extern const LayerType type;
#define DECLARE_ACTIVATION(KIND, ...) DECLARE_TYPE(KIND##_type)
LAYER_TYPES(DECLARE_TYPE, DECLARE_ACTIVATION)
extern const LayerType data_type;

extern const LayerRegistry layer_registry;
