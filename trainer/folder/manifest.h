// The list of what a run wrote, so that it replaces or removes nothing else: 64-bit hashes of its configs and
// checkpoints, in a file that is only appended to.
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

// A checkpoint's identity from its header alone, without verifying the checksum.
typedef struct {
    bool readable;
    uint64_t step, origin;
    uint64_t hash, config_hash, writer_hash; // of this file, of its config, and of the run that wrote it
} CheckpointLabel;

CheckpointLabel checkpoint_label(const char *path);
