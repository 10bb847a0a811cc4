// A run's folder: its lock, its config and its logs. Only rank 0 has one. run_checkpoints.h has the rest.
// A run replaces or removes only what it wrote itself; whatever else is in its way gets another name.
#pragma once

#include "trainer/folder/manifest.h"
#include "trainer/folder/run_lock.h"
#include "trainer/run_state.h"

#include <jansson.h>
#include <limits.h>

#define CONFIG_NAME "config.ini"
#define REPLACED_KEYS_NAME ".replaced-keys" // the keys that flags changed, with their values in the user's file
#define REPORT_NAME "report.html"
#define NOTES_NAME ".report-notes" // see trainer/report/notes.h
#define LOG_NAME "metrics.jsonl"
#define STOPS_NAME "stops.jsonl"
#define LAST_NAME "last.safetensors"
#define BEST_NAME "best.safetensors"
#define BEST_STOP_NAME "best-stop.safetensors"

typedef struct {
    char *path; // NULL until claimed
    RunLock lock;
    Manifest manifest;
    FILE *log;
    bool is_new; // claiming made it
} RunFolder;

typedef struct {
    char text[NAME_MAX + 1];
} RunName;

typedef struct {
    char text[PATH_MAX + NAME_MAX + 2];
} RunPath;

// Makes and locks the folder. One that holds a run is refused unless that is to be resumed.
bool run_folder_claim(RunFolder *folder, const char *path, bool resume, Error *error);
// A folder under runs/ that did not exist, named after the config's file and the time.
bool run_folder_claim_new(RunFolder *folder, const char *config_path, Error *error);
// Removes a new folder if no run began in it. Harmless on a zeroed folder.
void run_folder_close(RunFolder *folder);

RunPath run_folder_path(const char *folder, const char *name);
RunPath run_folder_file(const RunFolder *folder, const char *name);
// Calls `visit` with each name in the folder, until it fails.
typedef bool RunFolderVisitor(const RunFolder *folder, const char *name, void *context, Error *error);
bool run_folder_visit(const RunFolder *folder, RunFolderVisitor *visit, void *context, Error *error);
RunName run_folder_checkpoint_name(uint64_t step);
// Whether the name is one of those, and of which step.
bool run_folder_checkpoint_step(const char *name, uint64_t *step);
// Renames the file, if there is one, to NAME.ENDING, or to NAME.ENDING.2 and so on if that is taken.
bool run_folder_set_aside(const RunFolder *folder, const char *name, const char *ending, Error *error);
// A missing file is no failure.
bool run_folder_remove(const RunFolder *folder, const char *name, Error *error);
bool run_folder_store_manifest(RunFolder *folder, bool sync, Error *error);

// Takes the logs back to `state`, or to the beginning if that is NULL, keeping what is cut under other names, and
// removes the run's temporaries. Opens the log. `seconds` gets the running time so far.
bool run_folder_rewind(RunFolder *folder, const RunState *state, double *seconds, Error *error);

// The hash of config.ini as it is, or 0 if it cannot be read.
uint64_t run_folder_config_hash(const RunFolder *folder);
// Whether there is a config.ini that the run did not write.
bool run_folder_config_is_edited(const RunFolder *folder);
// Whether config.ini is known to be as a run wrote it. The folder need not be claimed.
bool run_folder_has_own_config(const char *folder);
// Call it before the first checkpoint that has this config.
bool run_folder_write_config(RunFolder *folder, const char *text, uint64_t origin, Error *error);
// Call it before each checkpoint. NULL removes the file.
bool run_folder_write_replaced_keys(const RunFolder *folder, const char *text, Error *error);

// What a run measures only because it stops goes to STOPS_NAME, so that LOG_NAME is that of an undisturbed run.
bool run_folder_log(const RunFolder *folder, const json_t *line, bool at_stop, Error *error);
// The last test line of that step in the stops' log, or NULL. The caller owns it.
json_t *run_folder_stop_test(const RunFolder *folder, uint64_t step);
// Call it before a checkpoint, so that no checkpoint is ever ahead of the log.
bool run_folder_sync_log(const RunFolder *folder, Error *error);
