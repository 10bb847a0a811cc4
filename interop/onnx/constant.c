#include "interop/onnx/constant.h"

#include "base/file.h"
#include "formats/onnx_tensor.h"

#include <errno.h>
#include <math.h>

Dims dims_of_rank(Dims dims, size_t rank) {
    Dims result = {.rank = rank};
    for (size_t axis = 0; axis < rank; axis++)
        result.sizes[axis] = axis + dims.rank < rank ? 1 : dims.sizes[axis + dims.rank - rank];
    return result;
}

bool broadcast_dims(Importer *importer, Dims a, Dims b, Dims *result) {
    const size_t rank = max_size(a.rank, b.rank);
    const Dims other = dims_of_rank(b, rank);
    *result = dims_of_rank(a, rank);
    for (size_t axis = 0; axis < rank; axis++)
        if (result->sizes[axis] == 1)
            result->sizes[axis] = other.sizes[axis];
        else if (other.sizes[axis] != 1 && other.sizes[axis] != result->sizes[axis])
            return importer_refuse(importer, "the shapes %s and %s do not go together", dims_format(&a).text,
                                   dims_format(&b).text);
    return true;
}

static void set_row_major(Constant *constant, Dims dims) {
    constant->dims = dims;
    for (size_t axis = dims.rank, stride = 1; axis-- > 0; stride *= dims.sizes[axis])
        constant->strides[axis] = stride;
}

static Constant *over_new_storage(Importer *importer, Dims dims, bool integer) {
    Constant *constant = importer_allocate(importer, 1, sizeof *constant);
    if (!constant || !(constant->storage = importer_allocate(importer, 1, sizeof(Storage))))
        return NULL;
    *constant->storage = (Storage){.count = dims_count(&dims), .integer = integer};
    constant->name = "";
    set_row_major(constant, dims);
    return constant;
}

// A second file is an input too. Tensors may overlap in it, so they add no more than its size to the limits.
static const char *find_other_file(Importer *importer, const OnnxTensor *tensor) {
    size_t file_bytes = 0;
    char *found = onnx_tensor_path(tensor, importer->job->path, &file_bytes, importer->error);
    const char *path = importer_check(importer, found) ? importer_print(importer, "%s", found) : NULL;
    free(found);
    size_t *counted =
        path ? importer_entry(importer, &importer->other_files, path, strlen(path), sizeof *counted) : NULL;
    if (!counted)
        return NULL;
    const size_t bytes = min_size(*counted + tensor->bytes, max_size(*counted, file_bytes));
    importer->stored_bytes += bytes - *counted;
    *counted = bytes;
    const char *const outputs[] = {importer->job->config_path, importer->job->weights_path};
    for (size_t i = 0; i < LENGTH(outputs); i++)
        if (outputs[i] && path_is_same(outputs[i], path))
            return importer_refuse(importer, "writing %s would replace the model's own weights; give another name",
                                   outputs[i]);
    return path;
}

Constant *constant_stored(Importer *importer, const OnnxTensor *tensor, const char *name, bool literal) {
    if (tensor->dtype == DTYPE_OTHER)
        return importer_refuse(importer,
                               "the tensor \"%.200s\" is of a type that ctrain does not read; export the model "
                               "in float32, without quantisation",
                               name);
    Constant *constant = over_new_storage(importer, tensor->dims, dtype_is_integer(tensor->dtype));
    if (!constant || (tensor->location && !(constant->storage->path = find_other_file(importer, tensor))))
        return NULL;
    importer->stored_bytes += tensor->location ? 0 : tensor->bytes;
    importer->has_half_precision |= tensor->dtype == DTYPE_F16 || tensor->dtype == DTYPE_BF16;
    constant->storage->source = tensor;
    constant->name = name;
    constant->literal = literal || constant->storage->integer;
    return constant;
}

static size_t value_bytes(const Storage *storage) {
    return storage->integer ? sizeof(double) : sizeof(float);
}

Constant *constant_new(Importer *importer, Dims dims, bool integer) {
    Constant *constant = over_new_storage(importer, dims, integer);
    Storage *storage = constant ? constant->storage : NULL;
    if (!storage || !importer_spend(importer, storage->count) ||
        !(storage->values = importer_allocate(importer, storage->count, value_bytes(storage))))
        return NULL;
    constant->literal = true;
    return constant;
}

