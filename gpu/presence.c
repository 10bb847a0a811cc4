// Finds NVIDIA GPUs without their driver, so that a GPU that cannot be used is not taken for no GPU.
#include "gpu/gpu.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long read_number(const char *folder, const char *name) {
    char path[256];
    char text[32] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    const bool read = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    return read ? strtoul(text, NULL, 16) : 0;
}

static bool card_is_on_bus(void) {
    enum { VENDOR_NVIDIA = 0x10de, CLASS_DISPLAY = 3 };
    glob_t folders = {0};
    bool found = false;
    if (glob("/sys/bus/pci/devices/*", GLOB_NOSORT, NULL, &folders) == 0)
        for (size_t i = 0; i < folders.gl_pathc && !found; i++)
            found = read_number(folders.gl_pathv[i], "vendor") == VENDOR_NVIDIA &&
                    read_number(folders.gl_pathv[i], "class") >> 16 == CLASS_DISPLAY;
    globfree(&folders);
    return found;
}

bool gpu_is_present(void) {
    // An empty list, or -1, is how users hide their GPUs on purpose.
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (strcmp(visible, "") == 0 || strcmp(visible, "-1") == 0))
        return false;
    return gpu_count() > 0 || card_is_on_bus();
}
