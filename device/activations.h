// The table of activation functions. Each row is a layer type, a value of the `activation` key, a kernel for both
// devices and an ONNX export. device/reference/activations.c has the plain formulas that the kernels are held to.
#pragma once

#include "base/common.h"

// What the backward pass needs of the forward pass.
typedef enum {
    NEEDS_SIGN,   // of x or y: the function is x above 0, and slope · x below
    NEEDS_OUTPUT, // y
    NEEDS_INPUT,  // x, which costs more: it must be stored or computed again
} ActivationNeed;

// X(KIND, name, help, lowest value, highest value, need, y, dx, ONNX formula)
//
// `y` is an expression in x and slope, which must let a NaN through. `dx` is one in dy, slope, and x or y as `need`
// says. They are compiled for the CPU's vectors and for CUDA's floats, which both offer arithmetic,
// IF_ABOVE(a, b, then, otherwise), AT_LEAST(x, low), AT_MOST(x, high), leaky_relu, exponential, sigmoid,
// hyperbolic_tangent and normal_distribution.
// interop/onnx/formula.h describes the ONNX formulas; here one may print the slope with %.9e.
// clang-format off
#define ACTIVATIONS(X) \
    X(RELU, "relu", "max(x, 0).", 0, INFINITY, NEEDS_SIGN, \
      AT_LEAST(x, 0), \
      IF_ABOVE(y, 0, dy, dy * slope), \
      "Relu(x)") \
    X(LEAKY_RELU, "leaky_relu", "x if x > 0, else `slope` · x.", -INFINITY, INFINITY, NEEDS_SIGN, \
      leaky_relu(x, slope), \
      IF_ABOVE(y, 0, dy, dy * slope), \
      "LeakyRelu(x, alpha=%.9e)") \
    X(TANH, "tanh", "tanh(x).", -1, 1, NEEDS_OUTPUT, \
      hyperbolic_tangent(x), \
      dy * (1 - y * y), \
      "Tanh(x)") \
    X(SIGMOID, "sigmoid", "1 / (1 + exp(−x)).", 0, 1, NEEDS_OUTPUT, \
      sigmoid(x), \
      dy * y * (1 - y), \
      "Sigmoid(x)") \
    X(GELU, "gelu", "x · Φ(x), the exact form.", -0.17, INFINITY, NEEDS_INPUT, \
      x * normal_distribution(x), \
      dy * (normal_distribution(x) + x * 0.398942280F * exponential(-0.5F * x * x)), \
      "Mul(Mul(x, Add(Erf(Div(x, 1.41421356)), 1.0)), 0.5)") \
    X(SILU, "silu", "x · sigmoid(x).", -0.28, INFINITY, NEEDS_INPUT, \
      x * sigmoid(x), \
      dy * sigmoid(x) * (1 + x * (1 - sigmoid(x))), \
      "Mul(x, Sigmoid(x))") \
    X(RELU6, "relu6", "min(max(x, 0), 6).", 0, 6, NEEDS_OUTPUT, \
      CLAMP(x, 0, 6), \
      IF_ABOVE(y, 0, IF_ABOVE(6, y, dy, 0), 0), \
      "Clip(x, 0.0, 6.0)") \
    X(HARD_SIGMOID, "hard_sigmoid", "relu6(x + 3) / 6.", 0, 1, NEEDS_OUTPUT, \
      CLAMP(x + 3, 0, 6) * (1.0F / 6), \
      IF_ABOVE(y, 0, IF_ABOVE(1, y, dy * (1.0F / 6), 0), 0), \
      "HardSigmoid(x, alpha=0.166666667, beta=0.5)") \
    X(HARD_SWISH, "hard_swish", "x · hard_sigmoid(x).", -0.375, INFINITY, NEEDS_INPUT, \
      x * (CLAMP(x + 3, 0, 6) * (1.0F / 6)), \
      IF_ABOVE(x, -3, IF_ABOVE(3, x, dy * (x * (1.0F / 3) + 0.5F), dy), 0), \
      "Mul(x, HardSigmoid(x, alpha=0.166666667, beta=0.5))") \
    X(MISH, "mish", "x · tanh(log(1 + exp(x))).", -0.31, INFINITY, NEEDS_INPUT, \
      x * TANH_OF_SOFTPLUS(sigmoid(x)), \
      dy * MISH_SLOPE(x, sigmoid(x), TANH_OF_SOFTPLUS(sigmoid(x))), \
      "Mul(x, Tanh(Softplus(x)))") \
    X(ELU, "elu", "x if x > 0, else `alpha` · (exp(x) − 1).", -1, INFINITY, NEEDS_OUTPUT, \
      IF_ABOVE(x, 0, x, slope * EXP_MINUS_ONE(hyperbolic_tangent(0.5F * x))), \
      IF_ABOVE(y, 0, dy, dy * (y + slope)), \
      "Elu(x, alpha=%.9e)") \
    X(GELU_TANH, "gelu_tanh", "x · (1 + tanh(√(2/π) · (x + 0.044715 · x³))) / 2.", -0.171, INFINITY, NEEDS_INPUT, \
      x * GELU_GATE(x), \
      dy * GELU_TANH_SLOPE(x, GELU_GATE(x)), \
      "Mul(Mul(x, Add(Tanh(Mul(Add(x, Mul(Mul(Mul(x, x), x), 0.044715)), 0.797884561)), 1.0)), 0.5)")
