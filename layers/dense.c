// y = weights · x + bias. It runs as a 1×1 convolution on 1×1 images whose channels are all the input's values.
#include "layers/conv.h"
#include "layers/conv_passes.h"
#include "net/weights.h"

typedef struct {
    size_t units;
    bool bias;
    const char *algorithm;
} DenseOptions;

static const Option options[] = {
    {"units", OPTION_SIZE, offsetof(DenseOptions, units), NULL, 1, MAX_CHANNELS,
     "Outputs; `classes` takes the number from the data.", .required = true},
    {"bias", OPTION_BOOL, offsetof(DenseOptions, bias), "true", .help = "Whether it has a bias."},
    ALGORITHM_OPTION(DenseOptions),
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const DenseOptions *dense = values;
    const Shape in = builder_shape(builder, builder->inputs[0]);
    const ConvShape shape = {.in = {shape_size(in), 1, 1},
                             .out = {dense->units, 1, 1},
                             .kernel = {1, 1},
                             .stride = {1, 1},
                             .dilation = {1, 1},
                             .groups = 1};
    const size_t dims[] = {dense->units, shape.in.c};
    return builder_add_own(builder, shape.out) && add_weights(builder, LENGTH(dims), dims, shape_pixels(in)) &&
           finish_conv(builder, &shape, dense->bias, dense->algorithm);
}

static void onnx(const Layer *layer, FILE *formula) {
    (void)layer;
    fputs("Gemm(x, weight, bias, transB=1)", formula);
}

const LayerType dense_type = {
    .name = "dense",
    .help = "A fully connected layer over its input in C,H,W order. Tensors: `weight` [units, inputs] and `bias`.",
    .traits = TRAIT_CONVOLUTION | TRAIT_EPILOGUE | TRAIT_FLATTENS,
    .options = options,
    .options_bytes = sizeof(DenseOptions),
    .shared_keys = {&init_keys, &rate_keys},
    .tensors = {"weight", "bias"},
    .expand = expand,
    .forward = conv_forward_pass,
    .defer = conv_deferred_pass,
    .backward = conv_backward_pass,
    .onnx = onnx,
};
