// A run's folder: its lock, its checkpoints and their links, and metrics.jsonl. Only rank 0 has one.
// Whenever the process dies, run_folder_rewind and run_folder_tidy bring the folder back to its newest checkpoint.
#pragma once

#include "trainer/checkpoint.h"

#include <jansson.h>

typedef struct {
    char *path; // NULL until claimed
    FILE *lock, *log;
    char *log_path;
    bool is_new; // claiming made it
} RunFolder;

// Makes and locks the folder. One that holds a run is refused unless that is to be resumed.
bool run_folder_claim(RunFolder *folder, const char *path, bool resume, Error *error);
// A folder under runs/ that did not exist, named after the config's file and the time.
bool run_folder_claim_new(RunFolder *folder, const char *config_path, Error *error);
// Removes a new folder if no run began in it. Harmless on a zeroed folder.
void run_folder_close(RunFolder *folder);

// The caller frees it. NULL if memory ran out.
char *run_folder_checkpoint_path(const char *folder, uint64_t step);
// Opens the newest sound checkpoint, warning of each damaged one, or leaves `checkpoint` closed. Changes nothing.
bool run_folder_find(const RunFolder *folder, Checkpoint *checkpoint, Error *error);

// Removes what came after `state`, or after the beginning if that is NULL: temporaries go, later checkpoints (which
// are damaged) are set aside, and the log is cut. Opens the log. `seconds` gets that field of its last line.
bool run_folder_rewind(RunFolder *folder, const RunState *state, double *seconds, Error *error);
// Points last.safetensors and best.safetensors at the state's checkpoints, and removes all but those and the newest
// `keep`. A NULL state removes the links.
bool run_folder_tidy(const RunFolder *folder, const RunState *state, size_t keep, Error *error);

bool run_folder_write_config(const RunFolder *folder, const char *text, Error *error);
bool run_folder_log(const RunFolder *folder, const json_t *line, Error *error);
// Call it before a checkpoint, so that no checkpoint is ever ahead of the log.
bool run_folder_sync_log(const RunFolder *folder, Error *error);
