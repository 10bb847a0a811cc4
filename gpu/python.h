// Where the `python3` on the PATH keeps its packages, among which PyTorch installs NVIDIA's libraries.
#pragma once

#include <stddef.h>

typedef struct {
    const char *problem; // why there is no answer, or NULL
    char *prefix;        // sys.prefix; NULL without an answer
    char **folders;      // the absolute entries of sys.path, without PYTHONPATH's
    size_t folder_count;
} PythonPlaces;

// Runs Python on the first call only. The answer stays until the process ends.
const PythonPlaces *python_places(void);
