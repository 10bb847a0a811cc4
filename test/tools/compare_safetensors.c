// compare_safetensors START EXPECTED ACTUAL
// How far ACTUAL is from EXPECTED, as JSON.
#include "formats/safetensors.h"
#include "test/tools/weight_distance.h"

#include <stdlib.h>

static bool compare_tensor(const Safetensors *files, const SafeTensor *expected, Worst *worst, Error *error) {
    const size_t count = dims_count(&expected->dims);
    float *values = allocated_or_fail(calloc(FILES * count, sizeof *values), error);
    bool ok = values != NULL;
    for (size_t i = 0; ok && i < FILES; i++) {
        const SafeTensor *tensor = safetensors_find(&files[i], expected->name);
        ok = tensor && dims_equal(&tensor->dims, &expected->dims)
                 ? safetensors_read_floats(&files[i], tensor, values + i * count, error)
                 : fail_input(error, "%s does not match", expected->name);
    }
    ok = ok &&
         (worst_note(worst, expected->name, values, count) || fail_input(error, "%s is not finite", expected->name));
    free(values);
    return ok;
}

int main(int argc, char **argv) {
    FILE *streams[FILES] = {0};
    Safetensors files[FILES] = {0};
    Error error = {.message = "usage: compare_safetensors START EXPECTED ACTUAL"};
    size_t opened = 0;
    while (argc == 1 + FILES && opened < FILES) {
        streams[opened] = fopen(argv[1 + opened], "rb");
        if (!streams[opened] || !safetensors_open(&files[opened], streams[opened], &error))
            break;
        opened++;
    }
    bool ok = opened == FILES;
    Worst worst = {.layer = ""};
    for (size_t i = 0; ok && i < files[EXPECTED].tensor_count; i++)
        ok = compare_tensor(files, &files[EXPECTED].tensors[i], &worst, &error);
    if (ok)
        worst_print(&worst);
    else
        fprintf(stderr, "%s\n", error.message);
    for (size_t i = 0; i < FILES; i++) {
        if (i < opened)
            safetensors_close(&files[i]);
        if (streams[i])
            fclose(streams[i]);
    }
    return !ok;
}
