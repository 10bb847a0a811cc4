#include "gpu/search.h"

#include "base/common.h"
#include "gpu/python.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Patterns below a folder, up to a NULL. NVIDIA's wheels use nvidia/NAME/lib, and for CUDA 13 also nvidia/cu13/lib.
// Some builds of PyTorch bring their own copies.
static const char *const in_folder[] = {"", NULL};
static const char *const in_packages[] = {"/nvidia/*/lib", "/torch/lib", NULL};
static const char *const in_prefix[] = {"/lib64", "/lib", "/lib/python3*/site-packages/nvidia/*/lib",
                                        "/lib/python3*/site-packages/torch/lib", NULL};

static bool search_below(const Search *search, const char *folder, size_t length, const char *const *patterns) {
    if (length == 0 || length >= PATH_MAX)
        return false;
    char pattern[3 * PATH_MAX];
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        if (strchr("*?[\\", folder[i]))
            pattern[used++] = '\\';
        pattern[used++] = folder[i];
    }
    bool taken = false;
    for (; *patterns && !taken; patterns++) {
        snprintf(pattern + used, sizeof pattern - used, "%s/%s", *patterns, search->file);
        glob_t found = {0};
        if (glob(pattern, 0, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc && !taken; i++)
                taken = search->take(found.gl_pathv[i], search->context);
        globfree(&found);
    }
    return taken;
}

static bool search_in(const Search *search, const char *folder, const char *const *patterns) {
    return folder && search_below(search, folder, strlen(folder), patterns);
}

static bool search_list(const Search *search, const char *list, bool only_absolute, const char *const *patterns) {
    while (list && *list) {
        const size_t length = strcspn(list, ":");
        if ((*list == '/' || !only_absolute) && search_below(search, list, length, patterns))
            return true;
        list += length + (list[length] == ':');
    }
    return false;
}

bool search_folder(const Search *search, const char *folder) {
    return search_in(search, folder, in_folder);
}

bool search_named(const Search *search) {
    return search_list(search, getenv("CTRAIN_CUDA_PATH"), false, in_folder);
}

bool search_installed(const Search *search) {
    const char *const prefixes[] = {getenv("CUDA_HOME"), "/usr/local/cuda", getenv("CONDA_PREFIX"),
                                    getenv("VIRTUAL_ENV")};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (search_in(search, prefixes[i], in_prefix))
            return true;
    return search_list(search, getenv("PYTHONPATH"), true, in_packages);
}

bool search_python(const Search *search) {
    const PythonPlaces *places = python_places();
    for (size_t i = 0; i < places->folder_count; i++)
        if (search_in(search, places->folders[i], in_packages))
            return true;
    return search_in(search, places->prefix, in_prefix);
}
