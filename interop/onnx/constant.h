// A value of the graph that does not depend on the data: weights, and the sizes that nodes compute.
// It is a strided window on some storage, so a reshaped or transposed weight stays in its file until it is written.
#pragma once

#include "interop/onnx/importer.h"

typedef struct {
    size_t count;
    bool integer;
    void *values;             // doubles if `integer`, else floats; NULL until they are read
    const OnnxTensor *source; // or NULL
    const char *path;         // of the second file that holds the source, or NULL
} Storage;

// Each filter is to be shifted to a mean of 0, divided by sqrt(its variance + epsilon), and multiplied by its gain.
typedef struct {
    size_t filters;
    const struct Constant *gain; // or NULL
    double epsilon;
} Standardisation;

typedef struct Constant {
    Dims dims;
    Storage *storage;
    size_t offset, strides[MAX_RANK]; // in values; a stride that goes backwards wraps around
    const char *name;                 // of the tensor that it was made from, or ""
    bool literal;                     // it comes from the model's code, and was never a parameter
    bool declared;                    // the file says that it is a parameter, or was made of one
    bool computed;                    // by arithmetic on parameters
    // If that arithmetic was only a product with a literal number: the parameter, and the number.
    const struct Constant *unscaled;
    double factor;
    const Standardisation *standardisation; // or NULL; only a Reshape and a Conv accept one
} Constant;

static inline size_t constant_count(const Constant *constant) {
    return dims_count(&constant->dims);
}

Constant *constant_stored(Importer *importer, const OnnxTensor *tensor, const char *name, bool literal);
// A literal of zeros, for constant_set to fill.
Constant *constant_new(Importer *importer, Dims dims, bool integer);
void constant_set(Constant *constant, size_t index, double value);
const Constant *constant_of_numbers(Importer *importer, Dims dims, const double *numbers, bool integer);
// The same values, to give another name or origin.
Constant *constant_copy(Importer *importer, const Constant *constant);

// Reads its values, and counts a loop over them as work. Call it before constant_at, which takes a row-major index.
const Constant *constant_load(Importer *importer, const Constant *constant);
double constant_at(const Constant *constant, size_t index);
bool constant_is_all(Importer *importer, const Constant *constant, double value);
// Whether each index of the axis has the same values. It must have some.
bool constant_repeats(Importer *importer, const Constant *constant, size_t axis);

// The caller has checked the arguments of these against its dims.
const Constant *constant_reshape(Importer *importer, const Constant *constant, Dims dims);
const Constant *constant_transpose(Importer *importer, const Constant *constant, const size_t *order);
const Constant *constant_slice(Importer *importer, const Constant *constant, size_t axis, size_t first, size_t count,
                               int64_t step);
const Constant *constant_expand(Importer *importer, const Constant *constant, Dims dims);

// Writes its values as floats, and refuses any that is not finite. What it has to read for that is freed again.
bool constant_write(Importer *importer, const Constant *constant, FILE *stream);
// The sum of |value|, which keeps no memory either.
double constant_absolute_sum(Importer *importer, const Constant *constant);

// NumPy's rule. Refuses dims that do not go together.
bool broadcast_dims(Importer *importer, Dims a, Dims b, Dims *result);
// With axes of size 1 put before it.
Dims dims_of_rank(Dims dims, size_t rank);
