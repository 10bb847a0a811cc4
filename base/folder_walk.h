// Listing folders one entry at a time, so that a million names cost only what the caller keeps.
#pragma once

#include "base/error.h"

typedef struct {
    const char *root;
    const char *prefix; // of the names directly in the root; "" takes all
    bool descend;       // into folders, in place of visiting them
    // `name` is relative to the root. False if memory ran out.
    bool (*visit)(void *context, const char *name, bool folder);
    void *context;
} FolderWalk;

// In no fixed order. Follows links but not loops, and leaves out hidden names that the prefix does not ask for.
bool folder_walk(const FolderWalk *walk, Error *error);
