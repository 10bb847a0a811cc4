// A layer, and the descriptor of its type. docs/architecture.md tells how to add a type.
#pragma once

#include "config/options.h"
#include "device/operations.h"

#include <stdio.h>

enum {
    NET_MAX_LAYERS = 4096,          // after expansion
    NET_MAX_INPUTS = 64,            // of one layer
    NET_MAX_NAME = CONFIG_MAX_NAME, // bytes in a section's name
    LAYER_MAX_TENSORS = 6,
    LAYER_MAX_SHARED_KEYS = 4,
};
#define NET_NONE SIZE_MAX // in place of a layer's, a tensor's or a target's index

// What the planner, the checks and the exporters may assume of a layer. A type that claims none is merely not fused.
typedef enum {
    TRAIT_LOSS = 1 << 0,             // its `expand` calls add_head
    TRAIT_METRIC = 1 << 1,           // the same, but it only reads
    TRAIT_HIGHER_IS_BETTER = 1 << 2, // of a metric

    // For fusion. The layers in a chain do not run their own hooks, so these are promises about the arithmetic.
    TRAIT_CONVOLUTION = 1 << 3,      // its settings are ConvSettings, and its algorithms are tuned
    TRAIT_EPILOGUE = 1 << 4,         // its hooks also do the sum and the activation that their Fusion names
    TRAIT_AFFINE = 1 << 5,           // x · scale + shift for each channel; it has `fold` and `defer`
    TRAIT_BATCH_STATISTICS = 1 << 6, // in training, those come from its input's mean and variance
    TRAIT_SUM = 1 << 7,              // the plain sum of its inputs, which have one shape
    TRAIT_ACTIVATION = 1 << 8,       // its settings are an Activation
    TRAIT_MAXIMUM = 1 << 9,          // a max pool, whose backward pass applies Fusion.mask
    TRAIT_FINISHES_INPUT = 1 << 10,  // it reads its input with step_deferred
    TRAIT_CHEAP = 1 << 11,           // to save memory, `forward` may run again for the backward pass

    TRAIT_IDENTITY_IN_TESTS = 1 << 12,
    TRAIT_POOL = 1 << 13,      // each output is the mean or the maximum of some inputs of its channel
    TRAIT_SYMMETRIC = 1 << 14, // reordering its input's channels, and its tensors with them, reorders the output's
    TRAIT_PER_PIXEL = 1 << 15, // pixels do not interact, so its ONNX formula takes [N, C] as well as [N, C, H, W]
    TRAIT_FLATTENS = 1 << 16,  // it reads its input as one vector, and its ONNX formula takes [N, C]
    TRAIT_IDENTITY = 1 << 17,  // it is the identity in training too
    TRAIT_MOVES = 1 << 18,     // each output is one of its inputs, from a fixed place
} Trait;

// The places of a layer's tensors. A type may name further ones. A batch norm's gamma and beta are these two.
enum { TENSOR_WEIGHT, TENSOR_BIAS };

// Of a convolution's filters, as in StandardiseOp. There is none if epsilon is 0.
typedef struct {
    float epsilon, factor;
} WeightStandardisation;

typedef struct {
    ConvShape shape;       // with a batch of 0; a dense layer has 1×1 images with all its inputs as channels
    const char *algorithm; // NULL for the tuner's choice
    WeightStandardisation standardisation;
    bool transposed; // the layer is this convolution's data gradient: it reads `shape.out` and yields `shape.in`
} ConvSettings;

// Along one axis, output i reads the inputs j with low <= j · up - i · down <= high, whatever the image's size.
// So a convolution has its stride as `down`, and a transposed one as `up`.
typedef struct {
    size_t up, down; // both 0 if the output does not move with the input, as after a global pool
    int64_t low, high;
    size_t borrowed; // inputs at each edge that are also read in place of those beyond it
    bool is_rough;   // it reads others too, or reads these in a way that depends on its place or the image's size
} Footprint;

typedef enum { ALONG_HEIGHT, ALONG_WIDTH } ImageAxis;

static inline size_t pair_along(Pair pair, ImageAxis axis) {
    return axis == ALONG_HEIGHT ? pair.h : pair.w;
}

