// What a layer type is made of. To add one: a file in types/ with its descriptor, and a line in LAYER_TYPES.
#pragma once

#include "config/options.h"
#include "net/net.h"

typedef struct Builder Builder;
typedef struct Fusion Fusion;
typedef struct Step Step;

// A piece of the arena, numbered in the order in which a step asks for them.
typedef uint32_t Buffer;
enum { NO_BUFFER = 0 };

// An output whose last steps are left to its reader: activation(x · scale + shift), channel by channel.
typedef struct {
    Buffer x;
    Buffer coefficients; // a batch norm's, which hold the scale and shift; or NO_BUFFER
    const float *bias;   // without those, the shift; or NULL
    Activation activation;
} Deferred;

// The tables of keys that several types share.
typedef enum { KEYS_COMMON, KEYS_ACTIVATION, KEYS_INIT, KEYS_RATES, KEYS_NORM, KEYS_HEAD, KEYS_COUNT } SharedKeys;

struct LayerType {
    const char *name, *help;
    LayerKind kind;
    int variant;           // tells apart types that share their functions
    const Option *options; // its own keys, or NULL
    size_t options_bytes;  // of the struct that they fill
    bool takes[KEYS_COUNT];
    bool many_inputs;
    // The shape rule: checks the section and appends its layers, the last of which is the section's output.
    bool (*expand)(Builder *, const void *options);
    // Returns the output of the last layer in the fusion.
    Buffer (*forward)(Step *, const Layer *, const Fusion *);
    // In place of `forward`, for a type whose fusion can be `deferred`.
    Deferred (*defer)(Step *, const Layer *, const Fusion *);
    // From the gradient of that output: writes the gradients of the layer's tensors, and hands its inputs theirs.
    void (*backward)(Step *, const Layer *, const Fusion *, Buffer dy);
};

#define LAYER_TYPES(X)   \
    X(conv_type)         \
    X(dense_type)        \
    X(max_pool_type)     \
    X(avg_pool_type)     \
    X(batch_norm_type)   \
    X(lrn_type)          \
    X(dropout_type)      \
    X(relu_type)         \
    X(leaky_relu_type)   \
    X(tanh_type)         \
    X(sigmoid_type)      \
    X(gelu_type)         \
    X(silu_type)         \
    X(add_type)          \
    X(concat_type)       \
    X(softmax_type)      \
    X(residual_type)     \
    X(softmax_loss_type) \
    X(mse_loss_type)     \
    X(sigmoid_loss_type) \
    X(accuracy_type)

#define DECLARE_TYPE(type) extern const LayerType type;
LAYER_TYPES(DECLARE_TYPE)
#undef DECLARE_TYPE

// Of layer 0, which no section can be.
extern const LayerType data_type;

extern const LayerType *const layer_types[];
extern const size_t layer_type_count;

typedef struct {
    const char *title;
    const Option *options;
    size_t offset; // of the struct that they fill, in Builder
} SharedTable;

extern const SharedTable shared_tables[KEYS_COUNT];

// Every type takes the common keys, and all that yield a tensor take an activation.
bool layer_type_takes(const LayerType *type, SharedKeys keys);
// The section's `type`, or NULL and an error that names the nearest.
const LayerType *layer_type_of(const ConfigSection *section, Error *error);
