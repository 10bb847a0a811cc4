#include "interop/onnx/import.h"

#include "base/file.h"
#include "interop/onnx/graph.h"
#include "interop/onnx/names.h"
#include "interop/onnx/print_layers.h"
#include "interop/onnx/print_settings.h"
#include "interop/onnx/resizing.h"

// The weights of a channel mean, which must be in the file for it to fill the net.
static const Constant *mean_weights(Importer *importer, const Draft *layer) {
    const size_t channels = layer->inputs[0]->shape.c;
    const double share = 1 / (double)channels;
    return constant_expand(importer, constant_of_numbers(importer, (Dims){0}, &share, false),
                           (Dims){4, {1, channels, 1, 1}});
}

static bool write_weights(Importer *importer, const Sections *sections, FILE *stream) {
    static const char *const names[DRAFT_TENSORS] = {".weight", ".bias", ".running_mean", ".running_var", ".gain"};
    SafeTensor *tensors = importer_allocate(importer, sections->count * DRAFT_TENSORS, sizeof *tensors);
    const Constant **constants = importer_allocate(importer, sections->count * DRAFT_TENSORS, sizeof(Constant *));
    size_t count = 0;
    for (size_t i = 1; !importer->failed && i < sections->count; i++) {
        const Draft *layer = sections->layers[i];
        for (size_t k = 0; k < DRAFT_TENSORS; k++) {
            const Constant *constant = layer->kind == DRAFT_CHANNEL_MEAN && k == DRAFT_WEIGHT
                                           ? mean_weights(importer, layer)
                                           : layer->tensors[k];
            if (!constant)
                continue;
            constants[count] = constant;
            tensors[count++] = (SafeTensor){
                .name = importer_print(importer, "%s%s", layer->name, has_bare_name(layer) ? "" : names[k]),
                .dims = constant->dims,
                .dtype = DTYPE_F32};
        }
    }
    if (importer->failed ||
        !importer_check(importer, safetensors_write_header(stream, tensors, count, NULL, 0, importer->error)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!constant_write(importer, constants[i], stream))
            return false;
    return true;
}

static char *write_config(Importer *importer, const Sections *sections) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (out) {
        print_settings(importer, sections, out);
        print_layers(importer, sections, out);
    }
    if (importer_check(importer, (out && memstream_finish(out, &text)) || fail_memory(importer->error)) &&
        !importer->failed)
        return text;
    free(text);
    return NULL;
}

// `free_batch` stands in for a size of the batch that the file leaves free. One above 1 shows what mixes samples.
static char *import_model(const ImportJob *job, const OnnxModel *model, size_t free_batch, Error *error) {
    Importer importer = {job, model, error, .batch = free_batch};
    Sections sections;
    Draft *output = graph_read(&importer);
    const bool read = output && !importer.failed && sections_collect(&importer, output, &sections) &&
                      resizing_state_sizes(&importer, &sections) &&
                      (!job->weights || write_weights(&importer, &sections, job->weights));
    char *text = read ? write_config(&importer, &sections) : NULL;
    region_free(&importer.region);
    key_table_free(&importer.other_files);
    key_table_free(&importer.slots);
    key_table_free(&importer.origins);
    bytes_free(&importer.drafts);
    return importer.needs_batch_of_one ? import_model(job, model, 1, error) : text;
}

char *onnx_import(const ImportJob *job, Error *error) {
    OnnxModel model;
    if (!onnx_model_read(&model, job->model, error))
        return NULL;
    char *text = import_model(job, &model, 2, error);
    onnx_model_free(&model);
    return text;
}
