// A folder's record of what its run wrote, so that nothing else is replaced or removed: a set of 64-bit hashes, each a
// hash of a file's content, in a file that only grows.
#pragma once

#include "base/common.h"
#include "base/error.h"

typedef struct {
    uint64_t *hashes; // the owner frees them
    size_t count;
    size_t stored; // the hashes before this are in the file
} Manifest;

// A missing file is an empty manifest.
bool manifest_read(Manifest *manifest, const char *path, Error *error);
bool manifest_has(const Manifest *manifest, uint64_t hash);
bool manifest_add(Manifest *manifest, uint64_t hash, Error *error);
// Appends the new hashes to the file.
bool manifest_store(Manifest *manifest, const char *path, bool sync, Error *error);

// Of a config.ini with this text.
uint64_t manifest_config_hash(const char *text);
// Of all checkpoints that a run with this config and this RunState.origin writes.
uint64_t manifest_writer_hash(uint64_t config_hash, uint64_t origin);

// What a checkpoint's header says, unverified.
typedef struct {
    bool readable;
    uint64_t step, origin;
    uint64_t hash, config_hash, writer_hash;
} CheckpointLabel;

CheckpointLabel checkpoint_label(const char *path);
