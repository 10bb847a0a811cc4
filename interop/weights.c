#include "interop/weights.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/log.h"
#include "interop/caffe/weights.h"
#include "interop/leela/leela.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ACCEPTED "give a checkpoint or other safetensors file, a .caffemodel, or Leela Zero weights"

struct WeightsSource {
    char *path;
    WeightsOrigin *origins; // one for each of Weights.tensors
    size_t capacity;
    FILE *stream;
    Safetensors safetensors;
    FileContent content;
    CaffeModel caffe;
    LeelazNet leelaz;
};

static bool fail_not_weights(const char *path, FileType type, Error *error) {
    file_type_error(error, type, "weights",
                    type.kind == KIND_FOLDER ? "name a file in it, such as a run's best.safetensors" : ACCEPTED);
    return fail_within(error, "%s", path);
}

bool weights_kind(const char *path, WeightsKind *kind, Error *error) {
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail_file(error, path, "open", errno);
    char start[4096] = "";
    const size_t size = fread(start, 1, sizeof start - 1, stream);
    const int cause = ferror(stream) ? errno : 0;
    fclose(stream);
    const FileType type = file_type(path);
    if (cause && cause != EISDIR)
        return fail_file(error, path, "read", cause);
    if (safetensors_recognise(start, size))
        *kind = WEIGHTS_SAFETENSORS;
    else if (type.kind != KIND_LEELA_DEBUG && leelaz_file_version(path))
        *kind = WEIGHTS_LEELAZ;
    else if (type.kind == KIND_CAFFE_MODEL ? !type.gzipped
                                           : type.kind == KIND_UNKNOWN && caffe_model_recognise(start, size))
        *kind = WEIGHTS_CAFFE;
    else
        return fail_not_weights(path, type, error);
    return true;
}

bool weights_complete_config(const char *path, Config *config, Error *error) {
    const int version = leelaz_file_version(path);
    if (version && config->section_count == 0) {
        char *text = leela_import(path, error);
        const bool done = text && config_parse(config, text, strlen(text), path, error);
        free(text);
        return done;
    }
    if (version != 2 || config_value(config_section(config, "data"), "value_for"))
        return true;
    log_info("%s is of version 2, which predicts Black's value: using value_for = black", path);
    return config_set(config, "data", "value_for", "black", error);
}

bool weights_add(Weights *weights, const char *prefix, const char *suffix, Dims dims, WeightsOrigin origin,
                 Error *error) {
    struct WeightsSource *source = weights->source;
    if (weights->count == source->capacity) {
        source->capacity = 2 * source->capacity + 64;
        WeightsTensor *tensors = realloc(weights->tensors, source->capacity * sizeof *tensors);
        if (tensors)
            weights->tensors = tensors;
        WeightsOrigin *origins = realloc(source->origins, source->capacity * sizeof *origins);
        if (origins)
            source->origins = origins;
        if (!tensors || !origins)
            return fail_memory(error);
    }
    char *name;
    if (asprintf(&name, "%s%s%s", prefix, suffix ? "." : "", suffix ? suffix : "") < 0)
        return fail_memory(error);
    source->origins[weights->count] = origin;
    weights->tensors[weights->count++] = (WeightsTensor){name, dims};
    return true;
}

bool weights_add_role(Weights *weights, const Layer *layer, TensorRole role, Dims dims, WeightsOrigin origin,
                      Error *error) {
    return weights_add(weights, layer->name, tensor_role_names[role], dims, origin, error);
}

static bool open_safetensors(Weights *weights, const char *path, Error *error) {
    struct WeightsSource *source = weights->source;
    source->stream = fopen(path, "rb");
    if (!source->stream)
        return fail_file(error, path, "open", errno);
    if (!safetensors_open(&source->safetensors, source->stream, error))
        return fail_within(error, "%s", path);
    weights->safetensors = &source->safetensors;
    for (size_t i = 0; i < source->safetensors.tensor_count; i++) {
        const SafeTensor *tensor = &source->safetensors.tensors[i];
        if (strncmp(tensor->name, "optimizer.", strlen("optimizer.")) == 0 ||
            path_ends_with(tensor->name, ".num_batches_tracked"))
            continue;
        if (!weights_add(weights, tensor->name, NULL, tensor->dims, (WeightsOrigin){.stored = tensor}, error))
            return false;
    }
    return true;
}

static bool open_source(Weights *weights, const char *path, const Net *net, Error *error) {
    struct WeightsSource *source = weights->source;
    if (weights->kind == WEIGHTS_SAFETENSORS)
        return open_safetensors(weights, path, error);
    if (weights->kind == WEIGHTS_LEELAZ)
        return leelaz_read(path, &source->leelaz, error) &&
               (leela_list_weights(weights, &source->leelaz, net, error) || fail_within(error, "%s", path));
    if (!file_read(path, INT32_MAX, &source->content, error))
        return false;
    if (!caffe_model_parse(source->content.data, source->content.size, &source->caffe, error))
        return fail_within(error, "%s", path);
    weights->caffe_name = source->caffe.name;
    return caffe_list_weights(weights, &source->caffe, net, error) || fail_within(error, "%s", path);
}

bool weights_open(Weights *weights, const char *path, const Net *net, Error *error) {
    *weights = (Weights){0};
    if (!weights_kind(path, &weights->kind, error))
        return false;
    weights->source = calloc(1, sizeof *weights->source);
    if (!weights->source)
        return fail_memory(error);
    weights->source->path = strdup(path);
    if (weights->source->path ? open_source(weights, path, net, error) : fail_memory(error))
        return true;
    weights_close(weights);
    return false;
}

const WeightsTensor *weights_find(const Weights *weights, const char *name) {
    for (size_t i = 0; i < weights->count; i++)
        if (strcmp(weights->tensors[i].name, name) == 0)
            return &weights->tensors[i];
    return NULL;
}

bool weights_read(const Weights *weights, const WeightsTensor *tensor, float *values, Error *error) {
    const WeightsOrigin *origin = &weights->source->origins[tensor - weights->tensors];
    const size_t count = dims_count(&tensor->dims);
    if (origin->stored) {
        if (!safetensors_read_floats(weights->safetensors, origin->stored, values, error))
            return fail_within(error, "%s", weights->source->path);
    } else if (origin->values) {
        memcpy(values, origin->values, count * sizeof(float));
    } else {
        if (origin->blob)
            caffe_blob_values(origin->blob, values);
        for (size_t i = 0; i < count; i++)
            values[i] = origin->blob ? values[i] * origin->factor : origin->factor;
    }
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return fail_input(error, "%s: value %zu of %s is not finite; use weights from before that run diverged",
                              weights->source->path, i, tensor->name);
    return true;
}

void weights_close(Weights *weights) {
    for (size_t i = 0; i < weights->count; i++)
        free((char *)weights->tensors[i].name);
    free(weights->tensors);
    struct WeightsSource *source = weights->source;
    if (source) {
        safetensors_close(&source->safetensors);
        if (source->stream)
            fclose(source->stream);
        caffe_model_free(&source->caffe);
        free(source->content.data);
        free(source->leelaz.values);
        free(source->origins);
        free(source->path);
        free(source);
    }
    *weights = (Weights){0};
}
