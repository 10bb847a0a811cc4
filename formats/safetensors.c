#include "formats/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define METADATA_KEY "__metadata__"
#define HEX_SUFFIX ".hex"
#define COPY_AGAIN "; copy the file again"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 };

static const char *const DTYPE_NAMES[DTYPE_OTHER] = {
    [DTYPE_F32] = "F32", [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16", [DTYPE_F64] = "F64",
    [DTYPE_I64] = "I64", [DTYPE_I32] = "I32", [DTYPE_U8] = "U8",
};

bool safetensors_recognise(const void *start, size_t size) {
    const uint8_t *bytes = start;
    if (size <= LENGTH_BYTES)
        return false;
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    return length <= UINT32_MAX && (bytes[LENGTH_BYTES] == '{' || bytes[LENGTH_BYTES] == ' ');
}

static bool read_at(FILE *stream, uint64_t offset, void *bytes, size_t size, Error *error) {
    if (size == 0 || (fseeko(stream, (off_t)offset, SEEK_SET) == 0 && fread(bytes, 1, size, stream) == size))
        return true;
    if (feof(stream))
        return fail_input(error, "the safetensors file is cut short" COPY_AGAIN);
    return fail_machine(error, "cannot read: %s; check the disk", strerror(errno));
}

static bool parse_count(const json_t *number, uint64_t *count) {
    *count = (uint64_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

static bool parse_tensor(const json_t *entry, uint64_t data_start, SafeTensor *tensor) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape"), *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin, end;
    if (!dtype || !json_is_array(shape) || json_array_size(offsets) != 2 ||
        !parse_count(json_array_get(offsets, 0), &begin) || !parse_count(json_array_get(offsets, 1), &end) ||
        end < begin)
        return false;
    for (size_t i = 0; i < json_array_size(shape); i++) {
        uint64_t size;
        if (!parse_count(json_array_get(shape, i), &size))
            return false;
        size_t *const last = &tensor->dims.sizes[MAX_RANK - 1];
        if (i < MAX_RANK)
            tensor->dims.sizes[tensor->dims.rank++] = (size_t)size;
        else if (__builtin_mul_overflow(*last, size, last))
            return false;
    }
    while (tensor->dtype < DTYPE_OTHER && strcmp(dtype, DTYPE_NAMES[tensor->dtype]) != 0)
        tensor->dtype++;
    tensor->offset = data_start + begin;
    tensor->bytes = end - begin;
    if (tensor->dtype == DTYPE_OTHER)
        return true;
    const size_t width = dtype_bytes(tensor->dtype);
    return tensor->bytes % width == 0 && tensor->bytes / width == dims_count(&tensor->dims);
}

static int compare_places(const void *left, const void *right) {
    const SafeTensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool parse_tensors(Safetensors *file, uint64_t data_start, uint64_t file_size, Error *error) {
    file->tensors = calloc(json_object_size(file->header) + 1, sizeof *file->tensors);
    if (!file->tensors)
        return fail_memory(error);
    const char *name;
    json_t *entry;
    json_object_foreach(file->header, name, entry) {
        if (strcmp(name, METADATA_KEY) == 0)
            continue;
        SafeTensor *tensor = &file->tensors[file->tensor_count++];
        tensor->name = name;
        if (!parse_tensor(entry, data_start, tensor))
            return fail_input(error, "tensor %s: its dtype, shape and data_offsets do not agree" COPY_AGAIN, name);
    }
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, compare_places);
    uint64_t end = data_start;
    for (size_t i = 0; i < file->tensor_count; i++) {
        if (file->tensors[i].offset != end)
            return fail_input(error, "tensor %s: its data leaves a gap or overlaps" COPY_AGAIN, file->tensors[i].name);
        end += file->tensors[i].bytes;
    }
    if (end != file_size)
        return fail_input(error, "the safetensors file %s: it has %" PRIu64 " bytes instead of %" PRIu64 COPY_AGAIN,
                          end > file_size ? "is cut short" : "is too long", file_size, end);
    return true;
}

// Puts the bytes that the string's hex digits stand for in their place.
static bool decode_hex(json_t *string) {
    const char *digits = json_string_value(string);
    const size_t size = json_string_length(string) / 2;
    char *bytes = malloc(size + 1);
    if (!bytes)
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)strtoul((const char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    const bool done = json_string_setn_nocheck(string, bytes, size) == 0;
    free(bytes);
    return done;
}

// Replaces the header's metadata by a copy in which hex values are decoded.
static bool parse_metadata(Safetensors *file, Error *error) {
    json_t *stored = json_object_get(file->header, METADATA_KEY), *decoded = json_object(), *value;
    file->metadata = calloc(json_object_size(stored) + 1, sizeof *file->metadata);
    bool done = decoded && file->metadata;
    const char *key;
    json_object_foreach(stored, key, value) {
        if (!json_is_string(value)) {
            json_decref(decoded);
            return fail_input(error, "metadata %s is not a string" COPY_AGAIN, key);
        }
        const size_t length = strlen(key), stem = length - min_size(length, strlen(HEX_SUFFIX));
        const bool hex = strcmp(key + stem, HEX_SUFFIX) == 0;
        done = done && (!hex || decode_hex(value)) && json_object_setn(decoded, key, hex ? stem : length, value) == 0;
    }
    if (json_object_set_new(file->header, METADATA_KEY, decoded) != 0 || !done)
        return fail_memory(error);
    json_object_foreach(decoded, key, value) {
        file->metadata[file->metadata_count++] = (SafeMetadata){key, json_string_value(value)};
    }
    return true;
}

// Neither a C string nor a key of Jansson's can hold a NUL, so each becomes the replacement character.
static void replace_nuls(char *json, size_t length) {
    static const char nul[] = {'\\', 'u', '0', '0', '0', '0'}, replacement[] = {'\\', 'u', 'f', 'f', 'f', 'd'};
    for (size_t at = 0; at + sizeof nul <= length; at += json[at] == '\\' ? 2 : 1)
        if (memcmp(json + at, nul, sizeof nul) == 0)
            memcpy(json + at, replacement, sizeof replacement);
}

static bool parse_header(Safetensors *file, Error *error) {
    const off_t size = fseeko(file->stream, 0, SEEK_END) == 0 ? ftello(file->stream) : -1;
    if (size < 0)
        return fail_input(error, "cannot seek: %s; give a regular file", strerror(errno));
    uint8_t start[LENGTH_BYTES + 1];
    if ((size_t)size >= sizeof start && !read_at(file->stream, 0, start, sizeof start, error))
        return false;
    if ((size_t)size < sizeof start || !safetensors_recognise(start, sizeof start))
        return fail_input(error, "not a safetensors file, or cut short" COPY_AGAIN);
    uint64_t length;
    memcpy(&length, start, sizeof length);
    if (length > (uint64_t)size - LENGTH_BYTES || length > MAX_HEADER_BYTES)
        return fail_input(error, "the safetensors file is cut short within its header, or damaged" COPY_AGAIN);
    char *text = malloc(length + 1);
    if (!text)
        return fail_memory(error);
    json_error_t cause;
    const bool read = read_at(file->stream, LENGTH_BYTES, text, length, error);
    replace_nuls(text, read ? length : 0);
    file->header = read ? json_loadb(text, length, JSON_REJECT_DUPLICATES, &cause) : NULL;
    free(text);
    if (!read)
        return false;
    if (!json_is_object(file->header))
        return fail_input(error, "the safetensors header is damaged (%s)" COPY_AGAIN, cause.text);
    return parse_tensors(file, LENGTH_BYTES + length, (uint64_t)size, error) && parse_metadata(file, error);
}

bool safetensors_open(Safetensors *file, FILE *stream, Error *error) {
    *file = (Safetensors){.stream = stream};
    if (parse_header(file, error))
        return true;
    safetensors_close(file);
    return false;
}

void safetensors_close(Safetensors *file) {
    free(file->tensors);
    free(file->metadata);
    json_decref(file->header);
    *file = (Safetensors){0};
}

const SafeTensor *safetensors_find(const Safetensors *file, const char *name) {
    for (size_t i = 0; i < file->tensor_count; i++)
        if (strcmp(file->tensors[i].name, name) == 0)
            return &file->tensors[i];
    return NULL;
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, METADATA_KEY), key));
}

