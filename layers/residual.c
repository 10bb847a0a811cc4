// ResNet's blocks, expanded into convolutions, norms, sums and activations under torchvision's names.
#include "layers/batch_norm.h"
#include "layers/conv.h"
#include "layers/registry.h"
#include "net/weights.h"

typedef enum { STYLE_BASIC, STYLE_BOTTLENECK } Style;

typedef struct {
    size_t blocks, filters, stride;
    Style style;
    ActivationKind activation;
    bool zero_init;
    const char *algorithm;
} ResidualOptions;

enum { EXPANSION = 4 }; // of a bottleneck's output over its `filters`

static const char *const style_words[] = {"basic", "bottleneck", NULL};

static const Option options[] = {
    {"blocks", OPTION_SIZE, offsetof(ResidualOptions, blocks), "1", 1, NET_MAX_LAYERS, .help = "The number of blocks."},
    {"filters", OPTION_SIZE, offsetof(ResidualOptions, filters), NULL, 1, MAX_CHANNELS,
     "Output channels of the 3x3 convolutions. A bottleneck block outputs four times as many.", .required = true},
    {"stride", OPTION_SIZE, offsetof(ResidualOptions, stride), "1", 1, MAX_SIDE,
     .help = "The stride of the first block's first 3x3 convolution and of its shortcut."},
    {"style", OPTION_CHOICE, offsetof(ResidualOptions, style), "basic", .choices = style_words,
     .help = "`basic` is 3x3, 3x3; `bottleneck` is 1x1, 3x3, 1x1."},
    {"block_activation", OPTION_CHOICE, offsetof(ResidualOptions, activation), "relu", .choices = activation_words,
     .help = "The activation inside each block and after its addition. The section's `activation` is applied after the "
             "last block, in addition."},
    {"zero_init", OPTION_BOOL, offsetof(ResidualOptions, zero_init), "false",
     .help = "Each block's last gamma starts at 0, so that the block starts as its shortcut."},
    ALGORITHM_OPTION(ResidualOptions),
    {0},
};

typedef struct {
    size_t filters, kernel, stride;
} Unit;

typedef struct {
    char text[48];
} Suffix;

// ".BLOCK.part"
static Suffix suffix_of(size_t block, const char *part) {
    Suffix suffix;
    snprintf(suffix.text, sizeof suffix.text, ".%zu.%s", block, part);
    return suffix;
}

static bool add_unit_conv(Builder *builder, const ResidualOptions *residual, Suffix suffix, size_t input, Unit unit) {
    const Pair half = {unit.kernel / 2, unit.kernel / 2};
    const ConvOptions conv = {.filters = unit.filters,
                              .groups = 1,
                              .kernel = {unit.kernel, unit.kernel},
                              .stride = {unit.stride, unit.stride},
                              .pad = {half, half},
                              .dilation = {1, 1},
                              .algorithm = residual->algorithm};
    return add_conv(builder, suffix.text, input, &conv);
}

static bool add_block_activation(Builder *builder, const ResidualOptions *residual, Suffix suffix) {
    return builder_add_activation(builder, suffix.text, builder_last(builder), residual->activation);
}

static bool add_block(Builder *builder, const ResidualOptions *residual, size_t block, size_t input) {
    static const char *const names[][3] = {{"conv1", "bn1", "relu1"}, {"conv2", "bn2", "relu2"}, {"conv3", "bn3"}};
    const NormOptions *keys = builder_keys(builder, &norm_keys);
    const size_t filters = residual->filters, stride = block ? 1 : residual->stride;
    const Unit basic[] = {{filters, 3, stride}, {filters, 3, 1}};
    const Unit bottleneck[] = {{filters, 1, 1}, {filters, 3, stride}, {EXPANSION * filters, 1, 1}};
    const Unit *units = residual->style == STYLE_BASIC ? basic : bottleneck;
    const size_t depth = residual->style == STYLE_BASIC ? LENGTH(basic) : LENGTH(bottleneck);

    // The shortcut comes first, so that its strided gradient is added to a full one rather than the reverse.
    size_t terms[] = {input, input};
    const Unit shortcut = {units[depth - 1].filters, 1, stride};
    if (stride != 1 || builder_shape(builder, input).c != shortcut.filters) {
        if (!add_unit_conv(builder, residual, suffix_of(block, "downsample.0"), input, shortcut) ||
            !add_norm(builder, suffix_of(block, "downsample.1").text, builder_last(builder), keys))
            return false;
        terms[1] = builder_last(builder);
    }
    for (size_t i = 0; i < depth; i++) {
        NormOptions norm = *keys;
        if (residual->zero_init && i == depth - 1)
            norm.gamma_init = 0;
        if (!add_unit_conv(builder, residual, suffix_of(block, names[i][0]), terms[0], units[i]) ||
            !add_norm(builder, suffix_of(block, names[i][1]).text, builder_last(builder), &norm) ||
            (i < depth - 1 && !add_block_activation(builder, residual, suffix_of(block, names[i][2]))))
            return false;
        terms[0] = builder_last(builder);
    }
    return builder_add(builder, &add_type, suffix_of(block, "add").text, terms, LENGTH(terms),
                       builder_shape(builder, terms[0])) &&
           add_block_activation(builder, residual, suffix_of(block, "relu"));
}

static bool expand(Builder *builder, const void *values) {
    const ResidualOptions *residual = values;
    const NormOptions *norm = builder_keys(builder, &norm_keys);
    if (residual->zero_init && !affine_scales(norm->affine))
        builder_warn_unused(builder, "zero_init", "a gamma");
    const ActivationKind added = builder->activation.kind;
    if (added != ACTIVATION_NONE && added != ACTIVATION_RELU && !builder_has(builder, "block_activation"))
        config_warning(
            builder->section, "activation",
            "keeps each ReLU and adds one `%s` after the last; to replace them, write `block_activation = %s` instead",
            activation_words[added], activation_words[added]);
    for (size_t block = 0; block < residual->blocks; block++)
        if (!add_block(builder, residual, block, block ? builder_last(builder) : builder->inputs[0]))
            return false;
    return true;
}

const LayerType residual_type = {
    .name = "residual",
    .help =
        "ResNet blocks: convolutions with batch norm and ReLU, plus the block's input. Where the shape changes, the "
        "shortcut is a 1x1 convolution with batch norm. Tensors have torchvision's names, such as "
        "`NAME.0.conv1.weight`, `NAME.0.bn1.bias` and `NAME.0.downsample.0.weight`.",
    .options = options,
    .options_bytes = sizeof(ResidualOptions),
    .shared_keys = {&init_keys, &rate_keys, &norm_keys},
    .expand = expand,
};