void constant_set(Constant *constant, size_t index, double value) {
    if (constant->storage->integer)
        ((double *)constant->storage->values)[index] = trunc(value);
    else
        ((float *)constant->storage->values)[index] = (float)value;
}

const Constant *constant_of_numbers(Importer *importer, Dims dims, const double *numbers, bool integer) {
    Constant *constant = constant_new(importer, dims, integer);
    for (size_t i = 0; constant && i < constant->storage->count; i++)
        constant_set(constant, i, numbers[i]);
    return constant;
}

Constant *constant_copy(Importer *importer, const Constant *constant) {
    Constant *copy = constant ? importer_allocate(importer, 1, sizeof *copy) : NULL;
    if (copy)
        *copy = *constant;
    return copy;
}

static bool read_storage(Importer *importer, const Storage *storage, void *values) {
    if (!values || !importer_spend(importer, storage->count))
        return false;
    FILE *stream = storage->path ? fopen(storage->path, "rbe") : importer->model->stream;
    const bool done = stream ? onnx_tensor_read(storage->source, stream, values, importer->error)
                             : fail_file(importer->error, storage->path, "open", errno);
    if (stream && storage->path)
        fclose(stream);
    return importer_check(importer, done);
}

const Constant *constant_load(Importer *importer, const Constant *constant) {
    if (!constant || !importer_spend(importer, constant_count(constant)))
        return NULL;
    Storage *storage = constant->storage;
    void *values = storage->values ? NULL : importer_allocate(importer, storage->count, value_bytes(storage));
    if (values && read_storage(importer, storage, values))
        storage->values = values;
    return storage->values ? constant : NULL;
}

static double stored_value(const Storage *storage, size_t at) {
    return storage->integer ? ((const double *)storage->values)[at] : ((const float *)storage->values)[at];
}

static size_t place_of(const Constant *constant, size_t index) {
    size_t at = constant->offset;
    for (size_t axis = constant->dims.rank; index && axis-- > 0; index /= constant->dims.sizes[axis])
        at += index % constant->dims.sizes[axis] * constant->strides[axis];
    return at;
}

double constant_at(const Constant *constant, size_t index) {
    return stored_value(constant->storage, place_of(constant, index));
}

bool constant_is_all(Importer *importer, const Constant *constant, double value) {
    if (!constant_load(importer, constant))
        return false;
    for (size_t i = 0, count = constant_count(constant); i < count; i++)
        if (constant_at(constant, i) != value)
            return false;
    return true;
}

// How many of the last values lie at even steps, and that step.
static size_t last_run(const Constant *constant, size_t *step) {
    size_t length = 1;
    *step = 1;
    for (size_t axis = constant->dims.rank; axis-- > 0; length *= constant->dims.sizes[axis])
        if (length == 1)
            *step = constant->strides[axis];
        else if (constant->dims.sizes[axis] != 1 && constant->strides[axis] != *step * length)
            break;
    return length;
}

// Succeeds if only axes of size 1 come or go.
static bool keep_strides(const Constant *from, Constant *to) {
    for (size_t axis = 0, old = 0; axis < to->dims.rank; axis++) {
        while (old < from->dims.rank && from->dims.sizes[old] == 1)
            old++;
        if (to->dims.sizes[axis] != 1 && (old == from->dims.rank || from->dims.sizes[old] != to->dims.sizes[axis]))
            return false;
        to->strides[axis] = to->dims.sizes[axis] == 1 ? 0 : from->strides[old++];
    }
    return true;
}

const Constant *constant_reshape(Importer *importer, const Constant *constant, Dims dims) {
    Constant *result = constant_copy(importer, constant);
    if (!result)
        return NULL;
    result->dims = dims;
    if (keep_strides(constant, result))
        return result;
    set_row_major(result, dims);
    size_t step;
    if (last_run(constant, &step) == constant_count(constant)) {
        for (size_t axis = 0; axis < dims.rank; axis++)
            result->strides[axis] *= step;
        return result;
    }
    Constant *packed =
        constant_load(importer, constant) ? constant_new(importer, dims, constant->storage->integer) : NULL;
    if (!packed)
        return NULL;
    for (size_t i = 0; i < packed->storage->count; i++)
        constant_set(packed, i, constant_at(constant, i));
    result->storage = packed->storage;
    result->offset = 0;
    return result;
}