bool safetensors_read_bytes(const Safetensors *file, const SafeTensor *tensor, uint64_t start, void *bytes, size_t size,
                            Error *error) {
    return read_at(file->stream, tensor->offset + start, bytes, size, error);
}

bool safetensors_read_floats(const Safetensors *file, const SafeTensor *tensor, float *values, Error *error) {
    if (tensor->dtype == DTYPE_OTHER)
        return fail_input(error, "tensor %s has a dtype that ctrain does not read; save it as F32", tensor->name);
    if (tensor->dtype == DTYPE_F32)
        return safetensors_read_bytes(file, tensor, 0, values, tensor->bytes, error);
    uint8_t piece[16384];
    for (uint64_t start = 0; start < tensor->bytes; start += sizeof piece) {
        const size_t size = min_size(sizeof piece, tensor->bytes - start);
        if (!safetensors_read_bytes(file, tensor, start, piece, size, error))
            return false;
        for (size_t at = 0; at < size; at += dtype_bytes(tensor->dtype))
            *values++ = (float)dtype_value(tensor->dtype, piece + at);
    }
    return true;
}

static bool put_metadata(json_t *object, SafeMetadata entry) {
    if (json_object_set_new(object, entry.key, json_string(entry.value)) == 0)
        return true;
    const size_t size = strlen(entry.value);
    char *digits = calloc(2 * size + 1, 1), key[256];
    if (!digits)
        return false;
    for (size_t i = 0; i < size; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)entry.value[i]);
    snprintf(key, sizeof key, "%s" HEX_SUFFIX, entry.key);
    const bool done = json_object_set_new(object, key, json_string(digits)) == 0;
    free(digits);
    return done;
}

