#include "formats/onnx_tensor.h"

#include "base/file.h"
#include "formats/onnx_fields.h"
#include "formats/protobuf.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// Whether a resolved path lies below the folder.
static bool lies_in(const char *path, const char *folder) {
    char *resolved = path_resolve(folder);
    const size_t length = resolved && strcmp(resolved, "/") != 0 ? strlen(resolved) : 0;
    const bool inside = resolved && strncmp(path, resolved, length) == 0 && path[length] == '/';
    free(resolved);
    return inside;
}

static bool check_path(const OnnxTensor *tensor, const char *path, const char *model, const char *real_model,
                       size_t *file_bytes, Error *error) {
    // A model hub's cache makes both files links into one other folder, which then counts as the model's own.
    if (*tensor->location == '/' ||
        !(lies_in(path, path_above(model).text) || lies_in(path, path_above(real_model).text)))
        return fail_input(error,
                          "its weights are in \"%.300s\", outside the model's folder, where ctrain does not read; "
                          "save the model with its weights beside it",
                          tensor->location);
    struct stat status;
    const int cause = stat(path, &status) == 0 ? 0 : errno;
    if (cause || !S_ISREG(status.st_mode))
        return fail_input(error, "its weights are in a second file, \"%.300s\": %s; put that file beside the model",
                          tensor->location, cause ? strerror(cause) : "Not an ordinary file");
    const uint64_t size = *file_bytes = (size_t)status.st_size;
    return (tensor->offset <= size && tensor->bytes <= size - tensor->offset) ||
           fail_input(error,
                      "its weights' file \"%.300s\" ends at %" PRIu64 " bytes, before \"%.200s\" does; copy it again",
                      tensor->location, size, tensor->name);
}

char *onnx_tensor_path(const OnnxTensor *tensor, const char *model_path, size_t *file_bytes, Error *error) {
    char *path = path_resolve(path_below(path_above(model_path).text, tensor->location).text);
    char *real_model = path_resolve(model_path);
    const bool sound =
        path && real_model ? check_path(tensor, path, model_path, real_model, file_bytes, error) : fail_memory(error);
    free(real_model);
    if (sound)
        return path;
    free(path);
    return NULL;
}

static bool read_at(FILE *stream, uint64_t offset, void *bytes, size_t size, Error *error) {
    return (fseeko(stream, (off_t)offset, SEEK_SET) == 0 && fread(bytes, 1, size, stream) == size) ||
           fail_machine(error, "cannot read its weights: %s",
                        ferror(stream) ? strerror(errno) : "the file has just become shorter");
}

static void store(Dtype dtype, const void *bytes, void *values, size_t index) {
    if (dtype_is_integer(dtype))
        ((double *)values)[index] = dtype_value(dtype, bytes);
    else
        ((float *)values)[index] = (float)dtype_value(dtype, bytes);
}

static bool read_array(const OnnxTensor *tensor, FILE *stream, void *values, Error *error) {
    if (tensor->dtype == DTYPE_F32)
        return read_at(stream, tensor->offset, values, tensor->bytes, error);
    uint8_t piece[16384];
    const size_t width = dtype_bytes(tensor->dtype);
    for (uint64_t start = 0; start < tensor->bytes; start += sizeof piece) {
        const size_t size = min_size(sizeof piece, tensor->bytes - start);
        if (!read_at(stream, tensor->offset + start, piece, size, error))
            return false;
        for (size_t at = 0; at < size; at += width)
            store(tensor->dtype, piece + at, values, (start + at) / width);
    }
    return true;
}

// Floats and doubles have fields of their own. Every other type is varints, of which the low bytes are the value's.
static bool decode_fields(const OnnxTensor *tensor, const void *message, void *values) {
    const Dtype dtype = tensor->dtype;
    const uint32_t number = dtype == DTYPE_F32   ? TENSOR_FLOAT_DATA
                            : dtype == DTYPE_F64 ? TENSOR_DOUBLE_DATA
                            : dtype == DTYPE_I64 ? TENSOR_INT64_DATA
                                                 : TENSOR_INT32_DATA;
    const size_t count = dims_count(&tensor->dims), width = dtype_bytes(dtype);
    size_t found = 0;
    ProtoReader reader = proto_reader(message, tensor->bytes);
    for (ProtoField field; proto_next(&reader, &field);) {
        ProtoReader numbers = proto_reader(field.data, field.number == number ? field.size : 0);
        if (dtype == DTYPE_F32 || dtype == DTYPE_F64)
            for (; found < count && (size_t)(numbers.end - numbers.at) >= width; numbers.at += width)
                store(dtype, numbers.at, values, found++);
        else
            for (uint64_t bits; found < count && proto_next_varint(&numbers, &bits);)
                store(dtype, &bits, values, found++);
        if (numbers.at != numbers.end)
            return false;
    }
    return found == count;
}

bool onnx_tensor_read(const OnnxTensor *tensor, FILE *stream, void *values, Error *error) {
    if (tensor->is_array)
        return read_array(tensor, stream, values, error);
    void *message = allocated_or_fail(malloc(tensor->bytes + 1), error);
    const bool done =
        message && read_at(stream, tensor->offset, message, tensor->bytes, error) &&
        (decode_fields(tensor, message, values) ||
         fail_input(error, "the tensor \"%.200s\" does not hold the values of its shape %s; export it again",
                    tensor->name, dims_format(&tensor->dims).text));
    free(message);
    return done;
}
