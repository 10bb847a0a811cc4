// Arithmetic on constants.
#pragma once

#include "interop/onnx/constant.h"

enum { FOLD_MAX_INPUTS = 3 };

// An element-wise operator. An input that is left out is a NaN.
typedef struct {
    const char *name;
    size_t inputs; // that it must have
    double (*formula)(const double *inputs);
} Fold;

// Mod with `fmod = 1`, whose result has the sign of the dividend.
extern const Fold FOLD_FMOD;

// NULL if the operator is no such one.
const Fold *fold_find(const char *operation);
// Only the inputs past Fold.inputs may be NULL.
const Constant *fold_elements(Importer *importer, const Fold *fold, const Constant *const inputs[FOLD_MAX_INPUTS]);
// For an operator with one input.
const Constant *fold_one(Importer *importer, const char *operation, const Constant *constant);
const Constant *fold_cast(Importer *importer, const Constant *constant, bool integer);
const Constant *fold_concat(Importer *importer, const Constant *const *parts, size_t count, size_t axis, Dims dims);
// The indices are in range.
const Constant *fold_gather(Importer *importer, const Constant *constant, size_t axis, const size_t *indices,
                            size_t count);

typedef enum { REDUCE_MEAN, REDUCE_SUM, REDUCE_MAX, REDUCE_PRODUCT } Reduction;
// Bit i of `axes` stands for axis i, which then has size 1.
const Constant *fold_reduce(Importer *importer, const Constant *constant, unsigned axes, Reduction reduction);
