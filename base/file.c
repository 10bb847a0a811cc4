#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

void file_error(Error *error, const char *path, const char *action, int cause) {
    static const struct {
        int cause;
        Status status;
        const char *remedy;
    } known[] = {
        {ENOENT, STATUS_INPUT, "check the path"},
        {ENOTDIR, STATUS_INPUT, "check the path"},
        {ELOOP, STATUS_INPUT, "check the links in the path"},
        {ENAMETOOLONG, STATUS_INPUT, "use a shorter path"},
        {EISDIR, STATUS_INPUT, "name a file, not a folder"},
        {EEXIST, STATUS_INPUT, "choose another name"},
        {EACCES, STATUS_INPUT, "check the permissions"},
        {EPERM, STATUS_INPUT, "check the permissions"},
        {EROFS, STATUS_INPUT, "choose a place that can be written"},
        {ENOSPC, STATUS_MACHINE, "free some disk space"},
        {EDQUOT, STATUS_MACHINE, "free some disk space"},
        {EFBIG, STATUS_MACHINE, "raise the limit on file size"},
        {EMFILE, STATUS_MACHINE, "raise the limit on open files"},
        {ENOLCK, STATUS_MACHINE, "use a file system that has locks"},
        {ENOMEM, STATUS_MACHINE, "close other programs"},
        {0, STATUS_MACHINE, "check the disk"},
    };
    size_t i = 0;
    while (known[i].cause && known[i].cause != cause)
        i++;
    error_set(error, known[i].status, "%s: cannot %s: %s; %s", path, action, strerror(cause),
              cause == ENOENT && strchr(path, '\\') ? "check the path, and write / between folders" : known[i].remedy);
}

static bool check_limit(const char *path, size_t size, size_t limit, Error *error) {
    return size <= limit || fail_input(error, "%s: holds more than the limit of %s; check that it is the right file",
                                       path, bytes_format(limit).text);
}

// The bytes read from `zipped` or, if that is NULL, from `descriptor`; 0 at a clean end, and -1 on failure.
static ssize_t read_some(const char *path, int descriptor, gzFile zipped, char *to, size_t size, Error *error) {
    size = min_size(size, (size_t)1 << 30);
    if (!zipped) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, to, size));
        if (got < 0)
            file_error(error, path, "read", errno);
        return got;
    }
    const int got = gzread(zipped, to, (unsigned)size);
    int code = Z_OK; // to gzread alone, a cut stream looks like a clean end
    gzerror(zipped, &code);
    if (code == Z_OK)
        return got;
    if (code == Z_ERRNO || code == Z_MEM_ERROR)
        file_error(error, path, "read", code == Z_ERRNO ? errno : ENOMEM);
    else
        error_set(error, STATUS_INPUT, "%s: the gzip data is %s; copy or download the file again", path,
                  code == Z_BUF_ERROR ? "cut short" : "damaged");
    return -1;
}

// Reads to the end, starting with room for `expected` bytes.
static bool read_all(const char *path, int descriptor, gzFile zipped, size_t expected, size_t limit,
                     FileContent *content, Error *error) {
    size_t capacity = 0;
    for (;;) {
        if (content->size == capacity) {
            capacity = min_size(capacity ? 2 * capacity : max_size(expected, 4096), limit) + 1;
            char *data = realloc(content->data, capacity);
            if (!data)
                return fail_file(error, path, "read", ENOMEM);
            content->data = data;
        }
        char *end = content->data + content->size;
        const ssize_t got = read_some(path, descriptor, zipped, end, capacity - content->size, error);
        if (got <= 0) {
            *end = '\0';
            return got == 0;
        }
        content->size += (size_t)got;
        if (!check_limit(path, content->size, limit, error))
            return false;
    }
}

static bool read_file(const char *path, bool gunzip, size_t limit, FileContent *content, Error *error) {
    *content = (FileContent){0};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_file(error, path, "open", errno);
    struct stat status;
    const size_t size = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    gzFile zipped = gunzip ? gzdopen(descriptor, "rb") : NULL;
    bool ok = false;
    if (zipped) {
        gzbuffer(zipped, 1 << 16);
        ok = read_all(path, descriptor, zipped, size, limit, content, error);
        gzclose(zipped);
    } else {
        ok = gunzip ? fail_memory(error)
                    : check_limit(path, size, limit, error) &&
                          read_all(path, descriptor, NULL, size, limit, content, error);
        close(descriptor);
    }
    if (!ok) {
        free(content->data);
        *content = (FileContent){0};
    }
    return ok;
}

bool file_read(const char *path, size_t limit, FileContent *content, Error *error) {
    return read_file(path, false, limit, content, error);
}

bool file_read_gunzip(const char *path, size_t limit, FileContent *content, Error *error) {
    return read_file(path, true, limit, content, error);
}

