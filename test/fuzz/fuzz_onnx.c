#include "base/log.h"
#include "config/config.h"
#include "interop/onnx/import.h"
#include "layers/registry.h"
#include "net/build.h"
#include "test/fuzz/fuzz.h"

// Whatever the names are, the config parses. If its net can be built, the weights are exactly that net's.
static void check_results(const char *text, FILE *stream) {
    static const Option shape_option = {.name = "shape", .kind = OPTION_SHAPE};
    Config config;
    Safetensors weights;
    Shape shape;
    Net net;
    Error error;
    require(config_parse(&config, text, strlen(text), "imported", &error));
    require(safetensors_open(&weights, stream, &error));
    if (option_parse_value(&shape_option, config_value(config_section(&config, "data"), "shape"), &shape, &error) &&
        accepted(net_build(&net, &layer_registry, &config, shape, &error), &error)) {
        require(net.tensor_count == weights.tensor_count);
        for (const NetTensor *tensor = net.tensors; tensor < net.tensors + net.tensor_count; tensor++) {
            const SafeTensor *stored = safetensors_find(&weights, tensor->name);
            require(stored && dims_count(&stored->dims) == tensor->count);
        }
        net_free(&net);
    }
    safetensors_close(&weights);
    config_free(&config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *bytes = NULL;
    size_t length = 0;
    const ImportJob job = {"/nonexistent/net.onnx", fmemopen((void *)data, size, "rb"),
                           .weights = open_memstream(&bytes, &length)};
    require(job.model && job.weights);
    log_set_quiet(true);
    Error error;
    char *text = onnx_import(&job, &error);
    fclose(job.model);
    fclose(job.weights);
    if (accepted(text, &error)) {
        FILE *stream = fmemopen(bytes, length, "rb");
        check_results(text, stream);
        fclose(stream);
    }
    free(text);
    free(bytes);
    return 0;
}
