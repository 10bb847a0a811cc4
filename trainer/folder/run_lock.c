// A flock ends with its process. Where there is no flock, each process creates a claim file that names it, and gives up
// if it finds the claim of another live process. So two never both go on, and a dead one's claim is safe to remove.
#include "trainer/folder/run_lock.h"

#include "base/file.h"
#include "base/random.h"
#include "base/threads.h"
#include "trainer/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOCK_NAME ".lock"
#define CLAIM_PREFIX LOCK_NAME "-" // then a ProcessName

enum { REFRESH_SECONDS = 10, STALE_SECONDS = 120, ATTEMPTS = 4 };

// A process that cannot be seen is judged by its file's age.
static bool is_alive(const char *name, time_t age) {
    const ProcessState state = process_state(name + strlen(CLAIM_PREFIX));
    return state == PROCESS_UNSEEN ? age < STALE_SECONDS : state == PROCESS_ALIVE;
}

static bool is_claim(const char *name) {
    const size_t prefix = strlen(CLAIM_PREFIX);
    return strncmp(name, CLAIM_PREFIX, prefix) == 0 && strspn(name + prefix, "0123456789abcdef") == 16 &&
           name[prefix + 16] == '-';
}

// Whether another live process has a claim. Removes those of dead processes. `now` is by the file system's clock.
static bool has_rival(const char *folder, const char *own, time_t now) {
    DIR *listing = opendir(folder);
    bool found = false;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat status;
        if (!is_claim(entry->d_name) || strcmp(entry->d_name, own) == 0 ||
            fstatat(dirfd(listing), entry->d_name, &status, 0) != 0)
            continue;
        if (is_alive(entry->d_name, now - status.st_mtime))
            found = true;
        else
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    return found;
}

static void *refresh(void *argument) {
    RunLock *lock = argument;
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += REFRESH_SECONDS;
        if (sem_timedwait(&lock->released, &until) == 0)
            return NULL;
        utimensat(AT_FDCWD, lock->claim, NULL, 0);
    }
}

static bool fail_locked(const char *folder, const char *more, Error *error) {
    return fail_input(error, "%s: locked, as another ctrain is running in it; wait for that, or use another --out%s",
                      folder, more);
}

static bool fail_claimed(const char *folder, Error *error) {
    return fail_locked(folder, ". If it crashed on another machine, its lock lapses within two minutes", error);
}

static bool take_claim(RunLock *lock, const char *folder, Error *error) {
    char name[96];
    snprintf(name, sizeof name, CLAIM_PREFIX "%s", process_own_name().text);
    snprintf(lock->claim, sizeof lock->claim, "%s/%s", folder, name);
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        const int descriptor = open(lock->claim, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        struct stat status;
        if (descriptor < 0 || close(descriptor) != 0 || stat(lock->claim, &status) != 0)
            return fail_file(error, folder, "write", errno);
        if (!has_rival(folder, name, status.st_mtime)) {
            sem_init(&lock->released, 0, 0);
            lock->refreshing = thread_start(&lock->thread, refresh, lock, error);
            return lock->refreshing;
        }
        // Two that start together may both yield.
        unlink(lock->claim);
        nanosleep(&(struct timespec){.tv_nsec = (long)random_below(random_key(0, name), attempt, 50000000)}, NULL);
    }
    return fail_claimed(folder, error);
}

static bool take(RunLock *lock, const char *folder, Error *error) {
    const int refusal = flock(fileno(lock->file), LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    struct stat status; // a lock on a file that its last holder removed keeps nobody out
    if (refusal == EWOULDBLOCK || (fstat(fileno(lock->file), &status) == 0 && status.st_nlink == 0))
        return fail_locked(folder, "", error);
    if (refusal)
        return take_claim(lock, folder, error);
    return !has_rival(folder, "", time(NULL)) || fail_claimed(folder, error); // a claim from a mount without flock
}

bool run_lock_take(RunLock *lock, const char *folder, Error *error) {
    snprintf(lock->path, sizeof lock->path, "%s/" LOCK_NAME, folder);
    lock->file = fopen(lock->path, "ae");
    if (!lock->file || access(folder, W_OK) != 0)
        return fail_file(error, folder, "write", errno);
    if (take(lock, folder, error))
        return true;
    run_lock_release(lock, false);
    return false;
}

void run_lock_release(RunLock *lock, bool remove) {
    if (remove && lock->file)
        unlink(lock->path);
    if (lock->refreshing) {
        sem_post(&lock->released);
        pthread_join(lock->thread, NULL);
        sem_destroy(&lock->released);
    }
    if (lock->claim[0])
        unlink(lock->claim);
    if (lock->file)
        fclose(lock->file);
    *lock = (RunLock){0};
}
