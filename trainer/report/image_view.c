#include "trainer/report/image_view.h"

typedef struct {
    const KeptImage *images[WORST_IMAGES];
    size_t count;
} Shown;

static bool shows(const Shown *shown, uint64_t record) {
    for (size_t i = 0; i < shown->count; i++)
        if (shown->images[i]->score.record == record)
            return true;
    return false;
}

static Shown choose(const Gallery *gallery, const Shown *without) {
    Shown shown = {0};
    for (size_t i = 0; i < gallery->count && shown.count < LENGTH(shown.images); i++)
        if (!shows(without, gallery->images[i].score.record))
            shown.images[shown.count++] = &gallery->images[i];
    return shown;
}

static json_t *draw(const Shown *shown, Data *data, bool bgr) {
    const Thumbnail *thumbnails[WORST_IMAGES] = {0};
    for (size_t i = 0; i < shown->count; i++)
        thumbnails[i] = &shown->images[i]->thumbnail;
    Legend *legend = shown->count ? calloc(1, sizeof *legend) : NULL;
    json_t *pictures = legend ? pictures_of_thumbnails(thumbnails, shown->count, bgr) : NULL;
    for (size_t i = 0; pictures && i < shown->count; i++) {
        json_t *item = json_array_get(json_object_get(pictures, "items"), i);
        const ImageScore *score = &shown->images[i]->score;
        const Pair size = {thumbnails[i]->shape.h, thumbnails[i]->shape.w};
        picture_add_mask(item, legend, thumbnails[i]->truth, size);
        picture_add_mask(item, legend, thumbnails[i]->predicted, size);
        json_object_set_new(
            item, "title",
            json_sprintf("IoU: %.1f%%. Wrong pixels: %.3g%%", 100 * score->iou, 100 * image_wrong_share(score)));
        picture_name_record(item, data, score->record);
    }
    if (pictures)
        json_object_set_new(pictures, "legend", legend_make(legend, data));
    free(legend);
    return pictures;
}

void image_view_add(json_t *view, const JudgedImages *images, Data *data, bool bgr) {
    const Shown worst = choose(&images->worst, &(Shown){0}), typical = choose(&images->sample, &worst);
    json_object_set_new(view, "worst", draw(&worst, data, bgr));
    json_object_set_new(view, "typical", draw(&typical, data, bgr));
}

static void print_section(FILE *out, const json_t *pictures, const char *title, const char *remark) {
    if (!pictures)
        return;
    fprintf(out, "<section><h3>%s</h3>\n<p class=\"faint\">%s</p>\n", title, remark);
    pictures_print(out, pictures);
    fputs("</section>\n", out);
}

void image_view_print(FILE *out, const json_t *view) {
    print_section(out, json_object_get(view, "typical"), "Typical images",
                  "Drawn at random. An image's IoU is the mean over the classes in its two masks.");
    print_section(out, json_object_get(view, "worst"), "Worst images",
                  "Look for wrong masks among them. <code>ctrain test --errors FILE.csv</code> lists all.");
}
