// The folders in which NVIDIA's libraries may be, apart from the system's library path.
#pragma once

#include <stdbool.h>

typedef struct {
    const char *file;                              // such as "libcudnn.so.9"
    bool (*take)(const char *path, void *context); // is offered each copy that exists; true ends the search
    void *context;
} Search;

// Each returns whether a copy was taken.
// In the folders of CTRAIN_CUDA_PATH.
bool search_named(const Search *search);
// In the Toolkit, and in the environments and packages that variables point to.
bool search_installed(const Search *search);
// In the environment and packages of the `python3` on the PATH, which this runs.
bool search_python(const Search *search);

// Offers the files in `folder` that match `search->file` as a glob pattern. The folder's own name is no pattern.
bool search_folder(const Search *search, const char *folder);