size_t file_read_start(const char *path, char *start, size_t size) {
    FILE *file = fopen(path, "rbe");
    const size_t count = file ? fread(start, 1, size - 1, file) : 0;
    start[count] = '\0';
    if (file)
        fclose(file);
    return count;
}

bool read_exactly(int file, void *bytes, size_t size, uint64_t offset, Error *error) {
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return fail_machine(error, "cannot read: %s; check the disk, then --resume", strerror(errno));
        if (got == 0)
            return fail_input(error, "the file was cut short while in use; restore it, then --resume");
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

// Where the old group cannot be kept, the new one gets no more than everyone had.
static void copy_permissions(int descriptor, const struct stat *old) {
    const bool same_group = fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    fchmod(descriptor, old->st_mode & (same_group ? 0777 : 0707 | (old->st_mode & 07) << 3));
}

bool atomic_file_open(AtomicFile *file, const char *path, Error *error) {
    *file = (AtomicFile){0};
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    const char *name = path_name(path);
    if (!*name || (exists && S_ISDIR(status.st_mode)))
        return fail_file(error, path, "write", *path ? EISDIR : ENOENT);
    // Renaming would replace a device or a pipe, and /dev/stdout is a link even when it leads to a file.
    if ((exists && !S_ISREG(status.st_mode)) || strcmp(path, "/dev/stdout") == 0)
        return fail_input(error, "%s: is not a regular file; name one", path);
    file->path = strdup(path);
    if (asprintf(&file->temporary, "%.*s.%.200s.%ld.tmp", (int)(name - path), path, name, (long)getpid()) < 0)
        file->temporary = NULL;
    if (file->path && file->temporary) {
        unlink(file->temporary);
        file->stream = fopen(file->temporary, "wbxe");
    }
    if (file->stream && exists)
        copy_permissions(fileno(file->stream), &status);
    if (file->stream)
        return true;
    file_error(error, path, "write", errno);
    atomic_file_abandon(file);
    return false;
}

void atomic_file_abandon(AtomicFile *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (AtomicFile){0};
}

// 0, or the errno of the first failure.
static int sync_and_close(FILE *stream) {
    int cause = 0;
    if (fflush(stream) != 0 || fsync(fileno(stream)) != 0)
        cause = errno;
    // An earlier write failed, and its errno may be lost. A further byte meets the same fault if that still stands.
    if (!cause && ferror(stream))
        cause = write(fileno(stream), "", 1) < 0 ? errno : EIO;
    if (fclose(stream) != 0 && !cause)
        cause = errno;
    return cause;
}

bool atomic_file_commit(AtomicFile *file, Error *error) {
    const int cause = sync_and_close(file->stream);
    file->stream = NULL;
    bool ok = false;
    if (cause)
        file_error(error, file->path, "write", cause);
    else if (rename(file->temporary, file->path) != 0)
        file_error(error, file->path, "rename the new file into place", errno);
    else
        ok = folder_sync(path_above(file->path).text, error);
    if (!ok)
        error->status = STATUS_MACHINE; // the path was good when the file was opened
    atomic_file_abandon(file);
    return ok;
}

bool file_write(const char *path, const void *data, size_t size, Error *error) {
    AtomicFile file;
    if (!atomic_file_open(&file, path, error))
        return false;
    if (size)
        fwrite(data, 1, size, file.stream);
    return atomic_file_commit(&file, error);
}

bool file_is_temporary(const char *name) {
    if (name[0] != '.' || !path_ends_with(name, ".tmp"))
        return false;
    const char *end = name + strlen(name) - strlen(".tmp");
    const char *digits = end;
    while (digits > name && isdigit((unsigned char)digits[-1]))
        digits--;
    return digits < end && digits[-1] == '.';
}

bool folder_make(const char *path, Error *error) {
    char part[PATH_MAX];
    int cause = !*path ? ENOENT : (size_t)snprintf(part, sizeof part, "%s", path) < sizeof part ? 0 : ENAMETOOLONG;
    for (size_t end = 1; !cause && path[end - 1]; end++) {
        if (path[end] && path[end] != '/')
            continue;
        part[end] = '\0';
        const int refusal = mkdir(part, 0777) == 0 ? 0 : errno;
        if (refusal && !path_is_folder(part))
            cause = refusal == EEXIST ? ENOTDIR : refusal;
        part[end] = path[end];
    }
    return !cause || fail_file(error, path, "make the folder", cause);
}

bool folder_sync(const char *path, Error *error) {
    const int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) // a folder may be writable yet not readable
        return errno == EACCES || fail_file(error, path, "sync the folder", errno);
    const int cause = fsync(descriptor) == 0 ? 0 : errno;
    close(descriptor);
    // EINVAL: some network file systems have no such operation.
    return !cause || cause == EINVAL || fail_file(error, path, "sync the folder", cause);
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_exists_in(const char *folder, const char *name) {
    return path_exists(path_below(folder, name).text);
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_same(const char *one, const char *other) {
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

bool path_is_within(const char *path, const char *folder) {
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

bool path_ends_with(const char *path, const char *ending) {
    const size_t length = strlen(path);
    return length >= strlen(ending) && strcasecmp(path + length - strlen(ending), ending) == 0;
}

bool path_ends_with_any(const char *path, const char *const *endings, size_t count) {
    while (count && !path_ends_with(path, endings[count - 1]))
        count--;
    return count > 0;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_join(const char *folder, const char *name) {
    if (name[0] == '/' || !*folder)
        return strdup(name);
    char *path = NULL;
    return asprintf(&path, "%s%s%s", folder, path_ends_with(folder, "/") ? "" : "/", name) < 0 ? NULL : path;
}

PathText path_below(const char *folder, const char *name) {
    const bool alone = name[0] == '/' || !*folder;
    PathText path;
    snprintf(path.text, sizeof path.text, "%s%s%s", alone ? "" : folder,
             alone || path_ends_with(folder, "/") ? "" : "/", name);
    return path;
}

PathText path_with_ending(const char *path, const char *former, const char *ending) {
    PathText result;
    const size_t length = strlen(path) - (path_ends_with(path, former) ? strlen(former) : 0);
    snprintf(result.text, sizeof result.text, "%.*s%s", (int)min_size(length, PATH_MAX), path, ending);
    return result;
}

PathText path_above(const char *path) {
    const size_t length = (size_t)(path_name(path) - path);
    PathText folder;
    snprintf(folder.text, sizeof folder.text, "%.*s", length > 1 ? (int)length - 1 : 1, length ? path : ".");
    return folder;
}

char *path_folder(const char *path) {
    return strdup(path_above(path).text);
}

char *path_absolute(const char *path) {
    char *working = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = path[0] == '/' || working ? path_join(working ? working : "", path) : NULL;
    free(working);
    if (!absolute)
        return NULL;
    char *to = absolute + 1;
    for (const char *from = to; *from; from++) {
        const bool is_dot = from[0] == '.' && (from[1] == '/' || !from[1]);
        if (to[-1] != '/' || (*from != '/' && !is_dot))
            *to++ = *from;
    }
    if (to > absolute + 1 && to[-1] == '/' && !path_ends_with(path, "/"))
        to--;
    *to = '\0';
    return absolute;
}

// `links` counts down those that may still be followed.
// NOLINTNEXTLINE(misc-no-recursion): each call takes a name off the path, or follows a link
static char *resolve(const char *path, size_t *links) {
    char *const real = realpath(path, NULL);
    if (real || errno == ENOMEM || strlen(path) >= PATH_MAX)
        return real ? real : strdup(path);
    char bare[PATH_MAX], target[PATH_MAX] = "";
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    snprintf(bare, sizeof bare, "%.*s", (int)length, path);
    const bool link = *links && readlink(bare, target, sizeof target - 1) > 0;
    *links -= link;
    char *const above = path_folder(bare);
    char *const folder = above ? resolve(above, links) : NULL;
    char *const joined = folder ? path_join(folder, link ? target : path_name(bare)) : NULL;
    char *const result = link && joined ? resolve(joined, links) : joined;
    free(above);
    free(folder);
    if (link)
        free(joined);
    return result;
}

char *path_resolve(const char *path) {
    size_t links = 40; // as in Linux
    char *const absolute = path_absolute(path);
    char *const result = absolute ? resolve(absolute, &links) : NULL;
    free(absolute);
    return result;
}

bool bytes_parse(const char *text, size_t *bytes, Error *error) {
    static const char prefixes[] = "KMGT";
    char *unit = NULL;
    double value = strtod(text, &unit);
    const bool plain = unit > text && text + strspn(text, " 0123456789.") >= unit;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        value *= (double)((uint64_t)1024 << 10 * (prefix - prefixes));
        unit += strcasecmp(unit + 1, "iB") == 0 || strcasecmp(unit + 1, "i") == 0 ? 2 : 1;
    }
    if (!plain || (*unit && strcasecmp(unit, "B") != 0) || value >= 0x1p62 || (!prefix && strchr(text, '.')))
        return fail_input(error, "\"%.80s\" is not a size; write it like 1500M or 1.5G", text);
    *bytes = (size_t)value;
    return true;
}

BytesText bytes_format(size_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < LENGTH(units); unit++)
        value /= 1024;
    BytesText result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return result;
}

char *memstream_finish(FILE *stream, char **text) {
    const bool failed = ferror(stream);
    if (fclose(stream) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}
