#include "data/image_list.h"

#include "base/file.h"
#include "base/log.h"
#include "data/folder_walk.h"
#include "formats/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const size_t MAX_TEXT_BYTES = (size_t)1 << 32;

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
    buffer_free(&list->names);
    buffer_free(&list->starts);
    buffer_free(&list->labels);
    buffer_free(&list->lines);
    *list = (ImageList){0};
}

static bool add_name(ImageList *list, const char *name) {
    const size_t start = list->names.size;
    list->count++;
    return buffer_append(&list->starts, &start, sizeof start) && buffer_append(&list->names, name, strlen(name) + 1);
}

static int compare_names(const void *a, const void *b, void *names) {
    return strcmp((const char *)names + *(const size_t *)a, (const char *)names + *(const size_t *)b);
}

static void sort_names(ImageList *list) {
    if (list->count)
        qsort_r(list->starts.data, list->count, sizeof(size_t), compare_names, list->names.data);
}

static bool append_line(Buffer *text, const char *line) {
    return buffer_append(text, line, strlen(line)) && buffer_append(text, "\n", 1);
}

// Hands the text over as a string, or frees it if `ok` is false.
static bool finish_text(Buffer *text, bool ok, char **result, Error *error) {
    ok = ok && (buffer_append(text, "", 1) || fail_memory(error));
    if (!ok)
        buffer_free(text);
    *result = text->data;
    return ok;
}

typedef struct {
    FileContent content;
    char *next;
    size_t number;
} Lines;

static bool lines_open(Lines *lines, const char *path, Error *error) {
    *lines = (Lines){0};
    if (!file_read(path, MAX_TEXT_BYTES, &lines->content, error))
        return false;
    lines->next = lines->content.data + (strncmp(lines->content.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    return strlen(lines->content.data) == lines->content.size ||
           fail_input(error, "%s: not plain text (it is binary, or UTF-16); name a text file saved as UTF-8", path);
}

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && (text[length - 1] == ' ' || text[length - 1] == '\t');)
        text[--length] = '\0';
    return text;
}

// Trimmed; NULL at the end. LF, CRLF and CR all end a line.
static char *lines_next(Lines *lines) {
    char *const line = lines->next;
    if (!*line)
        return NULL;
    char *const end = line + strcspn(line, "\r\n");
    lines->next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    lines->number++;
    return trim(line);
}

bool class_names_read(const char *path, char **names, Error *error) {
    Lines lines;
    Buffer text = {0};
    bool ok = lines_open(&lines, path, error);
    size_t count = 0;
    for (const char *line; ok && (line = lines_next(&lines));) {
        if (*line && ++count != lines.number)
            ok = fail_input(error, "%s:%zu: a blank line would shift the labels after it; remove it", path, count);
        else if (*line)
            ok = append_line(&text, line) || fail_memory(error);
    }
    free(lines.content.data);
    ok = ok && (count || fail_input(error, "%s: the file is empty; write a class name on each line", path));
    return finish_text(&text, ok, names, error);
}

static bool add_class_folder(void *context, const char *name, bool folder) {
    return !folder || strcmp(name, "__MACOSX") == 0 || add_name(context, name);
}

bool class_names_of_folder(const char *path, char **names, Error *error) {
    ImageList folders = {0};
    Buffer text = {0};
    bool ok = folder_walk(&(FolderWalk){path, "", false, add_class_folder, &folders}, error);
    if (ok && !folders.count)
        ok = fail_input(error, "%s: holds no folders; put each class's images in a folder of its name, %s", path,
                        "name a list file, or set format = lmdb for a database");
    if (ok)
        sort_names(&folders);
    for (size_t i = 0; ok && i < folders.count; i++) {
        const char *const name = image_list_name(&folders, i);
        ok = strchr(name, '\n') ? fail_input(error, "%s: a class folder's name holds a line break; rename it", path)
                                : append_line(&text, name) || fail_memory(error);
    }
    image_list_free(&folders);
    return finish_text(&text, ok, names, error);
}

static bool has_ending(const char *name, const char *const *endings) {
    for (; *endings; endings++)
        if (path_ends_with(name, *endings))
            return true;
    return false;
}

typedef struct {
    ImageList *list;
    size_t left_out;
    char example[256];
} ImageFinder;

