// Files and paths. Every message names the path. A path that is wrong (missing, forbidden, a folder) gives
// STATUS_INPUT; a disk that fails or is full gives STATUS_MACHINE.
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdio.h>

// A file's content. data[size] is a NUL, so text can be used as a string. The caller frees `data`.
typedef struct {
    char *data;
    size_t size;
} FileContent;

// Fills in "PATH: cannot ACTION: cause; remedy" and the status that suits `cause`, an errno.
void file_error(Error *error, const char *path, const char *action, int cause);
#define fail_file(...) (file_error(__VA_ARGS__), false)

// Both refuse more than `limit` bytes, and leave `content` zeroed after a failure.
bool file_read(const char *path, size_t limit, FileContent *content, Error *error);
// Gzipped or plain, whatever the name. `limit` applies to the inflated size. A cut or damaged stream is an error.
bool file_read_gunzip(const char *path, size_t limit, FileContent *content, Error *error);
// Reads up to `size` - 1 bytes, and adds a NUL. Returns their number, which is 0 if the file cannot be read.
size_t file_read_start(const char *path, char *start, size_t size);

// All of `size` bytes at `offset` of a file that was whole when it was opened. The message names no path.
bool read_exactly(int file, void *bytes, size_t size, uint64_t offset, Error *error);

// A file that appears under its name only once all of it is on the disk; until then the old one stays as it was.
// The new file has the old one's permissions. A link of that name is replaced, and what it led to is left alone.
// Write to `stream` without checking: atomic_file_commit reports any failure.
typedef struct {
    FILE *stream;
    char *path, *temporary; // the temporary is ".NAME.PID.tmp" in the same folder
} AtomicFile;

bool atomic_file_open(AtomicFile *file, const char *path, Error *error);
// Flushes, syncs, renames and syncs the folder. Frees everything and leaves no temporary, also after a failure.
bool atomic_file_commit(AtomicFile *file, Error *error);
// Gives up. Harmless on a zeroed or committed file.
void atomic_file_abandon(AtomicFile *file);
bool file_write(const char *path, const void *data, size_t size, Error *error);
// Whether a name in a folder is a temporary, such as a killed process leaves.
bool file_is_temporary(const char *name);

// Like mkdir -p.
bool folder_make(const char *path, Error *error);
// Makes earlier renames and new names in the folder survive a power cut.
bool folder_sync(const char *path, Error *error);

bool path_exists(const char *path);
// An absolute `name` ignores the folder.
bool path_exists_in(const char *folder, const char *name);
bool path_is_folder(const char *path);
// Whether both lead to one file or folder.
bool path_is_same(const char *one, const char *other);
// By their texts alone: whether the path is the folder, or lies below it.
bool path_is_within(const char *path, const char *folder);
// Both ignore letter case.
bool path_ends_with(const char *path, const char *ending);
bool path_ends_with_any(const char *path, const char *const *endings, size_t count);
// What follows the last slash; points into `path`.
const char *path_name(const char *path);

// A path that needs no freeing. One that is too long is cut to a length that system calls still refuse.
typedef struct {
    char text[PATH_MAX + 1];
} PathText;
// As path_join and path_folder.
PathText path_below(const char *folder, const char *name);
PathText path_above(const char *path);
// With `ending` in place of `former`, or added if the path does not end so.
PathText path_with_ending(const char *path, const char *former, const char *ending);

// The caller frees the results of these four, which are NULL if memory ran out.
// `name` itself if that is absolute.
char *path_join(const char *folder, const char *name);
// "." for a bare name.
char *path_folder(const char *path);
// Against the working folder. The path need not exist; "." parts and doubled slashes go, ".." and links stay.
char *path_absolute(const char *path);
// Absolute, with all links and ".." resolved. The path need not exist, nor what a link leads to.
char *path_resolve(const char *path);

// "4096", "1500M", "1.5 GiB", "2gb": K, M, G and T are powers of 1024. The message names no place.
bool bytes_parse(const char *text, size_t *bytes, Error *error);
// "12.3 MiB". Use as printf("%s", bytes_format(size).text).
typedef struct {
    char text[24];
} BytesText;
BytesText bytes_format(size_t bytes);

// Closes a stream from open_memstream(text, ...) and hands over the text. NULL if memory ran out.
char *memstream_finish(FILE *stream, char **text);
