#include "trainer/report/pictures.h"

#include "data/batch_layout.h"
#include "data/record_name.h"
#include "data/transforms/resize.h"
#include "device/reference/reference.h"
#include "trainer/report/html.h"

#include <math.h>
#include <resolv.h>

enum {
    MAX_EXACT_SIDE = 64, // up to here, a PNG is tried first
    MAX_FILE_BYTES = 9000,
    MAX_SOURCE_BYTES = MAX_FILE_BYTES / 3 * 4 + 64, // as a data URL
    JPEG_QUALITY = 80,
    FAINT_LEVEL = 32, // bytes that all lie below this would look black
    DARK_LEVEL = 128, // and below this, too dark to be held against a mask
};

// The values that show as black and white.
typedef struct {
    float black, white;
} Levels;

bool pictures_suit(const DataFormat *format) {
    return format->encoding != ENCODING_BITS && format->shape.h > 1 && format->shape.w > 1;
}

static Levels widened(Levels levels, float value) {
    return (Levels){value < levels.black ? value : levels.black, value > levels.white ? value : levels.white};
}

// From the lowest and the highest value. Bytes keep theirs, unless all lie below `faint`.
static Levels settled(Levels range, bool floats, float faint) {
    const Levels levels = {floats ? range.black : 0, range.white};
    return levels.white > levels.black && (floats || levels.white < faint) ? levels : (Levels){0, 255};
}

static uint8_t nearest_byte(float value) {
    return value >= 255 ? 255 : value > 0 ? (uint8_t)lrintf(value) : 0;
}

static Levels find_levels(const ShownBatch *batch) {
    const DataFormat *format = &batch->layout->data;
    const bool floats = format->encoding == ENCODING_FLOATS;
    const void *values = batch_slot(batch->layout, batch->bytes, 0).values;
    Levels range = {INFINITY, -INFINITY};
    for (size_t i = 0; i < batch->count * shape_size(format->stored) && (floats || range.white < FAINT_LEVEL); i++)
        range = widened(range, floats ? ((const float *)values)[i] : (float)((const uint8_t *)values)[i]);
    return settled(range, floats, FAINT_LEVEL);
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
            for (size_t c = 0; c < shape.c; c++)
                pixels[pixel * shape.c + c] =
                    nearest_byte(values[pixel * channels + (batch->bgr ? shape.c - 1 - c : c)]);
    }
    free(values);
    return pixels;
}

static uint8_t *draw_thumbnail(const Thumbnail *thumbnail, Levels levels, bool bgr) {
    const Shape shape = thumbnail->shape;
    const float scale = (float)(255 / ((double)levels.white - levels.black));
    uint8_t *pixels = malloc(shape_size(shape));
    for (size_t first = 0; pixels && first < shape_size(shape); first += shape.c)
        for (size_t c = 0; c < shape.c; c++)
            pixels[first + c] =
                nearest_byte((thumbnail->values[first + (bgr ? shape.c - 1 - c : c)] - levels.black) * scale);
    return pixels;
}

static json_t *file_as_json(const Bytes *file, bool is_png) {
    char text[MAX_SOURCE_BYTES];
    return b64_ntop(file->data, file->size, text, sizeof text) > 0 ? json_pack("{ss sb}", "base64", text, "png", is_png)
                                                                   : NULL;
}

static bool encode_scaled(const Pixels *from, size_t side, Bytes *file) {
    const Shape whole = from->shape;
    const Pair size = shrunk_size((Pair){whole.h, whole.w}, side);
    const Shape shape = {whole.c, size.h, size.w};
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
    for (size_t side = min_size(longer, THUMBNAIL_SIDE); !fits && side && encode_scaled(pixels, side, &file);
         side = side * 3 / 4)
        fits = file.size <= MAX_FILE_BYTES;
    json_t *picture = fits ? file_as_json(&file, exact) : NULL;
    bytes_free(&file);
    return picture;
}

// Frees the pixels, which may be NULL. Returns the items, or frees them too if memory ran out.
static json_t *append_picture(json_t *items, uint8_t *pixels, Shape shape) {
    const bool ok =
        pixels && json_array_append_new(items, encode_picture(&(Pixels){pixels, shape, shape.w * shape.c, false})) == 0;
    free(pixels);
    if (!ok)
        json_decref(items);
    return ok ? items : NULL;
}

static void note_levels(json_t *object, Levels levels) {
    json_object_update_new(object, json_pack("{sf sf}", "black", (double)levels.black, "white", (double)levels.white));
}

static json_t *pack_pictures(json_t *items, size_t channels) {
    return json_pack("{sI so}", "channels", (json_int_t)channels, "items", items);
}

json_t *pictures_make(const ShownBatch *batch) {
    const Shape input = batch->layout->data.shape, shape = {input.c == 3 ? 3 : 1, input.h, input.w};
    const Levels levels = find_levels(batch);
    json_t *items = json_array();
    for (size_t i = 0; items && i < batch->count; i++)
        items = append_picture(items, draw_record(batch, i, levels, shape), shape);
    json_t *pictures = pack_pictures(items, input.c);
    note_levels(pictures, levels);
    return pictures;
}