static bool add_image(void *context, const char *name, bool folder) {
    static const char *const readable[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", NULL};
    static const char *const others[] = {".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic", ".avif", ".ppm", NULL};
    (void)folder;
    ImageFinder *const finder = context;
    if (has_ending(name, readable) && strchr(name, '/'))
        return add_name(finder->list, name);
    if ((has_ending(name, readable) || has_ending(name, others)) && !finder->left_out++)
        snprintf(finder->example, sizeof finder->example, "%s", name);
    return true;
}

// The place in `class_names` of the folder that `name` starts with, or -1.
static int32_t find_class(const char *class_names, const char *name, size_t length) {
    int32_t label = 0;
    for (const char *at = class_names; *at; at = strchr(at, '\n') + 1, label++)
        if (strncmp(at, name, length) == 0 && at[length] == '\n')
            return label;
    return -1;
}

static bool label_by_folder(ImageList *list, const char *path, Error *error) {
    int32_t *const labels = buffer_resize(&list->labels, list->count * sizeof *labels);
    if (!labels)
        return fail_memory(error);
    for (size_t i = 0; i < list->count; i++) {
        const char *const name = image_list_name(list, i);
        const size_t length = strcspn(name, "/");
        const bool as_before = i > 0 && strncmp(name, image_list_name(list, i - 1), length + 1) == 0;
        labels[i] = as_before ? labels[i - 1] : find_class(list->class_names, name, length);
        if (labels[i] < 0)
            return fail_input(error, "%s: the folder `%.*s` is not one of the net's classes; rename or remove it", path,
                              (int)length, name);
    }
    return true;
}

static bool read_folder(ImageList *list, const char *path, const char *class_names, Error *error) {
    if (!class_names_of_folder(path, &list->class_names, error))
        return false;
    if (class_names) {
        free(list->class_names);
        list->class_names = strdup(class_names);
    }
    list->root = strdup(path);
    if (!list->root || !list->class_names)
        return fail_memory(error);
    ImageFinder finder = {.list = list};
    if (!folder_walk(&(FolderWalk){path, "", true, add_image, &finder}, error))
        return false;
    if (finder.left_out)
        log_warning("%s: left out %zu images, such as %s, that are not JPEG or PNG or lie in no class's folder", path,
                    finder.left_out, finder.example);
    if (!list->count)
        return fail_input(error, "%s: its folders hold no .jpg, .jpeg or .png files; put the images there", path);
    sort_names(list);
    return label_by_folder(list, path, error);
}

// A line is a path and a label, parted by the last white space.
static bool add_listed(ImageList *list, char *line, const char *path, size_t number, Error *error) {
    char *word = line + strlen(line);
    while (word > line && word[-1] != ' ' && word[-1] != '\t')
        word--;
    char *end = NULL;
    const long long label = strtoll(word, &end, 10);
    if (word == line || *end || label < INT32_MIN || label > INT32_MAX)
        return fail_input(error, "%s:%zu: `%.200s` does not end with a class number; write lines such as `cat.jpg 0`",
                          path, number, line);
    *word = '\0';
    return (add_name(list, trim(line)) && buffer_append(&list->labels, &(int32_t){(int32_t)label}, sizeof(int32_t)) &&
            buffer_append(&list->lines, &(uint32_t){(uint32_t)number}, sizeof(uint32_t))) ||
           fail_memory(error);
}

static bool read_list_file(ImageList *list, const char *path, const char *root, Error *error) {
    list->root = root ? strdup(root) : path_folder(path);
    if (!list->root)
        return fail_memory(error);
    Lines lines;
    bool ok = lines_open(&lines, path, error);
    for (char *line; ok && (line = lines_next(&lines));)
        ok = !*line || add_listed(list, line, path, lines.number, error);
    free(lines.content.data);
    return ok && (list->count || fail_input(error, "%s: the list is empty; write lines such as `cat.jpg 0`", path));
}

bool image_list_read(ImageList *list, const char *path, const char *root, const char *class_names, Error *error) {
    *list = (ImageList){.path = path};
    return path_is_folder(path) ? read_folder(list, path, class_names, error) : read_list_file(list, path, root, error);
}

static bool fail_image_file(int cause, Error *error) {
    const bool machine = cause == EMFILE || cause == ENFILE || cause == ENOMEM;
    error_set(error, machine ? STATUS_MACHINE : STATUS_INPUT, "cannot read: %s", strerror(cause));
    return false;
}

static bool read_whole(int descriptor, Buffer *file, Error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_image_file(errno, error);
    if (!S_ISREG(status.st_mode))
        return fail_input(error, S_ISDIR(status.st_mode) ? "a folder, not an image file; name the files in it"
                                                         : "a pipe or device, not an image file; save it as a file");
    if (status.st_size > IMAGE_MAX_FILE_BYTES)
        return fail_input(error, "the file is larger than the limit of %s", bytes_format(IMAGE_MAX_FILE_BYTES).text);
    if (!buffer_resize(file, (size_t)status.st_size))
        return fail_memory(error);
    const ssize_t got = read(descriptor, file->data, file->size);
    file->size = got < 0 ? 0 : (size_t)got;
    return got >= 0 || fail_image_file(errno, error);
}

bool image_file_read(const char *root, const char *name, Buffer *file, Error *error) {
    char *const path = path_join(root, name);
    if (!path)
        return fail_memory(error);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool ok = descriptor >= 0 ? read_whole(descriptor, file, error) : fail_image_file(errno, error);
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return ok;
}
