#include "base/folder_walk.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

typedef struct Ancestor {
    const struct Ancestor *parent;
    struct stat status;
} Ancestor;

static bool is_loop(const Ancestor *folder) {
    for (const Ancestor *above = folder->parent; above; above = above->parent)
        if (above->status.st_ino == folder->status.st_ino && above->status.st_dev == folder->status.st_dev)
            return true;
    return false;
}

static bool is_folder(const struct dirent *entry, const char *path) {
    return entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN ? path_is_folder(path) : entry->d_type == DT_DIR;
}

static bool is_wanted(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0 && (name[0] != '.' || prefix[0] == '.') &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

// `path` has room for PATH_MAX bytes, and is as it was afterwards.
// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth
static bool walk_below(const FolderWalk *walk, char *path, const Ancestor *parent, Error *error) {
    DIR *const folder = opendir(path);
    if (!folder)
        return fail_file(error, path, "list", errno);
    Ancestor self = {.parent = parent};
    const bool loop = fstat(dirfd(folder), &self.status) == 0 && is_loop(&self);
    const size_t length = strlen(path);
    bool ok = true;
    while (ok && !loop) {
        errno = 0;
        const struct dirent *const entry = readdir(folder);
        if (!entry) {
            ok = !errno || fail_file(error, path, "list", errno);
            break;
        }
        if (!is_wanted(entry->d_name, parent ? "" : walk->prefix))
            continue;
        if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name) >= PATH_MAX - length)
            ok = fail_file(error, path, "open", ENAMETOOLONG);
        else if (walk->descend && is_folder(entry, path))
            ok = walk_below(walk, path, &self, error);
        else
            ok = walk->visit(walk->context, path + strlen(walk->root) + 1, !walk->descend && is_folder(entry, path)) ||
                 fail_memory(error);
        path[length] = '\0';
    }
    closedir(folder);
    return ok;
}

bool folder_walk(const FolderWalk *walk, Error *error) {
    char path[PATH_MAX];
    if ((size_t)snprintf(path, sizeof path, "%s", walk->root) >= sizeof path)
        return fail_file(error, walk->root, "list", ENAMETOOLONG);
    return walk_below(walk, path, NULL, error);
}
