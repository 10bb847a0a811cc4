#include "cli/print.h"

#include "trainer/metrics.h"

#include <string.h>

bool print_json_line(json_t *value, Error *error) {
    const bool ok = metrics_write_line(stdout, value) || ferror(stdout); // main reports a failed stream
    json_decref(value);
    return ok || fail_memory(error);
}

int layer_name_width(const Net *net) {
    size_t width = strlen("layer");
    for (size_t i = 0; i < net->layer_count; i++)
        width = max_size(width, strlen(net->layers[i].name));
    return (int)width;
}

int layer_type_width(const Net *net) {
    size_t width = strlen("softmax_loss"); // so that most nets' tables look alike
    for (size_t i = 0; i < net->layer_count; i++)
        width = max_size(width, strlen(net->layers[i].type->name));
    return (int)width;
}
