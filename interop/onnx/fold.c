#include "interop/onnx/fold.h"

#include <math.h>

// X(operator, inputs, formula in a, b and c)
// clang-format off
#define FOLDS(X) \
    X(Add, 2, a + b) X(Sub, 2, a - b) X(Mul, 2, a * b) X(Div, 2, a / b) X(Pow, 2, pow(a, b)) \
    X(Mod, 2, a - b * floor(a / b)) X(Min, 1, fmin(a, fmin(b, c))) X(Max, 1, fmax(a, fmax(b, c))) \
    X(Clip, 1, fmin(fmax(a, b), c)) X(Neg, 1, -a) X(Abs, 1, fabs(a)) X(Reciprocal, 1, 1 / a) X(Sqrt, 1, sqrt(a)) \
    X(Ceil, 1, ceil(a)) X(Floor, 1, floor(a)) X(Round, 1, nearbyint(a)) X(Exp, 1, exp(a)) X(Log, 1, log(a)) \
    X(Relu, 1, fmax(a, 0)) X(Sigmoid, 1, 1 / (1 + exp(-a))) X(Tanh, 1, tanh(a)) \
    X(Equal, 2, a == b) X(Less, 2, a < b) X(Greater, 2, a > b) X(LessOrEqual, 2, a <= b) X(GreaterOrEqual, 2, a >= b) \
    X(Not, 1, a == 0) X(And, 2, a != 0 && b != 0) X(Or, 2, a != 0 || b != 0) X(Where, 3, a != 0 ? b : c)
// clang-format on

#define FOLD_FORMULA(name, count, formula)                        \
    static double fold_##name(const double *inputs) {             \
        const double a = inputs[0], b = inputs[1], c = inputs[2]; \
        (void)b, (void)c;                                         \
        return formula;                                           \
    }
FOLDS(FOLD_FORMULA)

FOLD_FORMULA(Fmod, 2, fmod(a, b))

const Fold FOLD_FMOD = {"Mod", 2, fold_Fmod};

const Fold *fold_find(const char *operation) {
#define FOLD_ROW(name, count, formula) {#name, count, fold_##name},
    static const Fold folds[] = {FOLDS(FOLD_ROW)};
    for (size_t i = 0; i < LENGTH(folds); i++)
        if (strcmp(folds[i].name, operation) == 0)
            return &folds[i];
    return NULL;
}

// A result is named after the first parameter that went into it.
static void inherit(Constant *result, const Constant *input, bool computed) {
    if (input->literal)
        return;
    result->name = result->literal ? input->name : result->name;
    result->literal = false;
    result->declared |= input->declared;
    result->computed |= computed || input->computed;
}

static void note_factor(Constant *product, const Constant *parameter, const Constant *number) {
    if (!parameter->literal && !parameter->computed && constant_count(number) == 1 && constant_count(parameter) > 1) {
        product->unscaled = parameter;
        product->factor = constant_at(number, 0);
    }
}

const Constant *fold_elements(Importer *importer, const Fold *fold, const Constant *const inputs[FOLD_MAX_INPUTS]) {
    Dims dims = {0};
    for (size_t k = 0; k < FOLD_MAX_INPUTS; k++)
        if (inputs[k] ? !broadcast_dims(importer, dims, inputs[k]->dims, &dims) : k < fold->inputs)
            return NULL;
    const Constant *wide[FOLD_MAX_INPUTS];
    for (size_t k = 0; k < FOLD_MAX_INPUTS; k++)
        wide[k] = constant_load(importer, constant_expand(importer, inputs[k], dims));
    Constant *result = constant_new(importer, dims, inputs[fold->formula == fold_Where]->storage->integer);
    if (!result)
        return NULL;
    for (size_t i = 0; i < result->storage->count; i++) {
        double values[FOLD_MAX_INPUTS];
        for (size_t k = 0; k < FOLD_MAX_INPUTS; k++)
            values[k] = wide[k] ? constant_at(wide[k], i) : NAN;
        constant_set(result, i, fold->formula(values));
    }
    for (size_t k = 0; k < FOLD_MAX_INPUTS; k++)
        if (inputs[k])
            inherit(result, inputs[k], true);
    for (size_t k = 0; fold->formula == fold_Mul && inputs[0] && inputs[1] && k < 2; k++)
        note_factor(result, inputs[k], inputs[1 - k]);
    return result;
}

