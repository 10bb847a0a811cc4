// What a type's `expand` works with: the section, its shared keys, and functions that append layers and tensors.
#pragma once

#include "net/net.h"

// Bounds on keys, so that no product of sizes overflows.
enum { MAX_CHANNELS = 1 << 24, MAX_SIDE = 1 << 15 };
#define MAX_REAL 1e30

typedef struct {
    const char *type, *input, *caffe_name, *caffe_scale_name;
    bool fresh;
} CommonOptions;

// A value of the key `activation`, beside the devices' own. It has a tensor, and so is never fused.
#define ACTIVATION_PRELU ACTIVATION_COUNT

typedef struct {
    ActivationKind kind;
    double slope, alpha;
} ActivationOptions;

// The words that a `pad` key takes, and the names of the ActivationKinds and of ACTIVATION_PRELU.
extern const char *const pad_words[], *const activation_words[];

struct Builder {
    Net *net;
    const LayerRegistry *registry;
    const Config *config;
    const ConfigSection *section;
    const LayerType *type;
    Error *error;
    size_t inputs[NET_MAX_INPUTS], input_count;
    CommonOptions common;
    ActivationOptions activation;
    void *own_keys, *shared_keys[LAYER_MAX_SHARED_KEYS]; // their values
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

// The values of one of the type's shared_keys; NULL if it does not take them.
void *builder_keys(const Builder *builder, const SharedKeys *table);
// The `pad` key as numbers, for a window that covers `span`.
Sides builder_pad(const Builder *builder, Sides pad, Pair span, Pair stride);
// Warns if the section sets `key` although `needs` does not hold.
void builder_warn_unused(const Builder *builder, const char *key, const char *needs);
// The output of the earlier section that `key` calls `name`.
bool builder_find(Builder *builder, const char *key, const char *name, size_t *layer);
// The value of the key `size`: a height and width, or an earlier section that has them. `from` is that layer, for
// Layer.size_from, or else NET_NONE.
bool builder_find_size(Builder *builder, const char *text, Pair *size, size_t *from);

// Appends the layer SECTION + suffix. NULL on failure.
Layer *builder_add(Builder *builder, const LayerType *type, const char *suffix, const size_t *inputs, size_t count,
                   Shape shape);
// Appends the section's own layer, which reads the section's inputs. Its settings are a copy of the values of the
// type's own keys, and all of those but texts and lists go into its fingerprint.
Layer *builder_add_own(Builder *builder, Shape shape);
// An `expand` for a type that keeps its input's shape and has nothing to check.
bool builder_expand_plain(Builder *builder, const void *options);
// An `expand` for a type that has `append`.
bool builder_expand_appending(Builder *builder, const void *options);
// Appends nothing for ACTIVATION_NONE. The layer gets the section's `slope` or `alpha`.
bool builder_add_activation(Builder *builder, const char *suffix, size_t input, ActivationKind kind);

// These three work on the last layer.
// Gives it a copy of other settings.
bool builder_set_settings(Builder *builder, const void *settings, size_t bytes);
// Makes its fingerprint of just these numbers.
#define BUILDER_FINGERPRINT(builder, ...) \
    builder_fingerprint(builder, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}))
void builder_fingerprint(Builder *builder, const void *data, size_t bytes);
// Gives it a tensor, of which the caller has set the role, the shape, the multipliers and the filler.
bool builder_add_tensor(Builder *builder, NetTensor tensor);
