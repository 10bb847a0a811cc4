// A legend has `classes`, with [number, name or null] for each; `more`, the classes left out; and `ignored`.
#include "trainer/report/mask_pictures.h"

#include "data/data.h"
#include "trainer/judge/pixel_counts.h"
#include "trainer/judge/thumbnail.h"
#include "trainer/report/html.h"

#include <math.h>

enum {
    MAX_MASK_FILE_BYTES = 4500,
    LEGEND_CLASSES = 32,
    HATCHES = 24, // along a picture's longer side
};

// As 0xRRGGBB. Class 0 is mostly the background. Past the table, hues turn by the golden angle at three brightnesses.
static uint32_t class_colour(size_t label) {
    static const uint32_t first[] = {0x20242c, 0xf5b301, 0x2f9bf0, 0xe0442e, 0x2fb36b, 0xa463e0,
                                     0xf590c4, 0x7fe3e0, 0x8f5a2b, 0xc4e85a, 0x2a45b8, 0x9c1458};
    if (label < LENGTH(first))
        return first[label];
    const double hue = M_PI * (3 - sqrt(5)) * (double)label, middle = 90 + 40 * (double)(label % 3);
    uint32_t colour = 0;
    for (int c = 0; c < 3; c++)
        colour = colour << 8 | (uint32_t)lrint(middle + 80 * cos(hue - 2 * M_PI * c / 3));
    return colour;
}

static bool is_ignored(const Legend *legend, MaskLabel label) {
    return label < 0 || label >= MASK_MAX_CLASSES || (legend->head && pixel_is_ignored(legend->head, label));
}

static void paint(const Legend *legend, const MaskLabel *mask, Pair size, Pair small, uint8_t *pixels) {
    const size_t stripe = divide_up(max_size(small.h, small.w), 2 * (size_t)HATCHES);
    for (size_t i = 0; i < small.h * small.w; i++) {
        const MaskLabel label = mask[nearest_pixel(size, small, i)];
        const uint32_t hatching = (i / small.w + i % small.w) / stripe % 2 ? 0xaaaaaa : 0xffffff;
        const uint32_t colour = is_ignored(legend, label) ? hatching : class_colour((size_t)label);
        for (size_t c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)(colour >> (16 - 8 * c));
    }
}

bool mask_picture_encode(Legend *legend, const MaskLabel *mask, Pair size, Bytes *file) {
    uint8_t *pixels = malloc(3 * (size_t)THUMBNAIL_PIXELS);
    bool ok = pixels != NULL, fits = false;
    Pair small = {0};
    for (size_t side = THUMBNAIL_SIDE; ok && !fits; side = side * 3 / 4) {
        small = shrunk_size(size, side);
        paint(legend, mask, size, small, pixels);
        Error ignored;
        ok = image_encode(IMAGE_PNG, pixels, (Shape){3, small.h, small.w}, file, &ignored);
        fits = file->size <= MAX_MASK_FILE_BYTES;
    }
    free(pixels);
    for (size_t i = 0; i < small.h * small.w; i++) {
        const MaskLabel label = mask[nearest_pixel(size, small, i)];
        if (is_ignored(legend, label))
            legend->has_ignored = true;
        else
            legend->areas[label]++;
    }
    return ok;
}

// The largest area that the legend has no room for; 0 if it has room for all.
static uint32_t area_left_out(const Legend *legend) {
    uint32_t largest[LEGEND_CLASSES + 1] = {0};
    for (size_t label = 0; label < MASK_MAX_CLASSES; label++) {
        size_t place = LEGEND_CLASSES;
        if (legend->areas[label] <= largest[place])
            continue;
        for (; place > 0 && legend->areas[label] > largest[place - 1]; place--)
            largest[place] = largest[place - 1];
        largest[place] = legend->areas[label];
    }
    return largest[LEGEND_CLASSES];
}

json_t *legend_make(const Legend *legend, const Data *data) {
    const uint32_t least = area_left_out(legend);
    size_t ties = LEGEND_CLASSES, more = 0; // the first is the room for those with the least area
    for (size_t label = 0; label < MASK_MAX_CLASSES; label++)
        ties -= legend->areas[label] > least;
    json_t *classes = json_array();
    for (size_t label = 0; label < MASK_MAX_CLASSES; label++) {
        const uint32_t area = legend->areas[label];
        const bool listed = area > least || (area && area == least && ties);
        more += area && !listed;
        if (!listed)
            continue;
        ties -= area == least;
        const char *name = data_class_name(data, label);
        json_array_append_new(classes, json_pack("[I o?]", (json_int_t)label, name ? json_from_text(name) : NULL));
    }
    return json_pack("{so sI sb}", "classes", classes, "more", (json_int_t)more, "ignored", legend->has_ignored);
}

void legend_print(FILE *out, const json_t *legend) {
    const json_t *classes = json_object_get(legend, "classes");
    fputs("<p class=\"legend\">", out);
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *entry = json_array_get(classes, i);
        const size_t label = (size_t)json_integer_value(json_array_get(entry, 0));
        const char *name = json_string_value(json_array_get(entry, 1));
        fprintf(out, "<span><i style=\"background:#%06x\"></i>", (unsigned)class_colour(label));
        if (name)
            html_print(out, "", name, "</span>");
        else
            fprintf(out, "%zu</span>", label);
    }
    if (json_number_of(legend, "more") > 0)
        fprintf(out, "<span class=\"faint\">and %s more</span>", count_format(json_number_of(legend, "more")).text);
    if (json_is_true(json_object_get(legend, "ignored")))
        fputs("<span><i></i>ignored</span>", out);
    fputs("</p>\n", out);
}