const Constant *fold_one(Importer *importer, const char *operation, const Constant *constant) {
    return fold_elements(importer, fold_find(operation), (const Constant *[FOLD_MAX_INPUTS]){constant});
}

const Constant *fold_cast(Importer *importer, const Constant *constant, bool integer) {
    if (!constant || constant->storage->integer == integer)
        return constant;
    Constant *result = constant_load(importer, constant) ? constant_new(importer, constant->dims, integer) : NULL;
    for (size_t i = 0; result && i < result->storage->count; i++)
        constant_set(result, i, constant_at(constant, i));
    return result;
}

static size_t values_after(Dims dims, size_t axis) {
    size_t count = 1;
    while (++axis < dims.rank)
        count *= dims.sizes[axis];
    return count;
}

const Constant *fold_concat(Importer *importer, const Constant *const *parts, size_t count, size_t axis, Dims dims) {
    Constant *result = constant_new(importer, dims, parts[0]->storage->integer);
    const size_t inner = values_after(dims, axis), row = dims.sizes[axis] * inner;
    for (size_t k = 0, start = 0; result && k < count; k++) {
        if (!constant_load(importer, parts[k]))
            return NULL;
        const size_t length = parts[k]->dims.sizes[axis] * inner;
        for (size_t i = 0, values = constant_count(parts[k]); i < values; i++)
            constant_set(result, i / length * row + start + i % length, constant_at(parts[k], i));
        inherit(result, parts[k], false);
        start += length;
    }
    return result;
}

const Constant *fold_gather(Importer *importer, const Constant *constant, size_t axis, const size_t *indices,
                            size_t count) {
    Dims dims = constant->dims;
    dims.sizes[axis] = count;
    Constant *result =
        constant_load(importer, constant) ? constant_new(importer, dims, constant->storage->integer) : NULL;
    if (!result)
        return NULL;
    const size_t inner = values_after(dims, axis), size = constant->dims.sizes[axis];
    for (size_t i = 0; i < result->storage->count; i++)
        constant_set(
            result, i,
            constant_at(constant, (i / inner / count * size + indices[i / inner % count]) * inner + i % inner));
    inherit(result, constant, false);
    return result;
}

const Constant *fold_reduce(Importer *importer, const Constant *constant, unsigned axes, Reduction reduction) {
    // With the reduced axes last, each result is that of one run of values.
    Dims dims = constant->dims;
    size_t order[MAX_RANK], placed = 0, run = 1;
    for (unsigned reduced = 0; reduced < 2; reduced++)
        for (size_t axis = 0; axis < dims.rank; axis++)
            if ((axes >> axis & 1) == reduced) {
                order[placed++] = axis;
                run *= reduced ? dims.sizes[axis] : 1;
                dims.sizes[axis] = reduced ? 1 : dims.sizes[axis];
            }
    const Constant *runs = constant_load(importer, constant_transpose(importer, constant, order));
    Constant *result = runs ? constant_new(importer, dims, constant->storage->integer) : NULL;
    if (!result)
        return NULL;
    for (size_t i = 0; i < result->storage->count; i++) {
        double total = reduction == REDUCE_MAX ? -INFINITY : reduction == REDUCE_PRODUCT;
        for (size_t k = 0; k < run; k++) {
            const double value = constant_at(runs, i * run + k);
            total = reduction == REDUCE_MAX       ? fmax(total, value)
                    : reduction == REDUCE_PRODUCT ? total * value
                                                  : total + value;
        }
        constant_set(result, i, reduction == REDUCE_MEAN ? total / (double)run : total);
    }
    inherit(result, constant, true);
    return result;
}
