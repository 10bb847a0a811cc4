#include "cli/print.h"

#include "trainer/metrics.h"

#include <stdlib.h>
#include <string.h>

bool print_json_line(json_t *value, Error *error) {
    char *line = metrics_dump(value);
    json_decref(value);
    if (!line)
        return fail_memory(error);
    fputs(line, stdout);
    free(line);
    return true;
}

int layer_name_width(const Net *net) {
    size_t width = strlen("layer");
    for (size_t i = 0; i < net->layer_count; i++)
        width = max_size(width, strlen(net->layers[i].name));
    return (int)width;
}