// clang-format on

// It lets a NaN through.
#define CLAMP(x, low, high) AT_MOST(AT_LEAST(x, low), high)
// From s = sigmoid(x), which cannot overflow as exp(x) can; t is the result.
#define TANH_OF_SOFTPLUS(s) ((s) * (2 - (s)) / (2 - (s) * (2 - (s))))
#define MISH_SLOPE(x, s, t) ((t) + (x) * (s) * (1 - (t) * (t)))
// From t = tanh(x / 2), which keeps its digits near 0.
#define EXP_MINUS_ONE(t) (2 * (t) / (1 - (t)))
// (1 + tanh(z)) / 2 is sigmoid(2z).
#define GELU_GATE(x) sigmoid((x) * (1.59576912F + 0.0713548163F * (x) * (x)))
#define GELU_TANH_SLOPE(x, s) ((s) + (x) * (s) * (1 - (s)) * (1.59576912F + 0.214064449F * (x) * (x)))

#define ACTIVATION_KIND(KIND, ...) ACTIVATION_##KIND,
typedef enum { ACTIVATION_NONE, ACTIVATIONS(ACTIVATION_KIND) ACTIVATION_COUNT } ActivationKind;

#define ACTIVATION_NAME(KIND, name, ...) name,
#define ACTIVATION_NAMES "none", ACTIVATIONS(ACTIVATION_NAME) NULL

// At 0, the derivative of a ReLU or leaky ReLU is its slope.
typedef struct {
    ActivationKind kind;
    float slope; // of LEAKY_RELU, or the alpha of ELU, whose lowest value it multiplies; never negative
} Activation;

SHARED_INLINE ActivationNeed activation_need(Activation activation) {
#define ACTIVATION_NEED(KIND, name, help, low, high, need, ...) activation.kind == ACTIVATION_##KIND ? (need):
    return ACTIVATIONS(ACTIVATION_NEED) NEEDS_SIGN;
}

// Whether it is none, a ReLU or a leaky ReLU. Kernels have a faster path for these.
SHARED_INLINE bool activation_is_relu_like(Activation activation) {
    return activation_need(activation) == NEEDS_SIGN;
}

// `slope` in the table's formulas.
SHARED_INLINE float activation_parameter(Activation activation) {
    return activation.kind == ACTIVATION_RELU ? 0.0F : activation.slope;
}

// The factor on negative values, for one that is ReLU-like; 1 for all others.
SHARED_INLINE float activation_slope(Activation activation) {
    if (activation.kind == ACTIVATION_LEAKY_RELU)
        return activation.slope;
    return activation.kind == ACTIVATION_RELU ? 0.0F : 1.0F;
}
