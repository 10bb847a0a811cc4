// What a type's `expand` works with: the section, its shared keys, and functions that append layers and tensors.
#pragma once

#include "net/type.h"

// Bounds on keys, so that no product of sizes overflows.
enum { MAX_CHANNELS = 1 << 24, MAX_SIDE = 1 << 15 };
#define MAX_REAL 1e30

typedef struct {
    const char *type, *input, *caffe_name, *caffe_scale_name;
    bool fresh;
} CommonOptions;

typedef struct {
    ActivationKind kind;
    double slope;
} ActivationOptions;

typedef enum { INIT_HE, INIT_XAVIER, INIT_GAUSSIAN, INIT_UNIFORM, INIT_CONSTANT, INIT_LEELA, INIT_IDENTITY } InitKind;
typedef enum { FAN_IN, FAN_OUT, FAN_AVERAGE } FanKind;

typedef struct {
    InitKind kind;
    FanKind fan;
    double mean, std, min, max, bias_std;
} InitOptions;

typedef struct {
    double lr_mult, decay_mult, bias_lr_mult, bias_decay_mult, bias_init;
} RateOptions;

typedef enum { AFFINE_BOTH, AFFINE_SHIFT, AFFINE_SCALE, AFFINE_NONE } AffineKind;

typedef struct {
    double epsilon, update_rate, gamma_init, gamma_decay_mult;
    AffineKind affine;
    bool frozen, debias;
} NormOptions;

typedef struct {
    const char *target;
    int64_t ignore_label;
} HeadOptions;

extern const Option activation_options[], init_options[], rate_options[], norm_options[], head_options[];
// The words that a `pad` key takes, and the names of the ActivationKinds.
extern const char *const pad_words[], *const activation_words[];

struct Builder {
    Net *net;
    const Config *config;
    const ConfigSection *section;
    const LayerType *type;
    Error *error;
    size_t inputs[NET_MAX_INPUTS], input_count;
    CommonOptions common;
    ActivationOptions activation;
    InitOptions init;
    RateOptions rates;
    NormOptions norm;
    HeadOptions head;
};

#define fail_key(builder, ...) fail_config((builder)->error, (builder)->section, __VA_ARGS__)
#define SHAPE_FORMAT "%zux%zux%zu"
#define SHAPE_SIDES(shape) (shape).c, (shape).h, (shape).w

static inline bool builder_has(const Builder *builder, const char *key) {
    return config_entry(builder->section, key) != NULL;
}

static inline Shape builder_shape(const Builder *builder, size_t layer) {
    return builder->net->layers[layer].shape;
}

static inline size_t builder_last(const Builder *builder) {
    return builder->net->layer_count - 1;
}

void builder_warn(const Builder *builder, const char *key, const char *text);
// The `pad` key as numbers, for a window that covers `span`.
Pair builder_pad(const Builder *builder, Pair pad, Pair span, Pair stride);
// Warns if the section sets `key` although `needs` does not hold.
void builder_warn_unused(const Builder *builder, const char *key, const char *needs);
// The output of the earlier section that `key` calls `name`.
bool builder_find(Builder *builder, const char *key, const char *name, size_t *layer);

// Appends the layer SECTION + suffix. NULL on failure.
Layer *builder_add(Builder *builder, const LayerType *type, const char *suffix, const size_t *inputs, size_t count,
                   Shape shape);
// Appends the section's own layer, which reads the section's inputs.
Layer *builder_add_own(Builder *builder, Shape shape);
// An `expand` for a type without keys that keeps its input's shape.
bool builder_expand_plain(Builder *builder, const void *options);
// Gives the last layer a tensor, of which the caller has set the role, the shape, the multipliers and the filler.
bool builder_add_tensor(Builder *builder, NetTensor tensor);

// Parts that sections are made of, each from the file that owns its keys.

// To the last layer: weights of rank 4 or 2, with the section's start values and multipliers.
bool add_weights(Builder *builder, size_t rank, const size_t *dims, size_t pixels);
// To the last layer: a bias or a beta.
bool add_bias(Builder *builder, Filler filler);
bool check_init_options(Builder *builder);

typedef struct {
    size_t filters, groups;
    Pair kernel, stride, pad, dilation;
    bool bias, batch_norm;
    const char *algorithm;
} ConvOptions;

#define ALGORITHM_OPTION(Options)                                                                           \
    {                                                                                                       \
        "algorithm", OPTION_TEXT, offsetof(Options, algorithm), "auto",                                     \
            .help = "A family such as `direct`, `im2col` or `winograd`, or a full name from `ctrain time`." \
    }

bool add_conv(Builder *builder, const char *suffix, size_t input, const ConvOptions *options);
// Completes the last layer, a convolution or a dense layer that has its weights.
bool finish_conv(Builder *builder, const ConvShape *shape, bool bias, const char *algorithm);
// These two read the last layer.
bool add_norm(Builder *builder, const char *suffix, const NormOptions *options);
bool add_activation(Builder *builder, const char *suffix, Activation activation);
// With the section's `slope`.
Activation section_activation(const Builder *builder, ActivationKind kind);
// The section's `activation` key.
bool add_section_activation(Builder *builder);
// The section's own layer as a loss or a metric, with its target. NULL on failure.
Layer *add_head(Builder *builder);
// Once all heads are known.
void settle_targets(Net *net);
