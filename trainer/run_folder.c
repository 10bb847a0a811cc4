#include "trainer/run_folder.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/metrics.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOG_NAME "metrics.jsonl"
#define LOCK_NAME ".lock"
#define CONFIG_NAME "config.ini"
#define LAST_NAME "last.safetensors"
#define BEST_NAME "best.safetensors"
#define STEP_PREFIX "step-"

enum { NAME_ROOM = 64 }; // for the longest name that a run gives its files

typedef struct {
    char text[NAME_ROOM];
} Name;

typedef struct {
    char text[PATH_MAX + NAME_MAX + 2];
} Path;

static Name checkpoint_name(uint64_t step) {
    Name name;
    snprintf(name.text, sizeof name.text, STEP_PREFIX "%08" PRIu64 ".safetensors", step);
    return name;
}

static Path inside(const RunFolder *folder, const char *name) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder->path, name);
    return path;
}

char *run_folder_checkpoint_path(const char *folder, uint64_t step) {
    return path_join(folder, checkpoint_name(step).text);
}

static uint64_t step_of(const struct dirent *entry) {
    return strtoull(entry->d_name + strlen(STEP_PREFIX), NULL, 10);
}

static int is_checkpoint(const struct dirent *entry) {
    return strncmp(entry->d_name, STEP_PREFIX, strlen(STEP_PREFIX)) == 0 &&
           strcmp(entry->d_name, checkpoint_name(step_of(entry)).text) == 0;
}

static int is_temporary(const struct dirent *entry) {
    return file_is_temporary(entry->d_name);
}

static int newest_first(const struct dirent **a, const struct dirent **b) {
    return (step_of(*a) < step_of(*b)) - (step_of(*a) > step_of(*b));
}

typedef struct {
    struct dirent **entries;
    size_t count;
} Listing;

static bool list(const RunFolder *folder, int (*wanted)(const struct dirent *), Listing *listing, Error *error) {
    *listing = (Listing){0};
    const int count = scandir(folder->path, &listing->entries, wanted, wanted == is_checkpoint ? newest_first : NULL);
    if (count < 0)
        return fail_file(error, folder->path, "list", errno);
    listing->count = (size_t)count;
    return true;
}

static void listing_free(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
}

static bool remove_file(const RunFolder *folder, const char *name, Error *error) {
    const Path path = inside(folder, name);
    return unlink(path.text) == 0 || errno == ENOENT || fail_file(error, path.text, "remove", errno);
}

static bool point_link(const RunFolder *folder, const char *name, uint64_t step, Error *error) {
    static const char temporary_name[] = ".link";
    const Path temporary = inside(folder, temporary_name);
    const Path path = inside(folder, name);
    if (!remove_file(folder, temporary_name, error))
        return false;
    if (symlink(checkpoint_name(step).text, temporary.text) == 0)
        return rename(temporary.text, path.text) == 0 || fail_file(error, path.text, "replace", errno);
    if (errno != EPERM && errno != EOPNOTSUPP)
        return fail_file(error, path.text, "create", errno);
    log_warning("%s: this file system has no links; it would name %s", path.text, checkpoint_name(step).text);
    return true;
}

