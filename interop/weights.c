#include "interop/weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool weights_add(Weights *weights, const char *prefix, const char *suffix, Dims dims, WeightsOrigin origin,
                 Error *error) {
    if (weights->count == weights->capacity) {
        weights->capacity = 2 * weights->capacity + 64;
        WeightsTensor *tensors = realloc(weights->tensors, weights->capacity * sizeof *tensors);
        if (!tensors)
            return fail_memory(error);
        weights->tensors = tensors;
    }
    char *name;
    if (asprintf(&name, "%s%s%s", prefix, suffix ? "." : "", suffix ? suffix : "") < 0)
        return fail_memory(error);
    weights->tensors[weights->count++] = (WeightsTensor){name, dims, origin};
    return true;
}

bool weights_add_role(Weights *weights, const Layer *layer, size_t role, Dims dims, WeightsOrigin origin,
                      Error *error) {
    return weights_add(weights, layer->name, layer->type->tensors[role], dims, origin, error);
}

const WeightsTensor *weights_find(const Weights *weights, const char *name) {
    for (size_t i = 0; i < weights->count; i++)
        if (strcmp(weights->tensors[i].name, name) == 0)
            return &weights->tensors[i];
    return NULL;
}

bool weights_read(const Weights *weights, const WeightsTensor *tensor, float *values, Error *error) {
    const WeightsOrigin *origin = &tensor->origin;
    const size_t count = dims_count(&tensor->dims);
    if (origin->stored) {
        if (!safetensors_read_floats(weights->safetensors, origin->stored, values, error))
            return fail_within(error, "%s", weights->path);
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
                              weights->path, i, tensor->name);
    return true;
}

void weights_close(Weights *weights) {
    for (size_t i = 0; i < weights->count; i++)
        free((char *)weights->tensors[i].name);
    free(weights->tensors);
    if (weights->safetensors)
        safetensors_close(weights->safetensors);
    free(weights->safetensors);
    if (weights->stream)
        fclose(weights->stream);
    caffe_model_free(&weights->caffe);
    free(weights->content.data);
    free(weights->path);
    *weights = (Weights){0};
}

// Adam moves a weight by about the learning rate, whatever its gradient's size. So the rate follows the weights' size,
// which differs tenfold between pretraining recipes.
double weights_fine_tuning_rate(double size) {
    const double share = 0.0125, lowest = 2e-5, highest = 3e-3;
    return fmin(fmax(share * size, lowest), highest);
}
