// compare_caffemodels START EXPECTED ACTUAL
// How far ACTUAL is from EXPECTED, as JSON.
#include "base/file.h"
#include "formats/caffe_model.h"
#include "test/tools/weight_distance.h"

#include <stdlib.h>
#include <string.h>

static const CaffeLayer *find_layer(const CaffeModel *model, const char *name) {
    for (size_t i = 0; i < model->layer_count; i++)
        if (strcmp(model->layers[i].name, name) == 0)
            return &model->layers[i];
    return NULL;
}

static bool compare_blob(const CaffeModel *models, const CaffeLayer *expected, size_t index, Worst *worst) {
    const size_t count = dims_count(&expected->blobs[index].dims);
    float *values = calloc(FILES * count, sizeof *values);
    for (size_t file = 0; file < FILES; file++) {
        const CaffeLayer *layer = find_layer(&models[file], expected->name);
        if (!values || !layer || layer->blob_count != expected->blob_count ||
            !dims_equal(&layer->blobs[index].dims, &expected->blobs[index].dims)) {
            free(values);
            return false;
        }
        caffe_blob_values(&layer->blobs[index], values + file * count);
    }
    const bool finite = worst_note(worst, expected->name, values, count);
    free(values);
    return finite;
}

int main(int argc, char **argv) {
    FileContent contents[FILES] = {0};
    CaffeModel models[FILES] = {0};
    Error error = {.message = "usage: compare_caffemodels START EXPECTED ACTUAL"};
    bool ok = argc == 1 + FILES;
    for (size_t i = 0; ok && i < FILES; i++)
        ok = file_read(argv[1 + i], INT32_MAX, &contents[i], &error) &&
             caffe_model_parse(contents[i].data, contents[i].size, &models[i], &error);
    Worst worst = {.layer = ""};
    for (size_t i = 0; ok && i < models[EXPECTED].layer_count; i++) {
        const CaffeLayer *layer = &models[EXPECTED].layers[i];
        for (size_t blob = 0; ok && blob < layer->blob_count; blob++)
            ok =
                compare_blob(models, layer, blob, &worst) || fail_input(&error, "layer %s does not match", layer->name);
    }
    if (ok)
        worst_print(&worst);
    else
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; i < FILES; i++) {
        caffe_model_free(&models[i]);
        free(contents[i].data);
    }
    return !ok;
}
