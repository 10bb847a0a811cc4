#include "trainer/report/pictures.h"

#include "data/batch_layout.h"
#include "data/transforms/resize.h"
#include "device/reference/reference.h"
#include "trainer/report/html.h"

#include <math.h>
#include <resolv.h>

enum {
    MAX_SIDE = 160,
    MAX_EXACT_SIDE = 64, // up to here, a PNG is tried first
    MAX_FILE_BYTES = 9000,
    MAX_SOURCE_BYTES = MAX_FILE_BYTES / 3 * 4 + 64, // as a data URL
    JPEG_QUALITY = 80,
    FAINT_LEVEL = 32, // bytes that all lie below this would look black
};

// The values that show as black and white.
typedef struct {
    float black, white;
} Levels;

bool pictures_suit(const DataFormat *format) {
    return format->encoding != ENCODING_BITS && format->shape.h > 1 && format->shape.w > 1;
}

static Levels find_levels(const ShownBatch *batch) {
    const DataFormat *format = &batch->layout->data;
    const bool floats = format->encoding == ENCODING_FLOATS;
    const void *values = batch_slot(batch->layout, batch->bytes, 0).values;
    Levels levels = {floats ? INFINITY : 0, -INFINITY};
    for (size_t i = 0; i < batch->count * shape_size(format->stored); i++) {
        const float value = floats ? ((const float *)values)[i] : (float)((const uint8_t *)values)[i];
        if (!floats && value >= FAINT_LEVEL)
            return (Levels){0, 255};
        levels.black = value < levels.black ? value : levels.black;
        levels.white = value > levels.white ? value : levels.white;
    }
    return levels.white > levels.black ? levels : (Levels){0, 255};
}

// Grey or RGB bytes, with the crop and the flips that the device would apply. Of other channels, the first is shown.
// NULL if memory ran out.
static uint8_t *draw_record(const ShownBatch *batch, size_t index, Levels levels, Shape shape) {
    const DataFormat *format = &batch->layout->data;
    const size_t channels = format->shape.c;
    float *values = calloc(shape_size(format->shape) + 2 * channels, sizeof *values);
    uint8_t *pixels = values ? malloc(shape_size(shape)) : NULL;
    if (pixels) {
        float *mean = values + shape_size(format->shape), *scale = mean + channels;
        for (size_t c = 0; c < channels; c++) {
            mean[c] = levels.black;
            scale[c] = (float)(255 / ((double)levels.white - levels.black));
        }
        const BatchSlot slot = batch_slot(batch->layout, batch->bytes, index);
        reference_unpack(NULL, &(UnpackOp){1, *format, slot.values, slot.transform, mean, scale, .y = values});
        for (size_t pixel = 0; pixel < shape_pixels(shape); pixel++)
            for (size_t c = 0; c < shape.c; c++) {
                const float value = values[pixel * channels + (batch->bgr ? shape.c - 1 - c : c)];
                pixels[pixel * shape.c + c] = value >= 255 ? 255 : value > 0 ? (uint8_t)lrintf(value) : 0;
            }
    }
    free(values);
    return pixels;
}

static bool encode_scaled(const Pixels *from, size_t side, Bytes *file) {
    const Shape whole = from->shape;
    const size_t longer = max_size(whole.h, whole.w);
    const Shape shape = {whole.c, divide_up(whole.h * side, longer), divide_up(whole.w * side, longer)};
    const Pixels to = {malloc(shape_size(shape)), shape, shape.w * shape.c, false};
    Bytes scratch = {0};
    Error ignored;
    const bool ok = to.bytes &&
                    resize_pixels(from, (Box){0, 0, (double)whole.h, (double)whole.w}, false, &to, &scratch) &&
                    image_encode_jpeg(to.bytes, shape, JPEG_QUALITY, file, &ignored);
    bytes_free(&scratch);
    free(to.bytes);
    return ok;
}

// A small picture keeps its pixels. Another shrinks until its file is small enough.
static json_t *encode_picture(const Pixels *pixels) {
    const size_t longer = max_size(pixels->shape.h, pixels->shape.w);
    Bytes file = {0};
    Error ignored;
    const bool exact = longer <= MAX_EXACT_SIDE &&
                       image_encode(IMAGE_PNG, pixels->bytes, pixels->shape, &file, &ignored) &&
                       file.size <= MAX_FILE_BYTES;
    bool fits = exact;
    for (size_t side = min_size(longer, MAX_SIDE); !fits && side && encode_scaled(pixels, side, &file);
         side = side * 3 / 4)
        fits = file.size <= MAX_FILE_BYTES;
    char text[MAX_SOURCE_BYTES];
    fits = fits && b64_ntop(file.data, file.size, text, sizeof text) > 0;
    bytes_free(&file);
    return fits ? json_pack("{ss sb}", "base64", text, "png", exact) : NULL;
}

json_t *pictures_make(const ShownBatch *batch) {
    const Shape input = batch->layout->data.shape, shape = {input.c == 3 ? 3 : 1, input.h, input.w};
    const Levels levels = find_levels(batch);
    json_t *items = json_array();
    for (size_t i = 0; i < batch->count; i++) {
        const Pixels pixels = {draw_record(batch, i, levels, shape), shape, shape.w * shape.c, false};
        const bool ok = pixels.bytes && json_array_append_new(items, encode_picture(&pixels)) == 0;
        free(pixels.bytes);
        if (!ok) {
            json_decref(items);
            return NULL;
        }
    }
    return json_pack("{sI sf sf so}", "channels", (json_int_t)input.c, "black", (double)levels.black, "white",
                     (double)levels.white, "items", items);
}

static void print_item(FILE *out, const json_t *item) {
    fputs("<figure>", out);
    if (json_text_of(item, "base64")) {
        fputs(json_is_true(json_object_get(item, "png")) ? "<img class=\"pixels\" alt=\"\" src=\"data:image/png;base64,"
                                                         : "<img alt=\"\" src=\"data:image/jpeg;base64,",
              out);
        html_print_text(out, json_text_of(item, "base64"), MAX_SOURCE_BYTES);
        fputs("\">", out);
    }
    html_print(out, "<figcaption><span>", json_text_of(item, "title"), "</span>");
    if (json_text_of(item, "detail"))
        html_print(out, "<span class=\"failed\">", json_text_of(item, "detail"), "</span>");
    if (json_object_get(item, "probability"))
        fprintf(out, "<span class=\"failed\">Confidence: %.1f%%</span>", 100 * json_number_of(item, "probability"));
    if (json_text_of(item, "file"))
        html_print(out, "<span class=\"faint\">", json_text_of(item, "file"), "</span>");
    fputs("</figcaption></figure>\n", out);
}

void pictures_print(FILE *out, const json_t *pictures) {
    const json_t *items = json_object_get(pictures, "items");
    const double channels = json_number_of(pictures, "channels");
    const double black = json_number_of(pictures, "black"), white = json_number_of(pictures, "white");
    fputs("<div class=\"card\">", out);
    if (channels == 2 || channels > 3)
        fprintf(out, "<p class=\"faint\">The first of %.0f channels.</p>", channels);
    if (channels > 0 && (black != 0 || white != 255))
        fprintf(out, "<p class=\"faint\">Black is %.4g and white is %.4g.</p>", black, white);
    fprintf(out, "<div class=\"pictures%s\">\n", json_text_of(json_array_get(items, 0), "file") ? " few" : "");
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_text_of(json_array_get(items, i), "title"))
            print_item(out, json_array_get(items, i));
    fputs("</div></div>\n", out);
}
