// make_idx PREFIX COUNT CxHxW CLASSES [SEED] writes PREFIX-images and PREFIX-labels.
// Record n has class n % CLASSES, and is that class's fixed pattern plus noise from the seed.
#include "base/file.h"
#include "base/random.h"
#include "config/options.h"

typedef struct {
    size_t count, classes, seed;
    Shape shape;
} Request;

static void put_header(FILE *out, const size_t *sizes, size_t rank) {
    const uint8_t magic[] = {0, 0, 8, (uint8_t)rank};
    fwrite(magic, 1, sizeof magic, out);
    for (size_t i = 0; i < rank; i++)
        for (int shift = 24; shift >= 0; shift -= 8)
            fputc((uint8_t)(sizes[i] >> shift), out);
}

static void put_images(FILE *out, const Request *request) {
    const Shape shape = request->shape;
    if (shape.c == 1)
        put_header(out, (size_t[]){request->count, shape.h, shape.w}, 3);
    else
        put_header(out, (size_t[]){request->count, shape.c, shape.h, shape.w}, 4);
    for (size_t n = 0; n < request->count; n++) {
        const uint64_t pattern = random_bits(random_key(0, "pattern"), n % request->classes);
        const uint64_t noise = random_bits(request->seed, n);
        for (size_t i = 0; i < shape_size(shape); i++)
            fputc((int)(128 * random_below(pattern, i, 2) + random_below(noise, i, 128)), out);
    }
}

static void put_labels(FILE *out, const Request *request) {
    put_header(out, &request->count, 1);
    for (size_t n = 0; n < request->count; n++)
        fputc((int)(n % request->classes), out);
}

static bool write_part(const char *prefix, const char *part, void (*put)(FILE *, const Request *),
                       const Request *request, Error *error) {
    char path[4096];
    snprintf(path, sizeof path, "%s-%s", prefix, part);
    AtomicFile file;
    if (!atomic_file_open(&file, path, error))
        return false;
    put(file.stream, request);
    return atomic_file_commit(&file, error);
}

int main(int argc, char **argv) {
    static const Option arguments[] = {
        {.kind = OPTION_SIZE, .offset = offsetof(Request, count)},
        {.kind = OPTION_SHAPE, .offset = offsetof(Request, shape)},
        {.kind = OPTION_SIZE, .offset = offsetof(Request, classes), .min = 1, .max = 256},
        {.kind = OPTION_SIZE, .offset = offsetof(Request, seed)},
    };
    Request request = {.classes = 1, .seed = 1};
    Error error;
    bool ok = argc == 5 || argc == 6 || fail_input(&error, "usage: make_idx PREFIX COUNT CxHxW CLASSES [SEED]");
    for (int i = 2; ok && i < argc; i++)
        ok = option_parse_value(&arguments[i - 2], argv[i], &request, &error);
    if (ok && write_part(argv[1], "images", put_images, &request, &error) &&
        write_part(argv[1], "labels", put_labels, &request, &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return (int)error.status;
}
