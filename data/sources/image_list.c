#include "data/sources/image_list.h"

#include "base/file.h"
#include "formats/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

const char *image_list_name(const ImageList *list, size_t index) {
    return (const char *)list->names.data + ((const size_t *)list->starts.data)[index];
}

void image_list_locate(const ImageList *list, size_t index, Error *error) {
    const char *const name = image_list_name(list, index);
    error_prefix(error, "%s%s%s", name[0] == '/' ? "" : list->root, name[0] == '/' ? "" : "/", name);
    if (list->lines.size)
        error_prefix(error, "%s:%u", list->path, ((const uint32_t *)list->lines.data)[index]);
}

void image_list_free(ImageList *list) {
    free(list->root);
    free(list->class_names);
    free(list->folder_names);
    bytes_free(&list->names);
    bytes_free(&list->starts);
    bytes_free(&list->labels);
    bytes_free(&list->lines);
    *list = (ImageList){0};
}

bool image_list_add(ImageList *list, const char *name) {
    const size_t start = list->names.size;
    list->count++;
    return bytes_append(&list->starts, &start, sizeof start) && bytes_append(&list->names, name, strlen(name) + 1);
}

static int compare_names(const void *a, const void *b, void *names) {
    return strcmp((const char *)names + *(const size_t *)a, (const char *)names + *(const size_t *)b);
}

void image_list_sort(ImageList *list) {
    if (list->count)
        qsort_r(list->starts.data, list->count, sizeof(size_t), compare_names, list->names.data);
}

bool image_name_is_unread(const char *name) {
    static const char *const endings[] = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".j2k", ".psd", ".exr", ".hdr",
                                          ".dcm",  ".svg",  ".tga",  ".pcx", ".dng", ".cr2", ".cr3", ".nef", ".arw"};
    return path_ends_with_any(name, endings, LENGTH(endings));
}

static bool fail_image_file(int cause, Error *error) {
    const bool machine = cause == EMFILE || cause == ENFILE || cause == ENOMEM;
    error_set(error, machine ? STATUS_MACHINE : STATUS_INPUT, "cannot read: %s", strerror(cause));
    return false;
}

static bool read_start(int descriptor, size_t most, Bytes *file, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_image_file(errno, error);
    if (!S_ISREG(status.st_mode))
        return fail_input(error, S_ISDIR(status.st_mode) ? "a folder, not an image file; name the files in it"
                                                         : "a pipe or device, not an image file; save it as a file");
    const size_t size = min_size((size_t)status.st_size, most);
    if (size > IMAGE_MAX_FILE_BYTES)
        return fail_input(error, "the file is larger than the limit of %s", bytes_format(IMAGE_MAX_FILE_BYTES).text);
    if (!bytes_resize(file, size))
        return fail_memory(error);
    const ssize_t got = read(descriptor, file->data, file->size);
    file->size = got < 0 ? 0 : (size_t)got;
    return got >= 0 || fail_image_file(errno, error);
}

bool image_file_read_start(const char *root, const char *name, size_t most, Bytes *file, Error *error) {
    const int descriptor = open(path_below(root, name).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_image_file(errno, error);
    const bool ok = read_start(descriptor, most, file, error);
    close(descriptor);
    return ok;
}

bool image_file_read(const char *root, const char *name, Bytes *file, Error *error) {
    return image_file_read_start(root, name, SIZE_MAX, file, error);
}