static inline size_t shape_along(Shape shape, ImageAxis axis) {
    return axis == ALONG_HEIGHT ? shape.h : shape.w;
}

// Of windows that cover `span` inputs each, with `pad` before the first input.
static inline Footprint window_footprint(size_t span, size_t stride, size_t pad) {
    return (Footprint){.up = 1, .down = stride, .low = -(int64_t)pad, .high = (int64_t)span - 1 - (int64_t)pad};
}

// What a loss applies to its input to get a prediction of the target.
typedef enum { LINK_IDENTITY, LINK_SOFTMAX, LINK_SIGMOID } Link;

// What losses and metrics, the heads of a net, have in common.
typedef struct {
    size_t index;        // in Net.heads, StepState.loss_scales and the tallies
    size_t target;       // in Net.targets; NET_NONE if the head compares with a layer, which gets no gradient from it
    size_t target_layer; // that layer, or NET_NONE
    bool ignores;
    int32_t ignore_label;
    Link link;
    float weight;               // 0 for a metric
    double threshold;           // what probability one of several classes, or a single one, needs to be predicted
    bool own_mean;              // in training, each micro-batch takes the mean of its own records that count
    const float *class_weights; // in the layer's settings, head_width of them; or NULL
    bool per_pixel;             // its target is a mask, and each pixel's channels are that pixel's scores
    bool counts_records;        // although it works per pixel, its tally counts records
} HeadSettings;

// What a section's key `fresh` says.
typedef enum { FRESH_UNSTATED, FRESH_FALSE, FRESH_TRUE } Freshness;

typedef struct LayerType LayerType;

typedef struct {
    const LayerType *type;
    unsigned traits;              // its type's, as its `expand` has amended them
    void *settings;               // its type's own; see builder_add_own
    uint64_t fingerprint;         // of those settings that change its output in a test
    char *name;                   // unique, and the prefix of its tensors: "conv1.bn", "layer1.0.downsample.0"
    const ConfigSection *section; // that it came from; NULL for the data
    Freshness fresh;
    size_t *inputs, input_count;       // earlier layers
    size_t size_from;                  // an earlier one whose height and width it takes, and nothing else; or NET_NONE
    Shape shape;                       // of its output; of its input for a head
    size_t tensors[LAYER_MAX_TENSORS]; // in Net.tensors; NET_NONE where it has none
    double flops;                      // of one record's forward pass, for convolutions; 2 per multiply-add
    bool needs_gradient;               // it leads to a loss, and it or a layer before it learns
    HeadSettings head;
} Layer;

// A hook's first argument: see net/builder.h and net/step.h.
typedef struct Builder Builder;
typedef struct Step Step;
typedef struct SetMetric SetMetric; // see net/set_metric.h

// A piece of the arena, numbered in the order in which a step asks for them.
typedef uint32_t Buffer;
enum { NO_BUFFER = 0 };

// An output whose last steps are left to its reader: activation(x · scale + shift), channel by channel.
typedef struct {
    Buffer x;
    Buffer coefficients; // NORM_ROWS rows, which hold the scale and shift; or NO_BUFFER
    const float *bias;   // without those, the shift; or NULL
    Activation activation;
    const Layer *expansion; // unless NULL, a 1×1 convolution that comes before all that, and has x as its input
} Deferred;

// A chain of layers that run as one kernel. Each layer has one, but only `anchor` has a meaning where that is another
// layer. A type without traits is always alone, and may ignore its Fusion.
typedef struct {
    size_t anchor;         // the first layer of the chain, whose hooks do the work of all
    size_t tail;           // the last; the chain runs when its turn comes
    size_t norm, residual; // the affine layer folded in, and the layer added; or NET_NONE
    Activation activation; // applied last
    // The backward pass needs the activation's input and cannot compute it, so the chain stores that too. It becomes
    // the value of the layer before the activation.
    bool keeps_preactivation;
    bool activates_apart; // such a chain's activation is a call of its own, since both tensors at once lack room
    bool moments;         // a convolution also measures its output for a batch norm
    // When only a max pool reads a ReLU's output, the pool takes over the ReLU's backward pass. It works on the pooled
    // tensors, so that the large one need not be kept.
    bool pool_masks; // of the chain before the pool
    Activation mask; // of the pool
    // The chain's output is not stored: its only reader finishes it while loading it. That is a max pool, a
    // convolution, or a batch norm whose residual it is.
    bool deferred;
    // Of a convolution, where the device fuses it with its neighbours.
    bool expands;           // it is deferred whole, as an Expansion
    bool finishes_input;    // its input is deferred
    bool fuses_gradients;   // its data gradient's call gives the weights' too
    bool finishes_gradient; // and it takes the g of the batch norm that reads it, in place of that norm's dx
} Fusion;

