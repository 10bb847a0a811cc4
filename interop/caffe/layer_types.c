#include "interop/caffe/layer_types.h"

#include "interop/caffe/translators.h"

#include <string.h>

static const CaffeLayerType TYPES[] = {
    {"Data", "DATA", "data_param", ROLE_DATA, NULL},
    {"ImageData", "IMAGE_DATA", "image_data_param", ROLE_DATA, NULL},
    {"Input", "", "input_param", ROLE_DATA, NULL},
    {"Python", "", "python_param", ROLE_DATA, NULL},
    {"Convolution", "CONVOLUTION", "convolution_param", ROLE_MAP, translate_convolution},
    {"Deconvolution", "DECONVOLUTION", "convolution_param", ROLE_MAP, translate_deconvolution},
    {"InnerProduct", "INNER_PRODUCT", "inner_product_param", ROLE_DENSE, translate_inner_product},
    {"Pooling", "POOLING", "pooling_param", ROLE_MAP, translate_pooling},
    {"LRN", "LRN", "lrn_param", ROLE_MAP, translate_lrn},
    {"BatchNorm", "", "batch_norm_param", ROLE_MAP, translate_batch_norm},
    {"Scale", "", "scale_param", ROLE_SCALE, translate_scale},
    {"Bias", "", "bias_param", ROLE_BIAS, translate_bias},
    {"PReLU", "", "prelu_param", ROLE_MAP, translate_prelu},
    {"ReLU", "RELU", "relu_param", ROLE_ACTIVATION, translate_relu},
    {"ELU", "", "elu_param", ROLE_ACTIVATION, translate_elu},
    {"Clip", "", "clip_param", ROLE_ACTIVATION, translate_clip},
    {"TanH", "TANH", "tanh_param", ROLE_ACTIVATION, translate_tanh},
    {"Sigmoid", "SIGMOID", "sigmoid_param", ROLE_ACTIVATION, translate_sigmoid},
    {"Swish", "", "swish_param", ROLE_ACTIVATION, translate_swish},
    {"Power", "POWER", "power_param", ROLE_PER_VALUE, translate_power},
    {"Dropout", "DROPOUT", "dropout_param", ROLE_DROPOUT, translate_dropout},
    {"Softmax", "SOFTMAX", "softmax_param", ROLE_MAP, translate_softmax},
    {"Eltwise", "ELTWISE", "eltwise_param", ROLE_JOIN, translate_eltwise},
    {"Concat", "CONCAT", "concat_param", ROLE_JOIN, translate_concat},
    {"Slice", "SLICE", "slice_param", ROLE_SLICE, NULL},
    {"Crop", "", "crop_param", ROLE_CROP, NULL},
    {"Flatten", "FLATTEN", "flatten_param", ROLE_RESHAPE, translate_flatten},
    {"Reshape", "", "reshape_param", ROLE_RESHAPE, translate_reshape},
    {"Split", "SPLIT", "", ROLE_SPLIT, NULL},
    {"Silence", "SILENCE", "", ROLE_SILENCE, NULL},
    {"SoftmaxWithLoss", "SOFTMAX_LOSS", "loss_param", ROLE_HEAD, translate_softmax_loss},
    {"EuclideanLoss", "EUCLIDEAN_LOSS", "", ROLE_HEAD, translate_euclidean_loss},
    {"SigmoidCrossEntropyLoss", "SIGMOID_CROSS_ENTROPY_LOSS", "loss_param", ROLE_HEAD, translate_sigmoid_loss},
    {"Accuracy", "ACCURACY", "accuracy_param", ROLE_HEAD, translate_accuracy},
    // From forks.
    {"Axpy", "", "", ROLE_AXPY, NULL},
    {"ConvolutionDepthwise", "", "convolution_param", ROLE_MAP, translate_depthwise},
    {"DepthwiseConvolution", "", "convolution_param", ROLE_MAP, translate_convolution},
    {"ShuffleChannel", "", "shuffle_channel_param", ROLE_MAP, translate_shuffle_channel},
    {"ReLU6", "", "relu6_param", ROLE_ACTIVATION, translate_relu6},
};

const CaffeLayerType *take_layer_type(Translation *t, TextField *layer) {
    const bool old = strcmp(layer->name, "layers") == 0;
    const TextField *type = take(t, layer, "type");
    if (!type || !type->value || !*type->value) {
        refuse(t, layer,
               "this layer has no `type`; add one, or convert the first syntax with Caffe's upgrade_net_proto_text");
        return NULL;
    }
    if (strcmp(type->value, "Python") == 0 && prototxt_next(layer, "bottom", NULL)) // it is no source of data
        return NULL;
    for (size_t i = 0; i < LENGTH(TYPES); i++)
        if (strcmp(type->value, old ? TYPES[i].old_type : TYPES[i].type) == 0)
            return &TYPES[i];
    return NULL;
}
