#include "formats/safetensors.h"
#include "test/fuzz/fuzz.h"

static void read_everything(const Safetensors *file, size_t size) {
    Error error;
    for (const SafeTensor *tensor = file->tensors; tensor < file->tensors + file->tensor_count; tensor++) {
        require(tensor->bytes <= size && tensor->offset <= size - tensor->bytes);
        require(safetensors_find(file, tensor->name) == tensor);
        if (tensor->dtype == DTYPE_OTHER)
            continue;
        float *values = floats_for(dims_count(&tensor->dims), size);
        require(safetensors_read_floats(file, tensor, values, &error));
        free(values);
    }
    for (size_t i = 0; i < file->metadata_count; i++)
        require(strlen(safetensors_metadata(file, file->metadata[i].key)) <= size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    safetensors_recognise(data, size);
    FILE *stream = fmemopen((void *)data, size, "rb");
    Safetensors file;
    Error error;
    if (stream && accepted(safetensors_open(&file, stream, &error), &error)) {
        if (file.tensors)
            read_everything(&file, size);
        safetensors_close(&file);
    }
    if (stream)
        fclose(stream);
    return 0;
}
