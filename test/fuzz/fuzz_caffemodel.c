// Caffe's weights, and its mean files.
#include "formats/caffe_model.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    caffe_model_recognise(data, size);
    Error error;
    CaffeModel model;
    if (accepted(caffe_model_parse(data, size, &model, &error), &error)) {
        for (size_t i = 0; i < model.layer_count; i++) {
            const CaffeLayer *layer = &model.layers[i];
            require(strlen(layer->name) <= size);
            for (size_t j = 0; j < layer->blob_count; j++) {
                float *values = floats_for(dims_count(&layer->blobs[j].dims), size);
                caffe_blob_values(&layer->blobs[j], values);
                free(values);
            }
        }
        caffe_model_free(&model);
    }
    Shape shape;
    float *mean = NULL;
    if (accepted(caffe_mean_parse(data, size, &shape, &mean, &error), &error)) {
        require(shape_size(shape) > 0 && shape_size(shape) <= size);
        require(isfinite(mean[shape_size(shape) - 1]));
        free(mean);
    }
    return 0;
}
