// Chooses among the copies of one of NVIDIA's libraries, and loads it.
#pragma once

#include "gpu/gpu.h"

typedef struct {
    const char *name;
    void *slot; // a function pointer
} Symbol;

// A file's name for CUDA 12 and for CUDA 13.
typedef struct {
    const char *cuda12, *cuda13;
} FileNames;

typedef struct {
    const char *name, *remedy;
    FileNames file;
    FileNames core;           // what it cannot start without, if that is a file beside it
    const char *const *parts; // NULL, or what it loads later: patterns from its folder, up to a NULL
    const Symbol *symbols;    // up to one without a name
    const char *cuda_query;   // NULL, or a function that gives the CUDA version for which a copy was built
    bool (*start)(GpuLibrary *, Error *);
    bool optional;
    bool of_driver; // there is one copy, which no Python has
    bool stays;     // a copy cannot be unloaded, and the next one would use its parts
} Description;

// Major versions of CUDA.
typedef struct {
    int built;  // of this build; copies for it come first
    int newest; // that a copy may be built for
    bool has_card;
} Platform;

// Fills in the symbols, and the library's version and path.
bool load_library(const Description *description, Platform platform, GpuLibrary *library, Error *error);
