// make_scenes FOLDER COUNT CxHxW SPREAD SEED ENDING
// Writes FOLDER/class-K/N.ENDING for K = N % 3: pictures in which no two places or channels look alike. Each side is up
// to SPREAD longer than the shape's. A .pnm file has 12 bits. Without a spread, FOLDER-images and FOLDER-labels hold
// the same 8-bit pictures as IDX.
#include "base/file.h"
#include "base/random.h"
#include "config/options.h"
#include "formats/image.h"

enum { CLASSES = 3, DEEP_WHITE = 4095 };

typedef struct {
    const char *folder;
    size_t count;
    Shape shape;
    size_t spread, seed;
    const char *ending;
    FILE *images, *labels;
} Request;

// From 0 to 1: a slope that belongs to the class and the channel, and noise.
static float brightness(uint64_t key, size_t label, Shape shape, size_t index) {
    const size_t channel = index % shape.c, pixel = index / shape.c, row = pixel / shape.w;
    const float down = (float)row / (float)shape.h, across = (float)(pixel % shape.w) / (float)shape.w;
    const float slopes[CLASSES] = {down, across, 1 - down * across};
    return 0.6F * slopes[(label + channel) % CLASSES] + 0.05F * (float)channel + 0.3F * random_uniform(key, index);
}

static bool encode_deep(uint64_t key, size_t label, Shape shape, Bytes *file) {
    char header[64];
    snprintf(header, sizeof header, "P%d %zu %zu %d\n", shape.c == 1 ? 5 : 6, shape.w, shape.h, DEEP_WHITE);
    file->size = 0;
    bool ok = bytes_append(file, header, strlen(header));
    for (size_t i = 0; ok && i < shape_size(shape); i++) {
        const unsigned value = (unsigned)(DEEP_WHITE * brightness(key, label, shape, i));
        ok = bytes_append(file, (uint8_t[]){(uint8_t)(value >> 8), (uint8_t)value}, 2);
    }
    return ok;
}

static bool write_scene(const Request *request, size_t number, Bytes *pixels, Bytes *file, Error *error) {
    const uint64_t key = random_bits(request->seed, number);
    const size_t label = number % CLASSES;
    const Shape shape = {request->shape.c, request->shape.h + random_below(~key, 0, request->spread + 1),
                         request->shape.w + random_below(~key, 1, request->spread + 1)};
    uint8_t *const bytes = bytes_resize(pixels, shape_size(shape));
    if (!bytes)
        return fail_memory(error);
    for (size_t i = 0; i < shape_size(shape); i++)
        bytes[i] = (uint8_t)(255 * brightness(key, label, shape, i));
    for (size_t i = 0; request->images && i < shape_size(shape); i++)
        fputc(bytes[i % shape_pixels(shape) * shape.c + i / shape_pixels(shape)], request->images);
    if (request->labels)
        fputc((int)label, request->labels);

    const ImageKind kind = strcmp(request->ending, "png") == 0 ? IMAGE_PNG : IMAGE_JPEG;
    const bool encoded = strcmp(request->ending, "pnm") == 0
                             ? encode_deep(key, label, shape, file) || fail_memory(error)
                             : image_encode(kind, bytes, shape, file, error);
    char folder[2048], path[4096];
    snprintf(folder, sizeof folder, "%s/class-%zu", request->folder, label);
    snprintf(path, sizeof path, "%s/%zu.%s", folder, number, request->ending);
    return encoded && folder_make(folder, error) && file_write(path, file->data, file->size, error);
}

static FILE *start_idx(const char *folder, const char *ending, size_t rank, const size_t *sizes) {
    char path[4096];
    snprintf(path, sizeof path, "%s-%s", folder, ending);
    FILE *const out = fopen(path, "wbe");
    if (!out)
        abort();
    fwrite((uint8_t[]){0, 0, 8, (uint8_t)rank}, 1, 4, out);
    for (size_t i = 0; i < 4 * rank; i++)
        fputc((int)(sizes[i / 4] >> 8 * (3 - i % 4) & 0xff), out);
    return out;
}

int main(int argc, char **argv) {
    static const Option arguments[] = {
        {.kind = OPTION_TEXT, .offset = offsetof(Request, folder)},
        {.kind = OPTION_SIZE, .offset = offsetof(Request, count)},
        {.kind = OPTION_SHAPE, .offset = offsetof(Request, shape)},
        {.kind = OPTION_SIZE, .offset = offsetof(Request, spread)},
        {.kind = OPTION_SIZE, .offset = offsetof(Request, seed)},
        {.kind = OPTION_TEXT, .offset = offsetof(Request, ending)},
    };
    Request request = {0};
    Bytes pixels = {0}, file = {0};
    Error error;
    bool ok = argc == 7 || fail_input(&error, "usage: make_scenes FOLDER COUNT CxHxW SPREAD SEED ENDING");
    for (int i = 1; ok && i < argc; i++)
        ok = option_parse_value(&arguments[i - 1], argv[i], &request, &error);
    if (ok && !request.spread) {
        const size_t sizes[] = {request.count, request.shape.c, request.shape.h, request.shape.w};
        request.images = start_idx(request.folder, "images", 4, sizes);
        request.labels = start_idx(request.folder, "labels", 1, sizes);
    }
    for (size_t i = 0; ok && i < request.count; i++)
        ok = write_scene(&request, i, &pixels, &file, &error);
    if (request.images && (fclose(request.images) | fclose(request.labels)))
        ok = fail_machine(&error, "cannot write the IDX files");
    bytes_free(&pixels);
    bytes_free(&file);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? 0 : (int)error.status;
}
