#include "trainer/folder/run_folder.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "trainer/metrics.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MANIFEST_NAME ".written"
#define STEP_PREFIX "step-"

enum { NAME_ROOM = 128 }; // for the longest name that a run gives its files

RunPath run_folder_path(const char *folder, const char *name) {
    RunPath path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

RunPath run_folder_file(const RunFolder *folder, const char *name) {
    return run_folder_path(folder->path, name);
}

bool run_folder_visit(const RunFolder *folder, RunFolderVisitor *visit, void *context, Error *error) {
    DIR *listing = opendir(folder->path);
    if (!listing)
        return fail_file(error, folder->path, "list", errno);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = visit(folder, entry->d_name, context, error);
    closedir(listing);
    return ok;
}

RunName run_folder_checkpoint_name(uint64_t step) {
    RunName name;
    snprintf(name.text, sizeof name.text, STEP_PREFIX "%08" PRIu64 ".safetensors", step);
    return name;
}

bool run_folder_checkpoint_step(const char *name, uint64_t *step) {
    if (strncmp(name, STEP_PREFIX, strlen(STEP_PREFIX)) != 0)
        return false;
    *step = strtoull(name + strlen(STEP_PREFIX), NULL, 10);
    return strcmp(name, run_folder_checkpoint_name(*step).text) == 0;
}

bool run_folder_remove(const RunFolder *folder, const char *name, Error *error) {
    const RunPath path = run_folder_file(folder, name);
    return unlink(path.text) == 0 || errno == ENOENT || fail_file(error, path.text, "remove", errno);
}

static bool is_taken(const RunFolder *folder, const char *name) {
    struct stat status;
    return lstat(run_folder_file(folder, name).text, &status) == 0;
}

bool run_folder_set_aside(const RunFolder *folder, const char *name, const char *ending, Error *error) {
    if (!is_taken(folder, name))
        return true;
    RunName other;
    snprintf(other.text, sizeof other.text, "%s.%s", name, ending);
    for (size_t number = 2; is_taken(folder, other.text); number++)
        snprintf(other.text, sizeof other.text, "%s.%s.%zu", name, ending, number);
    const RunPath path = run_folder_file(folder, name);
    if (rename(path.text, run_folder_file(folder, other.text).text) != 0)
        return fail_file(error, path.text, "rename", errno);
    log_info("%s is kept as %s", path.text, other.text);
    return true;
}

bool run_folder_store_manifest(RunFolder *folder, bool sync, Error *error) {
    return manifest_store(&folder->manifest, run_folder_file(folder, MANIFEST_NAME).text, sync, error);
}

static bool refuse_run_file(const RunFolder *folder, const char *name, void *unused, Error *error) {
    (void)unused;
    return (!run_folder_checkpoint_step(name, &(uint64_t){0}) && strcmp(name, LOG_NAME) != 0) ||
           fail_input(error, "%s: already holds a run; add --resume to go on with it, or use another --out",
                      folder->path);
}

// Removes ".NAME.PID.tmp", for a NAME that a run writes.
static bool remove_own_temporary(const RunFolder *folder, const char *temporary, void *unused, Error *error) {
    static const char *const written[] = {CONFIG_NAME,    REPORT_NAME,        LAST_NAME,  BEST_NAME,
                                          BEST_STOP_NAME, REPLACED_KEYS_NAME, NOTES_NAME, NULL};
    (void)unused;
    RunName name;
    snprintf(name.text, sizeof name.text, "%s", temporary + 1);
    for (size_t i = 0; i < 2 && strchr(name.text, '.'); i++)
        *strrchr(name.text, '.') = '\0';
    const bool own = name_is_among(name.text, written) || run_folder_checkpoint_step(name.text, &(uint64_t){0});
    return !own || !file_is_temporary(temporary) || run_folder_remove(folder, temporary, error);
}

static bool check_is_unused(const RunFolder *folder, Error *error) {
    if (!run_folder_visit(folder, refuse_run_file, NULL, error))
        return false;
    static const char *const written[] = {CONFIG_NAME, LAST_NAME, BEST_NAME, REPORT_NAME};
    for (size_t i = 0; i < LENGTH(written); i++)
        if (path_exists(run_folder_file(folder, written[i]).text))
            return fail_input(error, "%s: a run would overwrite its %s; rename that, or use another --out",
                              folder->path, written[i]);
    return true;
}

bool run_folder_claim(RunFolder *folder, const char *path, bool resume, Error *error) {
    if (strlen(path) + NAME_ROOM > PATH_MAX)
        return fail_file(error, path, "create", ENAMETOOLONG);
    folder->path = strdup(path);
    if (!folder->path)
        return fail_memory(error);
    const bool is_new = !path_exists(path);
    if (!folder_make(path, error) || !run_lock_take(&folder->lock, path, error))
        return false;
    folder->is_new = is_new;
    const bool emptied = !is_taken(folder, LOG_NAME) && !is_taken(folder, CONFIG_NAME); // `rm *` leaves the manifest
    return (emptied || manifest_read(&folder->manifest, run_folder_file(folder, MANIFEST_NAME).text, error)) &&
           (resume || check_is_unused(folder, error));
}

bool run_folder_claim_new(RunFolder *folder, const char *config_path, Error *error) {
    if (!folder_make("runs", error))
        return false;
    const char *name = config_path ? path_name(config_path) : "run";
    const int stem = (int)min_size(strlen(name) - (path_ends_with(name, ".ini") ? strlen(".ini") : 0), 200);
    const time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    for (unsigned attempt = 1;; attempt++) {
        char path[300];
        const int length = snprintf(path, sizeof path, "runs/%.*s-%s", stem, name, stamp);
        if (attempt > 1)
            snprintf(path + length, sizeof path - (size_t)length, "-%u", attempt);
        if (mkdir(path, 0777) == 0)
            return run_folder_claim(folder, path, false, error);
        if (errno != EEXIST)
            return fail_file(error, path, "create", errno);
    }
}

void run_folder_close(RunFolder *folder) {
    const bool unused = folder->is_new && !folder->log;
    if (folder->log)
        fclose(folder->log);
    run_lock_release(&folder->lock, unused);
    if (unused)
        rmdir(folder->path);
    free(folder->manifest.hashes);
    free(folder->path);
    *folder = (RunFolder){0};
}

static bool comes_after(const json_t *line, const RunState *state) {
    return metrics_step(line) > state->step ||
           (metrics_step(line) == state->step && state->test_due && metrics_is_test(line));
}

// The length of the log up to its last whole line that is not ahead of the state.
static off_t find_cut(FILE *log, const RunState *state, double *seconds) {
    char *text = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    for (bool done = false; !done;) {
        const ssize_t length = getline(&text, &capacity, log);
        json_t *line = length > 0 && text[length - 1] == '\n' ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
        done = length <= 0 || (line && comes_after(line, state));
        if (line && !done) {
            kept = ftello(log);
            *seconds = fmax(*seconds, json_number_value(json_object_get(line, "seconds")));
        }
        json_decref(line);
    }
    free(text);
    return kept;
}

static bool sync_stream(FILE *stream) {
    return fflush(stream) == 0 && !ferror(stream) && (fsync(fileno(stream)) == 0 || errno == EINVAL);
}

// Appends the rest of the log, as whole lines.
static bool copy_rest(FILE *log, const char *path, Error *error) {
    FILE *out = fopen(path, "ae");
    if (!out)
        return fail_file(error, path, "write", errno);
    char piece[4096];
    char last = '\n';
    for (size_t size; (size = fread(piece, 1, sizeof piece, log)) > 0; last = piece[size - 1])
        fwrite(piece, 1, size, out);
    if (last != '\n')
        fputc('\n', out);
    const bool ok = (!ferror(log) && sync_stream(out)) || fail_file(error, path, "write", errno);
    fclose(out);
    return ok;
}

static bool cut_log(const RunFolder *folder, const char *name, const RunState *state, double *seconds, Error *error) {
    const RunPath path = run_folder_file(folder, name);
    struct stat status;
    if (stat(path.text, &status) != 0 || status.st_size == 0)
        return true;
    if (!state)
        return run_folder_set_aside(folder, name, "kept", error);
    FILE *log = fopen(path.text, "r+e");
    if (!log)
        return fail_file(error, path.text, "write", errno);
    RunName dropped;
    snprintf(dropped.text, sizeof dropped.text, "%s.dropped", name);
    const off_t kept = find_cut(log, state, seconds);
    bool ok = (!ferror(log) && fseeko(log, kept, SEEK_SET) == 0) || fail_file(error, path.text, "read", errno);
    if (ok && kept < status.st_size)
        ok = copy_rest(log, run_folder_file(folder, dropped.text).text, error) &&
             (ftruncate(fileno(log), kept) == 0 || fail_file(error, path.text, "write", errno));
    fclose(log);
    return ok;
}

bool run_folder_rewind(RunFolder *folder, const RunState *state, double *seconds, Error *error) {
    *seconds = 0;
    if (!run_folder_visit(folder, remove_own_temporary, NULL, error) ||
        !cut_log(folder, LOG_NAME, state, seconds, error) || !cut_log(folder, STOPS_NAME, state, seconds, error))
        return false;
    const RunPath path = run_folder_file(folder, LOG_NAME);
    folder->log = fopen(path.text, "ae");
    return folder->log || fail_file(error, path.text, "write", errno);
}

uint64_t run_folder_config_hash(const RunFolder *folder) {
    FileContent content;
    Error ignored;
    if (!file_read(run_folder_file(folder, CONFIG_NAME).text, CONFIG_MAX_BYTES, &content, &ignored))
        return 0;
    const uint64_t hash = manifest_config_hash(content.data);
    free(content.data);
    return hash;
}

bool run_folder_config_is_edited(const RunFolder *folder) {
    return is_taken(folder, CONFIG_NAME) && !manifest_has(&folder->manifest, run_folder_config_hash(folder));
}

bool run_folder_has_own_config(const char *folder) {
    RunFolder unclaimed = {.path = (char *)folder};
    const bool own = manifest_read(&unclaimed.manifest, run_folder_path(folder, MANIFEST_NAME).text, &(Error){0}) &&
                     manifest_has(&unclaimed.manifest, run_folder_config_hash(&unclaimed));
    free(unclaimed.manifest.hashes);
    return own;
}

bool run_folder_write_config(RunFolder *folder, const char *text, uint64_t origin, Error *error) {
    const uint64_t hash = manifest_config_hash(text);
    return manifest_add(&folder->manifest, hash, error) &&
           manifest_add(&folder->manifest, manifest_writer_hash(hash, origin), error) &&
           run_folder_store_manifest(folder, true, error) &&
           (!run_folder_config_is_edited(folder) || run_folder_set_aside(folder, CONFIG_NAME, "kept", error)) &&
           file_write(run_folder_file(folder, CONFIG_NAME).text, text, strlen(text), error);
}

bool run_folder_write_replaced_keys(const RunFolder *folder, const char *text, Error *error) {
    if (!text)
        return run_folder_remove(folder, REPLACED_KEYS_NAME, error);
    const RunPath path = run_folder_file(folder, REPLACED_KEYS_NAME);
    FileContent saved;
    const bool same = file_read(path.text, CONFIG_MAX_BYTES, &saved, &(Error){0}) && strcmp(saved.data, text) == 0;
    free(saved.data);
    return same || file_write(path.text, text, strlen(text), error);
}

bool run_folder_log(const RunFolder *folder, const json_t *line, bool at_stop, Error *error) {
    if (!line)
        return fail_memory(error);
    const RunPath path = run_folder_file(folder, at_stop ? STOPS_NAME : LOG_NAME);
    FILE *log = at_stop ? fopen(path.text, "ae") : folder->log;
    const bool ok =
        (log && metrics_write_line(log, line) && fflush(log) == 0) || fail_file(error, path.text, "write", errno);
    if (at_stop && log)
        fclose(log);
    return ok;
}

json_t *run_folder_stop_test(const RunFolder *folder, uint64_t step) {
    FILE *log = fopen(run_folder_file(folder, STOPS_NAME).text, "re");
    json_t *found = NULL;
    for (json_t *line; log && (line = metrics_read_line(log)); json_decref(line))
        if (metrics_step(line) == step && metrics_is_test(line)) {
            json_decref(found);
            found = json_incref(line);
        }
    if (log)
        fclose(log);
    return found;
}

bool run_folder_sync_log(const RunFolder *folder, Error *error) {
    return sync_stream(folder->log) || fail_file(error, run_folder_file(folder, LOG_NAME).text, "sync", errno);
}
