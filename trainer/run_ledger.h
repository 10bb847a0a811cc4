// A folder's record of what its run wrote, so that nothing else is replaced or removed: a set of 64-bit marks, each a
// hash of a file's content, in a file that only grows.
#pragma once

#include "base/common.h"
#include "base/error.h"

typedef struct {
    uint64_t *marks;
    size_t count, capacity;
    size_t stored; // the marks before this are in the file
} Ledger;

// A missing file is an empty ledger.
bool ledger_read(Ledger *ledger, const char *path, Error *error);
bool ledger_has(const Ledger *ledger, uint64_t mark);
bool ledger_add(Ledger *ledger, uint64_t mark, Error *error);
// Appends the new marks to the file.
bool ledger_store(Ledger *ledger, const char *path, bool sync, Error *error);
void ledger_free(Ledger *ledger);

// Of a config.ini with this text.
uint64_t ledger_config_mark(const char *text);
// Of all checkpoints that a run with this config and this RunState.origin writes.
uint64_t ledger_writer_mark(uint64_t config_mark, uint64_t origin);

// What a checkpoint's header says, unverified.
typedef struct {
    bool readable;
    uint64_t step, origin;
    uint64_t mark, config_mark, writer_mark;
} CheckpointLabel;

CheckpointLabel ledger_label(const char *path);