static bool put_tensors(json_t *header, const SafeTensor *tensors, size_t count, Error *error) {
    json_int_t offset = 0;
    for (const SafeTensor *tensor = tensors; tensor < tensors + count; tensor++) {
        if (json_object_get(header, tensor->name))
            return fail_input(error, "two tensors are named %s; rename one of their layers", tensor->name);
        json_t *shape = json_array();
        for (size_t i = 0; i < tensor->dims.rank; i++)
            json_array_append_new(shape, json_integer((json_int_t)tensor->dims.sizes[i]));
        const json_int_t end = offset + (json_int_t)(dims_count(&tensor->dims) * dtype_bytes(tensor->dtype));
        json_t *entry = json_pack("{s:s, s:o, s:[I,I]}", "dtype", DTYPE_NAMES[tensor->dtype], "shape", shape,
                                  "data_offsets", offset, end);
        if (!entry)
            return fail_memory(error);
        if (json_object_set_new(header, tensor->name, entry) != 0)
            return fail_input(error, "the tensor name %s is not UTF-8; save the config as UTF-8", tensor->name);
        offset = end;
    }
    return true;
}

bool safetensors_write_header(FILE *stream, const SafeTensor *tensors, size_t tensor_count,
                              const SafeMetadata *metadata, size_t metadata_count, Error *error) {
    json_t *header = json_pack("{s:{}}", METADATA_KEY);
    bool done = header != NULL;
    for (size_t i = 0; done && i < metadata_count; i++)
        done = put_metadata(json_object_get(header, METADATA_KEY), metadata[i]);
    done = (done || fail_memory(error)) && put_tensors(header, tensors, tensor_count, error);
    char *text = done ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!text)
        return done && fail_memory(error);
    const uint64_t length = round_up(strlen(text), LENGTH_BYTES);
    fwrite(&length, sizeof length, 1, stream);
    fprintf(stream, "%-*s", (int)length, text);
    free(text);
    return true;
}