json_t *pictures_of_thumbnails(const Thumbnail *const *thumbnails, size_t count, bool bgr) {
    json_t *items = json_array();
    for (size_t i = 0; items && i < count; i++) {
        const Thumbnail *thumbnail = thumbnails[i];
        Levels range = {INFINITY, -INFINITY};
        for (size_t k = 0; k < shape_size(thumbnail->shape); k++)
            range = widened(range, thumbnail->values[k]);
        const Levels levels = settled(range, thumbnail->of_floats, DARK_LEVEL);
        items = append_picture(items, draw_thumbnail(thumbnail, levels, bgr), thumbnail->shape);
        note_levels(json_array_get(items, i), levels);
    }
    return pack_pictures(items, thumbnails[0]->channels);
}

// A file by its name and its folder's.
void picture_name_record(json_t *item, Data *data, uint64_t number) {
    const PathText name = data_record_name(data, SET_TEST, number);
    const char *last = strrchr(name.text, '/');
    const char *before = last ? memrchr(name.text, '/', (size_t)(last - name.text)) : NULL;
    json_object_set_new(item, "file",
                        name.text[strspn(name.text, "0123456789")] ? json_from_text(before ? before + 1 : name.text)
                                                                   : json_sprintf("record %s", name.text));
}

void picture_add_mask(json_t *item, Legend *legend, const MaskLabel *mask, Pair size) {
    Bytes file = {0};
    if (!json_object_get(item, "masks"))
        json_object_set_new(item, "masks", json_array());
    json_array_append_new(json_object_get(item, "masks"),
                          mask_picture_encode(legend, mask, size, &file) ? file_as_json(&file, true) : json_null());
    bytes_free(&file);
}

static void print_levels(FILE *out, const json_t *object, const char *tag) {
    const double black = json_number_of(object, "black"), white = json_number_of(object, "white");
    if (json_object_get(object, "white") && (black != 0 || white != 255))
        fprintf(out, "<%s class=\"faint\">Black is %.4g and white is %.4g.</%s>", tag, black, white, tag);
}

static void print_picture(FILE *out, const json_t *picture) {
    if (!json_text_of(picture, "base64"))
        return;
    fputs(json_is_true(json_object_get(picture, "png")) ? "<img class=\"pixels\" alt=\"\" src=\"data:image/png;base64,"
                                                        : "<img alt=\"\" src=\"data:image/jpeg;base64,",
          out);
    html_print_text(out, json_text_of(picture, "base64"), MAX_SOURCE_BYTES);
    fputs("\">", out);
}

static void print_beside_masks(FILE *out, const json_t *item, const json_t *masks) {
    static const char *const names[] = {"Image", "Truth", "Prediction"};
    fputs("<div class=\"beside\">", out);
    for (size_t i = 0; i < min_size(1 + json_array_size(masks), LENGTH(names)); i++) {
        fprintf(out, "<div><small>%s</small>", names[i]);
        print_picture(out, i ? json_array_get(masks, i - 1) : item);
        fputs("</div>", out);
    }
    fputs("</div>", out);
}

static void print_item(FILE *out, const json_t *item) {
    const json_t *masks = json_object_get(item, "masks");
    if (!masks && !json_text_of(item, "title"))
        return;
    fputs("<figure>", out);
    if (masks)
        print_beside_masks(out, item, masks);
    else
        print_picture(out, item);
    html_print(out, "<figcaption><span>", json_text_of(item, "title"), "</span>");
    if (json_text_of(item, "detail"))
        html_print(out, "<span class=\"failed\">", json_text_of(item, "detail"), "</span>");
    if (json_object_get(item, "probability"))
        fprintf(out, "<span class=\"failed\">Confidence: %.1f%%</span>", 100 * json_number_of(item, "probability"));
    if (json_text_of(item, "file"))
        html_print(out, "<span class=\"faint\">", json_text_of(item, "file"), "</span>");
    print_levels(out, item, "span");
    fputs("</figcaption></figure>\n", out);
}

void pictures_print(FILE *out, const json_t *pictures) {
    const json_t *items = json_object_get(pictures, "items"), *legend = json_object_get(pictures, "legend");
    const double channels = json_number_of(pictures, "channels");
    fputs("<div class=\"card\">", out);
    if (channels == 2 || channels > 3)
        fprintf(out, "<p class=\"faint\">The first of %.0f channels.</p>", channels);
    print_levels(out, pictures, "p");
    if (legend)
        legend_print(out, legend);
    fprintf(out, "<div class=\"pictures%s%s\">\n", legend ? " masks" : "",
            json_text_of(json_array_get(items, 0), "file") ? " few" : "");
    for (size_t i = 0; i < json_array_size(items); i++)
        print_item(out, json_array_get(items, i));
    fputs("</div></div>\n", out);
}
