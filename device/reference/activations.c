// Each activation and its derivative, as the textbooks have them.
#include "device/reference/reference.h"

#include <math.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double normal_cdf(double x) {
    return 0.5 * erfc(-x * M_SQRT1_2);
}

static double gelu_cubic(double x) {
    return sqrt(M_2_PI) * (x + 0.044715 * x * x * x);
}

static double relu6(double x) {
    return x < 0 ? 0 : x > 6 ? 6 : x;
}

double reference_activation(Activation activation, double x) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
    case ACTIVATION_COUNT:
        break;
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_LEAKY_RELU:
        return x < 0 ? x * activation.slope : x;
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_GELU:
        return x * normal_cdf(x);
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    case ACTIVATION_RELU6:
        return relu6(x);
    case ACTIVATION_HARD_SIGMOID:
        return relu6(x + 3) / 6;
    case ACTIVATION_HARD_SWISH:
        return x * relu6(x + 3) / 6;
    case ACTIVATION_MISH:
        return x * tanh(log1p(exp(x)));
    case ACTIVATION_ELU:
        return x > 0 ? x : activation.slope * expm1(x);
    case ACTIVATION_GELU_TANH:
        return 0.5 * x * (1 + tanh(gelu_cubic(x)));
    }
    return x;
}

double reference_derivative(Activation activation, double saved) {
    switch (activation.kind) {
    case ACTIVATION_NONE:
    case ACTIVATION_COUNT:
        break;
    case ACTIVATION_RELU:
        return saved > 0;
    case ACTIVATION_LEAKY_RELU:
        return saved > 0 ? 1 : activation.slope;
    case ACTIVATION_TANH:
        return 1 - saved * saved;
    case ACTIVATION_SIGMOID:
        return saved * (1 - saved);
    case ACTIVATION_GELU:
        return normal_cdf(saved) + saved * exp(-0.5 * saved * saved) / sqrt(2 * M_PI);
    case ACTIVATION_SILU:
        return sigmoid(saved) * (1 + saved * (1 - sigmoid(saved)));
    case ACTIVATION_RELU6:
        return saved > 0 && saved < 6;
    case ACTIVATION_HARD_SIGMOID:
        return saved > 0 && saved < 1 ? 1.0 / 6 : 0;
    case ACTIVATION_HARD_SWISH:
        return saved <= -3 ? 0 : saved >= 3 ? 1 : saved / 3 + 0.5;
    case ACTIVATION_MISH:
        return tanh(log1p(exp(saved))) + saved * sigmoid(saved) / pow(cosh(log1p(exp(saved))), 2);
    case ACTIVATION_ELU:
        return saved > 0 ? 1 : saved + activation.slope;
    case ACTIVATION_GELU_TANH:
        return 0.5 * (1 + tanh(gelu_cubic(saved))) +
               0.5 * saved * sqrt(M_2_PI) * (1 + 3 * 0.044715 * saved * saved) / pow(cosh(gelu_cubic(saved)), 2);
    }
    return 1;
}