// A window of other values, or in another order, is no longer a parameter times a number.
static Constant *copy_to_move(Importer *importer, const Constant *constant) {
    Constant *copy = constant_copy(importer, constant);
    if (copy)
        copy->unscaled = NULL;
    return copy;
}

const Constant *constant_transpose(Importer *importer, const Constant *constant, const size_t *order) {
    Constant *result = copy_to_move(importer, constant);
    for (size_t axis = 0; result && axis < result->dims.rank; axis++) {
        result->dims.sizes[axis] = constant->dims.sizes[order[axis]];
        result->strides[axis] = constant->strides[order[axis]];
    }
    return result;
}

const Constant *constant_slice(Importer *importer, const Constant *constant, size_t axis, size_t first, size_t count,
                               int64_t step) {
    Constant *result = copy_to_move(importer, constant);
    if (!result)
        return NULL;
    result->offset += first * result->strides[axis];
    result->strides[axis] *= (size_t)step;
    result->dims.sizes[axis] = count;
    return result;
}

const Constant *constant_expand(Importer *importer, const Constant *constant, Dims dims) {
    if (constant && dims_count(&dims) > ONNX_MAX_VALUES)
        return importer_refuse(importer, "makes a tensor of %s, which is too large", dims_format(&dims).text);
    Constant *result =
        constant ? copy_to_move(importer, constant_reshape(importer, constant, dims_of_rank(constant->dims, dims.rank)))
                 : NULL;
    for (size_t axis = 0; result && axis < dims.rank; axis++) {
        result->strides[axis] *= result->dims.sizes[axis] == dims.sizes[axis];
        result->dims.sizes[axis] = dims.sizes[axis];
    }
    return result;
}

bool constant_repeats(Importer *importer, const Constant *constant, size_t axis) {
    const Constant *first = constant_load(
        importer, constant_expand(importer, constant_slice(importer, constant, axis, 0, 1, 1), constant->dims));
    for (size_t i = 0, count = constant_count(constant); first && i < count; i++)
        if (constant_at(constant, i) != constant_at(first, i))
            return false;
    return first;
}

static bool write_values(const Constant *constant, const Storage *storage, FILE *stream) {
    float piece[4096];
    size_t step;
    const size_t count = constant_count(constant), run = last_run(constant, &step);
    for (size_t done = 0, size; done < count; done += size) {
        size = min_size(LENGTH(piece), run - done % run);
        bool finite = true;
        for (size_t i = 0, at = place_of(constant, done); i < size; i++, at += step) {
            piece[i] = (float)stored_value(storage, at);
            finite &= isfinite(piece[i]) != 0;
        }
        if (!finite)
            return false;
        fwrite(piece, sizeof *piece, size, stream);
    }
    return true;
}

// Copies the constant's storage for one pass over its values. Returns the memory to free, if it had to read them.
static void *borrow_values(Importer *importer, const Constant *constant, Storage *storage) {
    *storage = *constant->storage;
    if (!importer_spend(importer, constant_count(constant)) || storage->values)
        return NULL;
    storage->values = allocated_or_fail(malloc(storage->count * value_bytes(storage) + 1), importer->error);
    importer_check(importer, read_storage(importer, storage, storage->values));
    return storage->values;
}

bool constant_write(Importer *importer, const Constant *constant, FILE *stream) {
    Storage storage;
    void *own = borrow_values(importer, constant, &storage);
    if (!importer->failed && !write_values(constant, &storage, stream))
        importer_refuse(importer,
                        "the tensor \"%.200s\" holds an infinity or a NaN, so the model is damaged or has "
                        "diverged; export sound weights",
                        constant->name);
    free(own);
    return !importer->failed;
}

double constant_absolute_sum(Importer *importer, const Constant *constant) {
    Storage storage;
    void *own = borrow_values(importer, constant, &storage);
    size_t step;
    const size_t count = constant_count(constant), run = last_run(constant, &step);
    double sum = 0;
    for (size_t done = 0; !importer->failed && done < count; done += run)
        for (size_t i = 0, at = place_of(constant, done); i < run; i++, at += step)
            sum += fabs(stored_value(&storage, at));
    free(own);
    return sum;
}
