// What each family of convolution algorithms provides.
#pragma once

#include "cpu/kernels/channel_sums.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/sweep.h"

// The most that an Expansion starts from. A deeper one is bound by its arithmetic, not by its output.
enum { EXPANSION_CHANNELS = 64 };

// A forward pass, or one phase of a data gradient. The sweep has at least one place and one tap.
// A transposed job is a whole data gradient: it has the forward sweep, with dy as `source` and dx as `result`.
typedef struct {
    const Cpu *cpu;
    Sweep sweep;
    size_t variant;
    bool transposed;
    const float *source, *weights;
    float *result;
    Finish finish;
    ChannelSums sums; // of the finished result
    float *workspace;
    Activation activation; // applied by sweep_complete; none if `finish` does it
    float *activated;      // gets its output; this may be `result`
    InputNorm source_norm; // only for a family that fuses norms
    Expansion expansion;   // only for `depthwise`
    float *prepared;       // as in ConvForwardOp, for a family that has prepared_floats
    bool is_prepared;
    bool bf16; // of the products
} SweepJob;

// An algorithm calls this on each part of the result that it has finished, while that is in the cache: some channels
// of `pixels` consecutive pixels, from `offset` floats in. It applies the job's activation and adds to its sums.
void sweep_complete(const SweepJob *job, size_t part, size_t offset, size_t pixels, Range channels)
    PER_LEVEL(sweep_complete);

// The weight gradient of a forward sweep.
typedef struct {
    const Cpu *cpu;
    Sweep sweep;
    size_t variant;
    const float *x, *dy;
    float *dweights;
    bool accumulate;
    float *workspace;
    bool bf16;
} GradientJob;

// Both gradients at once, as in ConvDataGradientOp. fused.dbias is not the family's to write, and of the sums for the
// norm before it only the tasks' parts are.
typedef struct {
    const Cpu *cpu;
    ConvShape shape;
    const float *dy, *weights;
    float *dx; // may be NULL for a family without `gradient`
    bool accumulate;
    FusedGradients fused;
    ChannelSums sums;
    float *workspace;
    bool bf16;
} BackwardJob;

typedef struct {
    size_t variant; // shown after the family's name unless 0
    double cost;    // roughly in multiply-adds of a vector; it only orders the list that the tuner measures
    float tolerance;
} Variant;

enum { MAX_VARIANTS = 4 };

typedef struct {
    const char *name;
    // Lists the variants that suit, if any, and returns how many.
    size_t (*variants)(const ConvShape *, ConvPass, Variant out[MAX_VARIANTS]);
    // The floats of workspace for a job that has only its cpu, sweep and variant.
    size_t (*sweep_floats)(const SweepJob *);
    size_t (*gradient_floats)(const GradientJob *);
    void (*sweep)(const SweepJob *);
    void (*gradient)(const GradientJob *);       // if NULL, `backward` serves
    size_t (*prepared_floats)(const SweepJob *); // or NULL
    // The shapes for which it has `backward`, and sweeps that normalise their source. NULL if there are none.
    bool (*fuses_norms)(const ConvShape *);
    size_t (*backward_floats)(const BackwardJob *);
    void (*backward)(const BackwardJob *);
    bool transposed; // takes data gradients as transposed jobs
    bool bf16;       // is listed only in that precision
} Family;

extern const Family direct_family PER_LEVEL(direct_family);
extern const Family bf16_family PER_LEVEL(bf16_family);
extern const Family depthwise_family PER_LEVEL(depthwise_family);
extern const Family im2col_family PER_LEVEL(im2col_family);
extern const Family winograd_family PER_LEVEL(winograd_family);
extern const Family transposed_winograd_family PER_LEVEL(transposed_winograd_family);

// Whether each channel is convolved alone. No other family comes near `depthwise` then.
static inline bool conv_is_depthwise(const ConvShape *shape) {
    return shape->groups > 1 && shape->in.c == shape->groups && shape->out.c == shape->groups;
}

// Of algorithms that add up plain products.
#define PLAIN_TOLERANCE 1e-5F

// The cost of plain products, with the lanes that a group's columns leave empty.
static inline double plain_cost(const ConvShape *shape, ConvPass pass) {
    const Sweep sweep = pass == PASS_DATA_GRADIENT ? sweep_backward(shape, 0) : sweep_forward(shape);
    return (double)(shape->batch * shape_pixels(shape->out)) * (double)(shape->kernel.h * shape->kernel.w) *
           (double)(sweep.source.c * divide_up(sweep.columns, LANES));
}
