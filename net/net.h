// A net as its INI file describes it: a fixed array of layers and named tensors. It needs no device and no data, and
// never changes once built. plan.h puts it on a device.
//
// Sections are expanded and nothing is fused: `[conv1]` with batch norm and ReLU is the three layers conv1, conv1.bn
// and conv1.relu, and `residual` is its convolutions, norms, sums and activations.
#pragma once

#include "config/config.h"
#include "device/operations.h"

enum {
    NET_MAX_LAYERS = 4096,          // after expansion
    NET_MAX_INPUTS = 64,            // of one layer
    NET_MAX_NAME = CONFIG_MAX_NAME, // bytes in a section's name
};
#define NET_NONE SIZE_MAX // in place of a layer's, a tensor's or a target's index

typedef enum {
    LAYER_DATA, // layer 0
    LAYER_CONV,
    LAYER_DENSE,
    LAYER_MAX_POOL,
    LAYER_AVG_POOL,
    LAYER_BATCH_NORM,
    LAYER_LRN,
    LAYER_DROPOUT,
    LAYER_ACTIVATION,
    LAYER_ADD,
    LAYER_CONCAT,
    LAYER_SOFTMAX,
    LAYER_LOSS,
    LAYER_ACCURACY,
} LayerKind;

// A batch norm's gamma and beta are its WEIGHT and BIAS.
typedef enum {
    TENSOR_WEIGHT,
    TENSOR_BIAS,
    TENSOR_RUNNING_MEAN,
    TENSOR_RUNNING_VARIANCE,
    TENSOR_RUNNING_WEIGHT, // with `debias`
    TENSOR_ROLES,
} TensorRole;

// What follows the layer's name and a dot in a tensor's name.
extern const char *const tensor_role_names[TENSOR_ROLES];

typedef struct {
    ConvShape shape;       // a dense layer has 1×1 images with all its inputs as channels
    const char *algorithm; // NULL for the tuner's choice
} ConvSettings;

typedef struct {
    float epsilon, update_rate;
    bool frozen; // training uses the running statistics too, and leaves them alone
} NormSettings;

// Of a loss or a metric.
typedef struct {
    size_t index;        // in Net.heads, StepState.loss_scales and the tallies
    size_t target;       // in Net.targets; NET_NONE if the head compares with a layer, which gets no gradient from it
    size_t target_layer; // that layer, or NET_NONE
    bool ignores;
    int32_t ignore_label;
    LossKind loss;
    float weight, smoothing; // a metric's weight is 0
    bool own_mean;           // in training, each micro-batch takes the mean of its own records that count
    size_t top_k;
    bool higher_wins; // of equal scores
} HeadSettings;

typedef struct LayerType LayerType;

// What a section's key `fresh` says.
typedef enum { FRESH_UNSTATED, FRESH_FALSE, FRESH_TRUE } Freshness;

typedef struct {
    LayerKind kind;
    const LayerType *type;
    const char *type_name;        // as in the INI file: "conv", "relu", "mse_loss"
    char *name;                   // unique, and the prefix of its tensors: "conv1.bn", "layer1.0.downsample.0"
    const ConfigSection *section; // that it came from; NULL for the data
    Freshness fresh;
    size_t *inputs, input_count;  // earlier layers
    Shape shape;                  // of its output; of its input for a head
    size_t tensors[TENSOR_ROLES]; // NET_NONE where it has none
    double flops;                 // of one record's forward pass, for convolutions and dense layers; 2 per multiply-add
    bool needs_gradient;          // it leads to a loss, and it or a layer before it learns
    union {                       // by kind; every `batch` is 0
        ConvSettings conv;        // also of dense layers
        PoolShape pool;
        NormSettings norm;
        LrnShape lrn;
        float dropout_rate;
        Activation activation;
        HeadSettings head;
    };
} Layer;

// Start values: centre + spread · a draw, which is normal or else uniform in [-1, 1).
typedef struct {
    bool normal;
    float centre, spread;
    bool truncated; // a normal draw beyond 2 is drawn again
    // If not 0, there is no draw: output o passes on input o % identity_outputs of its group, at the window's centre.
    size_t identity_outputs;
} Filler;

