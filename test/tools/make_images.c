// make_images COUNT HxW RED,GREEN,BLUE PATH_PREFIX ENDING
// Writes PATH_PREFIX0.ENDING and so on: PNG or JPEG files of one colour. One number in its place makes them grey.
#include "base/file.h"
#include "config/options.h"
#include "formats/image.h"

typedef struct {
    size_t count;
    Pair size;
    Numbers colour;
    const char *prefix, *ending;
} Request;

static bool write_images(const Request *request, Bytes *pixels, Bytes *file, Error *error) {
    const Shape shape = {request->colour.count, request->size.h, request->size.w};
    if (!bytes_resize(pixels, shape_size(shape)))
        return fail_memory(error);
    for (size_t i = 0; i < shape_size(shape); i++)
        ((uint8_t *)pixels->data)[i] = (uint8_t)request->colour.values[i % shape.c];
    const ImageKind kind = path_ends_with(request->ending, "png") ? IMAGE_PNG : IMAGE_JPEG;
    bool ok = image_encode(kind, pixels->data, shape, file, error);
    for (size_t i = 0; ok && i < request->count; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s%zu.%s", request->prefix, i, request->ending);
        char *const folder = path_folder(path);
        ok =
            folder ? folder_make(folder, error) && file_write(path, file->data, file->size, error) : fail_memory(error);
        free(folder);
    }
    return ok;
}

int main(int argc, char **argv) {
    static const Option arguments[] = {
        {.kind = OPTION_SIZE, .offset = offsetof(Request, count)},
        {.kind = OPTION_PAIR, .offset = offsetof(Request, size)},
        {.kind = OPTION_NUMBERS, .offset = offsetof(Request, colour), .max = 255},
        {.kind = OPTION_TEXT, .offset = offsetof(Request, prefix)},
        {.kind = OPTION_TEXT, .offset = offsetof(Request, ending)},
    };
    Request request = {0};
    Bytes pixels = {0}, file = {0};
    Error error;
    bool ok = argc == 6 || fail_input(&error, "usage: make_images COUNT HxW RED,GREEN,BLUE PATH_PREFIX ENDING");
    for (int i = 1; ok && i < argc; i++)
        ok = option_parse_value(&arguments[i - 1], argv[i], &request, &error);
    ok = ok && write_images(&request, &pixels, &file, &error);
    bytes_free(&pixels);
    bytes_free(&file);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? 0 : (int)error.status;
}