// Keys that several types share. builder_keys gives their values.
typedef struct {
    const char *title;
    const Option *options;
    size_t bytes;             // of the struct that they fill
    bool (*check)(Builder *); // or NULL
} SharedKeys;

struct LayerType {
    const char *name, *help;
    unsigned traits;
    int variant;           // tells apart types that share their hooks
    const Option *options; // its own keys, or NULL
    size_t options_bytes;  // of the struct that they fill
    const SharedKeys *shared_keys[LAYER_MAX_SHARED_KEYS];
    const char *tensors[LAYER_MAX_TENSORS]; // names by place, as in {[TENSOR_BIAS] = "bias"}
    bool many_inputs;
    double low, high; // the range of its output; both 0 if there is none

    // Checks the section and appends its layers, the last of which is the section's output.
    bool (*expand)(Builder *, const void *options);
    // Of a type that the key `activation` can name: appends the layer SECTION + suffix.
    bool (*append)(Builder *, const LayerType *, const char *suffix, size_t input);
    // Returns the output of the last layer in the fusion.
    Buffer (*forward)(Step *, const Layer *, const Fusion *);
    // From the gradient of that output: writes the gradients of the layer's tensors, and hands its inputs theirs.
    void (*backward)(Step *, const Layer *, const Fusion *, Buffer dy);
    // Prints what it computes in a test, as interop/onnx/formula.h describes. Without it, the export is refused.
    void (*onnx)(const Layer *, FILE *formula);
    // Which pixels an output pixel reads. Without it or TRAIT_PER_PIXEL, net/reach.h takes the layer to read them all.
    Footprint (*footprint)(const Layer *, ImageAxis);
    // In place of `forward`, for a chain that is `deferred`.
    Deferred (*defer)(Step *, const Layer *, const Fusion *);
    // An affine layer's NORM_ROWS coefficients, to fold into a convolution with this bias.
    Buffer (*fold)(Step *, const Layer *, const float *bias);
    // In place of `forward`, for a metric that the host works out over a whole test set.
    const SetMetric *set_metric;
};

typedef struct {
    const LayerType *const *types; // all that a section can be
    size_t count;
    const LayerType *data; // of layer 0
} LayerRegistry;

// Whether it has any of the traits.
static inline bool layer_is(const Layer *layer, unsigned traits) {
    return (layer->traits & traits) != 0;
}

static inline bool layer_is_head(const Layer *layer) {
    return layer_is(layer, TRAIT_LOSS | TRAIT_METRIC);
}

// The scores that a head compares with one label.
static inline size_t head_width(const Layer *head) {
    return head->head.per_pixel ? head->shape.c : shape_size(head->shape);
}

static inline const ConvSettings *layer_conv(const Layer *layer) {
    return layer_is(layer, TRAIT_CONVOLUTION) ? layer->settings : NULL;
}

static inline bool layer_is_transposed(const Layer *layer) {
    return layer_conv(layer) && layer_conv(layer)->transposed;
}

// Whether it convolves with other weights than those that it stores.
static inline bool layer_standardises(const Layer *layer) {
    return layer_conv(layer) && layer_conv(layer)->standardisation.epsilon > 0;
}

// ACTIVATION_NONE for a layer of another type.
static inline Activation layer_activation(const Layer *layer) {
    return layer_is(layer, TRAIT_ACTIVATION) ? *(const Activation *)layer->settings : (Activation){ACTIVATION_NONE, 0};
}

// What the user calls it.
static inline const char *layer_section_name(const Layer *layer) {
    return layer->section ? layer->section->name : layer->name;
}

static inline Fusion fusion_alone(const Layer *layers, size_t layer) {
    return (Fusion){layer, layer, NET_NONE, NET_NONE, .activation = layer_activation(&layers[layer])};
}
