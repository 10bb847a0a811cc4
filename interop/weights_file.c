#include "interop/weights_file.h"

#include "base/file_kind.h"
#include "base/log.h"
#include "formats/leelaz.h"
#include "interop/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ACCEPTED "give a checkpoint or other safetensors file, a .caffemodel, or Leela Zero weights"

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
        char *text = leela_format.import(path, ".", error);
        const bool done = text && config_parse(config, text, strlen(text), path, error);
        free(text);
        return done;
    }
    if (version != 2 || config_value(config_section(config, "data"), "value_for"))
        return true;
    log_info("%s is of version 2, which predicts Black's value: using value_for = black", path);
    return config_set(config, "data", "value_for", "black", error);
}

static bool list_safetensors(Weights *weights, Error *error) {
    if (!(weights->stream = fopen(weights->path, "rb")))
        return fail_file(error, weights->path, "open", errno);
    if (!(weights->safetensors = calloc(1, sizeof *weights->safetensors)))
        return fail_memory(error);
    if (!safetensors_open(weights->safetensors, weights->stream, error))
        return fail_within(error, "%s", weights->path);
    for (size_t i = 0; i < weights->safetensors->tensor_count; i++) {
        const SafeTensor *tensor = &weights->safetensors->tensors[i];
        if (strncmp(tensor->name, "optimizer.", strlen("optimizer.")) == 0 ||
            path_ends_with(tensor->name, ".num_batches_tracked"))
            continue;
        if (!weights_add(weights, tensor->name, NULL, tensor->dims, (WeightsOrigin){.stored = tensor}, error))
            return false;
    }
    return true;
}

bool weights_open(Weights *weights, const char *path, const Net *net, Error *error) {
    static const InteropFormat *const formats[] = {[WEIGHTS_CAFFE] = &caffe_format, [WEIGHTS_LEELAZ] = &leela_format};
    *weights = (Weights){.path = strdup(path)};
    bool opened = weights->path ? weights_kind(path, &weights->kind, error) : fail_memory(error);
    const InteropFormat *format = formats[weights->kind];
    opened = opened && (format ? format->list_weights(weights, net, error) : list_safetensors(weights, error));
    if (!opened)
        weights_close(weights);
    return opened;
}
