// The layers that an import is about to write. Each comes after its inputs, and some will turn out to be unread.
#pragma once

#include "base/tensor.h"
#include "device/activations.h"
#include "interop/onnx/constant.h"

// X(KIND, type in the config)
#define DRAFT_KINDS(X)                  \
    X(DATA, "data")                     \
    X(CONV, "conv")                     \
    X(CONV_TRANSPOSE, "conv_transpose") \
    X(DENSE, "dense")                   \
    X(BATCH_NORM, "batch_norm")         \
    X(GROUP_NORM, "group_norm")         \
    X(INSTANCE_NORM, "instance_norm")   \
    X(LAYER_NORM, "layer_norm")         \
    X(LRN, "lrn")                       \
    X(MAX_POOL, "max_pool")             \
    X(AVG_POOL, "avg_pool")             \
    X(UPSAMPLE, "upsample")             \
    X(CHANNEL_MEAN, "conv")             \
    X(ACTIVATION, NULL)                 \
    X(FUNCTION, NULL)                   \
    X(POWER, "power")                   \
    X(SCALE, "scale")                   \
    X(PRELU, "prelu")                   \
    X(ADD, "add")                       \
    X(MUL, "mul")                       \
    X(MAX, "max")                       \
    X(CONCAT, "concat")                 \
    X(SLICE, "slice")                   \
    X(SHUFFLE, "channel_shuffle")       \
    X(RESHAPE, "reshape")               \
    X(PAD, "pad")                       \
    X(CROP, "crop")                     \
    X(SOFTMAX, "softmax")               \
    X(DROPOUT, "dropout")

#define DRAFT_KIND(KIND, type) DRAFT_##KIND,
typedef enum { DRAFT_KINDS(DRAFT_KIND) } DraftKind;

enum { DRAFT_WEIGHT, DRAFT_BIAS, DRAFT_MEAN, DRAFT_VARIANCE, DRAFT_GAIN, DRAFT_TENSORS };
enum { SIDE_TOP, SIDE_LEFT, SIDE_BOTTOM, SIDE_RIGHT, SIDE_COUNT };

// (factor · x + shift)^exponent
typedef struct {
    double factor, shift, exponent;
} PowerTerms;

typedef struct Draft {
    DraftKind kind;
    size_t number;        // in Importer.drafts
    const OnnxNode *node; // that it was made for; NULL for the data
    struct Draft **inputs;
    size_t input_count;
    Shape shape;
    const char *keys; // lines of the config, for all that has no member here
    const Constant *tensors[DRAFT_TENSORS];
    bool fixed;           // its tensors do not learn
    bool sized;           // its keys suit only this size of the input
    bool follows_weights; // it or a layer before it is a convolution or dense

    Activation activation;      // an ACTIVATION's own; or that which another layer has taken in
    double (*function)(double); // of a FUNCTION, which ctrain lacks except as a part of an activation
    PowerTerms power;           // of a POWER
    double factors[2];          // of an ADD
    bool global, reorders;      // of a pool; of a RESHAPE
    bool matches_size;          // of an UPSAMPLE: the model takes its size from another tensor
    size_t sides[SIDE_COUNT];   // of a PAD or CROP
    const char *pad_mode;       // of a PAD; NULL for `pad_value`
    double pad_value;

    struct Draft *rearranged; // the last RESHAPE or SHUFFLE that was made of it
    struct Draft *merged;     // the layer that has taken it in, or NULL
    size_t readers;           // among the layers that lead to the output, once they are counted
    const char *name;
} Draft;

static inline Draft *const *drafts_of(const Importer *importer, size_t *count) {
    *count = importer->drafts.size / sizeof(Draft *);
    return importer->drafts.data;
}

static inline bool draft_is_norm(const Draft *draft) {
    return draft->kind == DRAFT_BATCH_NORM || draft->kind == DRAFT_GROUP_NORM || draft->kind == DRAFT_INSTANCE_NORM ||
           draft->kind == DRAFT_LAYER_NORM;
}

static inline bool draft_has_filters(const Draft *draft) {
    return draft->kind == DRAFT_CONV || draft->kind == DRAFT_CONV_TRANSPOSE || draft->kind == DRAFT_DENSE;
}

static inline bool draft_has_size_of(const Draft *draft, const Draft *other) {
    return draft->shape.h == other->shape.h && draft->shape.w == other->shape.w;
}

Draft *draft_join(Importer *importer, DraftKind kind, Draft *const *inputs, size_t count, Shape shape);
// With one input; and also with that input's shape.
Draft *draft_new(Importer *importer, DraftKind kind, Draft *input, Shape shape);
Draft *draft_alike(Importer *importer, DraftKind kind, Draft *input);
// Adds a line to its keys.
Draft *draft_key(Importer *importer, Draft *draft, const char *format, ...) PRINTF_LIKE(3);

// A PAD or CROP, which takes over one of its own kind before it.
Draft *draft_pad(Importer *importer, Draft *input, const size_t sides[SIDE_COUNT], const char *mode, double value);
Draft *draft_crop(Importer *importer, Draft *input, const size_t sides[SIDE_COUNT]);
Draft *draft_global_pool(Importer *importer, DraftKind kind, Draft *input);

const char *draft_type(const Draft *draft);
const char *activation_name(Activation activation);

// Values as the config has them: the fewest digits that give the same float; `3` or `1x7`; `1`, `1x2` or four sides.
typedef struct {
    char text[96];
} KeyText;
KeyText key_number(double value);
KeyText key_pair(Pair pair);
KeyText key_sides(const size_t sides[SIDE_COUNT]);