// Copying a folder may turn a link into a file, which can be the only copy of its checkpoint and must not be replaced.
static bool restore_link(const RunFolder *folder, const char *name, Error *error) {
    const Path path = inside(folder, name);
    struct stat status;
    if (lstat(path.text, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    Checkpoint checkpoint;
    if (checkpoint_open(&checkpoint, path.text, error) != CHECKPOINT_SOUND)
        return fail_within(error, "move %s out of the run's folder, where it should be a link", name);
    const uint64_t step = checkpoint.notes.state.step;
    checkpoint_close(&checkpoint);
    if (rename(path.text, inside(folder, checkpoint_name(step).text).text) != 0)
        return fail_file(error, path.text, "rename", errno);
    return point_link(folder, name, step, error);
}

// The kernel drops the lock when the process ends, however it ends, so a lock is never stale.
static bool lock(RunFolder *folder, Error *error) {
    folder->lock = fopen(inside(folder, LOCK_NAME).text, "ae");
    if (!folder->lock || access(folder->path, W_OK) != 0)
        return fail_file(error, folder->path, "write", errno);
    const int refusal = flock(fileno(folder->lock), LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    struct stat status; // a lock on a file that its last holder removed keeps nobody out
    if (refusal == EWOULDBLOCK || (fstat(fileno(folder->lock), &status) == 0 && status.st_nlink == 0)) {
        folder->is_new = false;
        return fail_input(error, "%s: locked, as another ctrain is running in it; wait for that, or use another --out",
                          folder->path);
    }
    if (refusal)
        log_warning("%s: this file system has no locks, so take care that no other run uses the folder", folder->path);
    return true;
}

static bool check_contents(const RunFolder *folder, bool resume, Error *error) {
    Listing checkpoints;
    if (!list(folder, is_checkpoint, &checkpoints, error))
        return false;
    const bool holds_run = checkpoints.count > 0 || path_exists(folder->log_path);
    listing_free(&checkpoints);
    if (holds_run)
        return resume ||
               fail_input(error, "%s: already holds a run; add --resume to go on with it, or use another --out",
                          folder->path);
    static const char *const written[] = {CONFIG_NAME, LAST_NAME, BEST_NAME, "report.html"};
    for (size_t i = 0; i < LENGTH(written); i++)
        if (path_exists(inside(folder, written[i]).text))
            return fail_input(error, "%s: a run would overwrite its %s; rename that, or use another --out",
                              folder->path, written[i]);
    return true;
}

bool run_folder_claim(RunFolder *folder, const char *path, bool resume, Error *error) {
    if (strlen(path) + 2 * (size_t)NAME_ROOM > PATH_MAX)
        return fail_file(error, path, "create", ENAMETOOLONG);
    folder->path = strdup(path);
    folder->log_path = path_join(path, LOG_NAME);
    if (!folder->path || !folder->log_path)
        return fail_memory(error);
    folder->is_new = !path_exists(path);
    return folder_make(path, error) && lock(folder, error) &&
           (!resume || (restore_link(folder, LAST_NAME, error) && restore_link(folder, BEST_NAME, error))) &&
           check_contents(folder, resume, error);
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
    if (folder->is_new && folder->lock && !folder->log && unlink(inside(folder, LOCK_NAME).text) == 0)
        rmdir(folder->path);
    if (folder->log)
        fclose(folder->log);
    if (folder->lock)
        fclose(folder->lock);
    free(folder->path);
    free(folder->log_path);
    *folder = (RunFolder){0};
}

bool run_folder_find(const RunFolder *folder, Checkpoint *checkpoint, Error *error) {
    Listing listing;
    if (!list(folder, is_checkpoint, &listing, error))
        return false;
    Verdict verdict = CHECKPOINT_DAMAGED;
    for (size_t i = 0; i < listing.count && verdict != CHECKPOINT_SOUND && verdict != CHECKPOINT_UNREADABLE; i++) {
        const Path path = inside(folder, listing.entries[i]->d_name);
        verdict = checkpoint_open(checkpoint, path.text, error);
        if (verdict == CHECKPOINT_SOUND && checkpoint->notes.state.step != step_of(listing.entries[i])) {
            error_set(error, STATUS_INPUT, "%s: holds step %" PRIu64 "; name it %s", path.text,
                      checkpoint->notes.state.step, checkpoint_name(checkpoint->notes.state.step).text);
            verdict = CHECKPOINT_UNREADABLE;
        }
        if (verdict == CHECKPOINT_DAMAGED || verdict == CHECKPOINT_FOREIGN)
            log_warning("skipping a damaged checkpoint: %s", error->message);
    }
    if (listing.count > 0 && !checkpoint->path && verdict != CHECKPOINT_UNREADABLE)
        log_warning("%s: no checkpoint is sound, so the run starts over", folder->path);
    listing_free(&listing);
    return verdict != CHECKPOINT_UNREADABLE;
}

static bool remove_temporaries(const RunFolder *folder, Error *error) {
    Listing listing;
    bool ok = list(folder, is_temporary, &listing, error);
    for (size_t i = 0; ok && i < listing.count; i++)
        ok = remove_file(folder, listing.entries[i]->d_name, error);
    listing_free(&listing);
    return ok;
}

static bool set_aside(const RunFolder *folder, const char *name, Error *error) {
    char new_name[NAME_ROOM + sizeof ".damaged"];
    snprintf(new_name, sizeof new_name, "%s.damaged", name);
    const Path path = inside(folder, name);
    return rename(path.text, inside(folder, new_name).text) == 0 || errno == ENOENT ||
           fail_file(error, path.text, "rename", errno);
}

static bool set_aside_later_checkpoints(const RunFolder *folder, const RunState *state, Error *error) {
    Listing listing;
    bool ok = list(folder, is_checkpoint, &listing, error);
    if (ok && !state && listing.count > 0) // starting over would otherwise erase all of a long run's log
        ok = set_aside(folder, LOG_NAME, error);
    for (size_t i = 0; ok && i < listing.count && (!state || step_of(listing.entries[i]) > state->step); i++)
        ok = set_aside(folder, checkpoint_name(step_of(listing.entries[i])).text, error);
    listing_free(&listing);
    return ok;
}

static bool comes_after(const json_t *line, const RunState *state) {
    const uint64_t step = (uint64_t)json_integer_value(json_object_get(line, "step"));
    const char *phase = json_string_value(json_object_get(line, "phase"));
    return step > state->step || (step == state->step && state->test_due && phase && strcmp(phase, "test") == 0);
}

// Cuts after the last whole line that the state has seen.
static bool cut_log(const RunFolder *folder, const RunState *state, double *seconds, Error *error) {
    char *text = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    rewind(folder->log);
    for (bool done = !state; !done;) {
        const ssize_t length = getline(&text, &capacity, folder->log);
        json_t *line = length > 0 && text[length - 1] == '\n' ? json_loadb(text, (size_t)length, 0, NULL) : NULL;
        done = length <= 0 || (line && comes_after(line, state));
        if (line && !done) {
            kept = ftello(folder->log);
            *seconds = json_number_value(json_object_get(line, "seconds"));
        }
        json_decref(line);
    }
    free(text);
    if (ferror(folder->log))
        return fail_file(error, folder->log_path, "read", errno);
    return (fseeko(folder->log, 0, SEEK_END) == 0 &&
            (ftello(folder->log) == kept || ftruncate(fileno(folder->log), kept) == 0)) ||
           fail_file(error, folder->log_path, "write", errno);
}

bool run_folder_rewind(RunFolder *folder, const RunState *state, double *seconds, Error *error) {
    *seconds = 0;
    if (!remove_temporaries(folder, error) || !set_aside_later_checkpoints(folder, state, error))
        return false;
    folder->log = fopen(folder->log_path, "a+e");
    return folder->log ? cut_log(folder, state, seconds, error) : fail_file(error, folder->log_path, "write", errno);
}

static bool prune(const RunFolder *folder, const RunState *state, size_t keep, Error *error) {
    Listing listing;
    bool ok = list(folder, is_checkpoint, &listing, error);
    for (size_t i = keep; ok && i < listing.count; i++)
        if (state->tests == 0 || step_of(listing.entries[i]) != state->best_step)
            ok = remove_file(folder, listing.entries[i]->d_name, error);
    listing_free(&listing);
    return ok;
}

bool run_folder_tidy(const RunFolder *folder, const RunState *state, size_t keep, Error *error) {
    const bool has_best = state && state->tests > 0;
    return (state ? point_link(folder, LAST_NAME, state->step, error) : remove_file(folder, LAST_NAME, error)) &&
           (has_best ? point_link(folder, BEST_NAME, state->best_step, error)
                     : remove_file(folder, BEST_NAME, error)) &&
           (!state || keep == 0 || prune(folder, state, keep, error));
}

bool run_folder_write_config(const RunFolder *folder, const char *text, Error *error) {
    return file_write(inside(folder, CONFIG_NAME).text, text, strlen(text), error);
}

bool run_folder_log(const RunFolder *folder, const json_t *line, Error *error) {
    char *text = metrics_dump(line);
    if (!text)
        return fail_memory(error);
    const bool ok = (fputs(text, folder->log) >= 0 && fflush(folder->log) == 0) ||
                    fail_file(error, folder->log_path, "write", errno);
    free(text);
    return ok;
}

bool run_folder_sync_log(const RunFolder *folder, Error *error) {
    return fsync(fileno(folder->log)) == 0 || errno == EINVAL || fail_file(error, folder->log_path, "sync", errno);
}