typedef struct {
    char *name; // PyTorch's: "conv1.weight", "conv1.bn.running_var"
    size_t layer;
    TensorRole role;
    size_t rank, dims[4]; // as in files: [out, in/groups, h, w], [out, in] or [channels]
    size_t count;
    size_t offset;  // in floats, in the parameter block
    size_t pixels;  // each of the dims[0] rows is [channels][pixels] in files and [pixels][channels] on a device
    bool trainable; // false for statistics, with a rate multiplier of 0, and where no loss depends on it
    float lr_mult, decay_mult;
    Filler filler;
} NetTensor;

// What the heads ask of one of the source's tensors: `label`, `policy` or `winner`.
typedef struct {
    const char *name;
    size_t layer;       // the first head that reads it
    size_t width;       // floats a record, if the source gives floats
    bool classes;       // class numbers are the usual form: what to invent when there is no data
    size_t class_count; // class numbers must lie in [0, class_count); 0 if any number will do
    bool ignores;       // or be ignore_label
    int32_t ignore_label;
} NetTarget;

enum { NET_MAX_TARGETS = 3 };

typedef struct {
    Layer *layers; // inputs come before their readers
    size_t layer_count;
    NetTensor *tensors; // in the order of the layers
    size_t tensor_count;
    size_t heads[MAX_HEADS], head_count; // the layers that are losses or metrics, in order
    size_t loss_count;                   // a net without a loss can still predict
    NetTarget targets[NET_MAX_TARGETS];
    size_t target_count;
    size_t classifier; // the heaviest softmax loss, the last of equals; or NET_NONE
    size_t output;     // what to predict from: the classifier's input, or else the last layer that is no head

    // The parameter block holds the trainable tensors and then all others. Both counts include padding.
    size_t block_floats, trainable_floats;
    Segment *segments; // cover the trainable part
    size_t segment_count;

    size_t parameter_count;    // weights and biases, without padding or statistics
    double flops;              // of one record's forward pass
    double training_flops;     // of one record's forward and backward passes
    bool has_batch_statistics; // a batch norm that is not frozen
} Net;

// Every section but [train] and [data] is a layer. The config must outlive the net, unchanged.
// After a failure there is nothing to free; freeing a zeroed Net is harmless.
bool net_build(Net *net, const Config *config, Shape input, Error *error);
void net_free(Net *net);

// The layer that yields a section's output (0 for "data"), or NET_NONE.
size_t net_find_section(const Net *net, const char *name);
// NULL if absent.
const NetTensor *net_find_tensor(const Net *net, const char *name);
// Whether a name is kept for metrics.jsonl, the sources or checkpoints, and so cannot name a layer.
bool net_name_is_reserved(const char *name);

static inline bool layer_is_head(const Layer *layer) {
    return layer->kind == LAYER_LOSS || layer->kind == LAYER_ACCURACY;
}

// What the user calls it.
static inline const char *layer_section_name(const Layer *layer) {
    return layer->section ? layer->section->name : layer->name;
}

// NULL if the layer has no such tensor.
static inline const NetTensor *layer_tensor(const Net *net, const Layer *layer, TensorRole role) {
    return layer->tensors[role] == NET_NONE ? NULL : &net->tensors[layer->tensors[role]];
}

// Whether its weight or its bias is trainable.
static inline bool layer_learns(const Net *net, const Layer *layer) {
    const NetTensor *weight = layer_tensor(net, layer, TENSOR_WEIGHT), *bias = layer_tensor(net, layer, TENSOR_BIAS);
    return (weight && weight->trainable) || (bias && bias->trainable);
}

// Values in its weight and its bias.
static inline size_t layer_parameter_count(const Net *net, const Layer *layer) {
    const NetTensor *weight = layer_tensor(net, layer, TENSOR_WEIGHT), *bias = layer_tensor(net, layer, TENSOR_BIAS);
    return (weight ? weight->count : 0) + (bias ? bias->count : 0);
}

// Start values in file order, which depend only on the seed and the tensor's name: count of them, from `first` on.
void net_fill_tensor(const NetTensor *tensor, uint64_t seed, size_t first, size_t count, float *values);

// Whether such batches suit the net: the shape, and each target's presence and width. plan_create checks this too.
bool net_check_layout(const Net *net, const BatchLayout *layout, Error *error);
// For each head, how many of the first `valid` records of a batch in host memory are not ignored; with
// `own_mean`, all of them.
// Training sets StepState.loss_scales[i] = the head's weight / max(counts[i], 1), with counts summed over ranks.
void net_count_records(const Net *net, const BatchLayout *layout, const void *batch, size_t valid,
                       uint64_t counts[MAX_HEADS]);
