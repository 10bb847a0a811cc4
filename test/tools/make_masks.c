// make_masks FOLDER COUNT HxW [classes=N] [style=STYLE] [mixed=true] [colour=true] [border=true] [ending=TEXT] [seed=N]
// Writes FOLDER/images/0.png and FOLDER/masks/0.png and so on: noisy discs, whose brightness gives their class.
#include "base/file.h"
#include "base/random.h"
#include "config/options.h"
#include "formats/image.h"

typedef enum { STYLE_NUMBERS, STYLE_WHITE, STYLE_COLOURS } Style;

enum { DISCS = 4, NOISE = 24, BORDER = 255 };

typedef struct {
    const char *folder, *ending;
    size_t count, classes, seed;
    Pair size;
    Style style;        // white: the classes spread from 0 to 255. colours: class c is 40 c, 0, 20 c
    bool mixed, colour; // sizes grow by up to a half; the images are RGB
    bool border;        // the masks' top row is 255
} Request;

static uint8_t class_at(const Request *request, uint64_t key, Pair size, size_t y, size_t x) {
    uint8_t label = 0;
    for (size_t disc = 0; disc < DISCS; disc++) {
        const double down = (double)y - (double)random_below(key, 3 * disc, size.h);
        const double across = (double)x - (double)random_below(key, 3 * disc + 1, size.w);
        const double radius = (double)min_size(size.h, size.w) * (0.12 + 0.12 * random_uniform(key, 3 * disc + 2));
        if (down * down + across * across <= radius * radius)
            label = (uint8_t)(1 + (key % 1024 + disc) % (request->classes - 1));
    }
    return label;
}

static void draw(const Request *request, uint64_t key, Shape shape, uint8_t *image, uint8_t *mask) {
    for (size_t i = 0; i < shape_pixels(shape); i++) {
        const size_t label = class_at(request, key, (Pair){shape.h, shape.w}, i / shape.w, i % shape.w);
        const size_t level = label * UINT8_MAX / (request->classes - 1);
        const bool on_border = request->border && i < shape.w;
        for (size_t c = 0; c < shape.c; c++)
            *image++ = (uint8_t)(20 + level * 3 / 4 + random_below(~key, i * shape.c + c, NOISE));
        const size_t colour[] = {40 * label, 0, 20 * label};
        for (size_t c = 0; request->style == STYLE_COLOURS && c < LENGTH(colour); c++)
            *mask++ = (uint8_t)(on_border ? BORDER : colour[c]);
        if (request->style != STYLE_COLOURS)
            *mask++ = (uint8_t)(on_border ? BORDER : request->style == STYLE_WHITE ? level : label);
    }
}

static bool save(const Request *request, const char *kind, size_t number, const char *ending, const uint8_t *pixels,
                 Shape shape, Error *error) {
    const PathText folder = path_below(request->folder, kind);
    char name[256];
    snprintf(name, sizeof name, "%zu%s.png", number, ending);
    Bytes file = {0};
    bool ok = folder_make(folder.text, error) && image_encode(IMAGE_PNG, pixels, shape, &file, error);
    FILE *const out = ok ? fopen(path_below(folder.text, name).text, "wbe") : NULL;
    const bool written = out && fwrite(file.data, 1, file.size, out) == file.size;
    ok = ok && ((out && fclose(out) == 0 && written) || fail_input(error, "%s: cannot write %s", folder.text, name));
    bytes_free(&file);
    return ok;
}

static bool write_pair(const Request *request, size_t number, Error *error) {
    const uint64_t key = random_bits(request->seed, number);
    const Pair size = request->size;
    const Shape shape = {request->colour ? 3 : 1,
                         size.h + (request->mixed ? random_below(key, 100, size.h / 2 + 1) : 0),
                         size.w + (request->mixed ? random_below(key, 101, size.w / 2 + 1) : 0)};
    uint8_t *const image = malloc(6 * shape_pixels(shape));
    if (!image)
        return fail_memory(error);
    uint8_t *const mask = image + 3 * shape_pixels(shape);
    draw(request, key, shape, image, mask);
    const bool ok = save(request, "images", number, "", image, shape, error) &&
                    save(request, "masks", number, request->ending, mask,
                         (Shape){request->style == STYLE_COLOURS ? 3 : 1, shape.h, shape.w}, error);
    free(image);
    return ok;
}

#define KEY(member, option_kind) .name = #member, .kind = (option_kind), .offset = offsetof(Request, member)

static const char *const styles[] = {"numbers", "white", "colours", NULL};
static const Option arguments[] = {
    {KEY(folder, OPTION_TEXT)},
    {KEY(count, OPTION_SIZE)},
    {KEY(size, OPTION_PAIR)},
    {KEY(classes, OPTION_SIZE), .min = 2, .max = 255},
    {KEY(style, OPTION_CHOICE), .choices = styles},
    {KEY(mixed, OPTION_BOOL)},
    {KEY(colour, OPTION_BOOL)},
    {KEY(border, OPTION_BOOL)},
    {KEY(ending, OPTION_TEXT)},
    {KEY(seed, OPTION_SIZE)},
};

static bool parse_option(const char *text, Request *request, Error *error) {
    const size_t length = strcspn(text, "=");
    for (size_t i = 0; text[length] && i < LENGTH(arguments); i++)
        if (strlen(arguments[i].name) == length && strncmp(text, arguments[i].name, length) == 0)
            return option_parse_value(&arguments[i], text + length + 1, request, error);
    return fail_input(error, "unknown option %s", text);
}

int main(int argc, char **argv) {
    Request request = {.ending = "", .classes = 2};
    Error error;
    bool ok = argc >= 4 || fail_input(&error, "usage: make_masks FOLDER COUNT HxW [OPTION=VALUE]...");
    for (int i = 1; ok && i < argc; i++)
        ok = i < 4 ? option_parse_value(&arguments[i - 1], argv[i], &request, &error)
                   : parse_option(argv[i], &request, &error);
    for (size_t i = 0; ok && i < request.count; i++)
        ok = write_pair(&request, i, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? 0 : (int)error.status;
}
