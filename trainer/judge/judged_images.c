#include "trainer/judge/judged_images.h"

#include "base/random.h"
#include "layers/class_counts.h"
#include "trainer/ranks.h"

#include <assert.h>
#include <math.h>

static bool open_gallery(Gallery *gallery, size_t most) {
    *gallery = (Gallery){calloc(most, sizeof *gallery->images), .most = most};
    return gallery->images != NULL;
}

bool judged_images_open(JudgedImages *images, size_t listed, bool thumbnails, Error *error) {
    *images = (JudgedImages){.list = listed ? calloc(listed, sizeof *images->list) : NULL, .capacity = listed};
    if (listed && !images->list)
        return fail_memory(error);
    return !thumbnails ||
           (open_gallery(&images->worst, WORST_IMAGES) && open_gallery(&images->sample, SAMPLED_IMAGES)) ||
           fail_memory(error);
}

void judged_images_close(JudgedImages *images) {
    free(images->list);
    free(images->worst.images);
    free(images->sample.images);
}

void judged_images_clear(JudgedImages *images) {
    images->count = images->worst.count = images->sample.count = 0;
}

static ImageOrder order_by_score(const ImageScore *score) {
    return (ImageOrder){{score->iou, -image_wrong_share(score), (double)score->record}};
}

static ImageOrder order_by_lot(const ImageScore *score) {
    return (ImageOrder){{(double)random_bits(0, score->record), (double)score->record}};
}

static int compare_orders(ImageOrder a, ImageOrder b) {
    for (size_t i = 0; i < LENGTH(a.keys); i++)
        if (a.keys[i] != b.keys[i])
            return a.keys[i] < b.keys[i] ? -1 : 1;
    return 0;
}

static int compare_scores(const void *a, const void *b) {
    return compare_orders(order_by_score(a), order_by_score(b));
}

// Moves the images from `place` on down by one. A full gallery loses its last.
static KeptImage *make_room(Gallery *gallery, size_t place) {
    gallery->count = min_size(gallery->count + 1, gallery->most);
    KeptImage *kept = &gallery->images[place];
    memmove(kept + 1, kept, (gallery->count - 1 - place) * sizeof *kept);
    return kept;
}

// Where the image's thumbnail goes, or NULL if it is not kept.
static Thumbnail *offer(Gallery *gallery, const ImageScore *score, ImageOrder order) {
    size_t place = gallery->count;
    while (place > 0 && compare_orders(order, gallery->images[place - 1].order) < 0)
        place--;
    if (place == gallery->most)
        return NULL;
    KeptImage *kept = make_room(gallery, place);
    kept->order = order;
    kept->score = *score;
    return &kept->thumbnail;
}

static double mean_iou(PixelCounts counts, const HeadSettings *head) {
    double sum = 0, classes = 0;
    for (size_t i = 0; i < counts.width; i++) {
        sum += class_iou(counts.classes[i]);
        classes += (counts.classes[i].labelled || counts.classes[i].chosen) && !pixel_is_ignored(head, (MaskLabel)i);
    }
    return sum / classes;
}

void judged_images_add(JudgedImages *images, PixelCounts counts, const HeadSettings *head, const WholeImage *image,
                       const ClassMap *predicted) {
    const ClassCounts total = pixel_counts_total(counts);
    if (total.labelled == 0)
        return;
    const ImageScore score = {image->number, total.labelled, total.labelled - total.both, mean_iou(counts, head)};
    if (images->list) {
        assert(images->count < images->capacity);
        images->list[images->count] = score;
    }
    images->count++;
    Thumbnail *const thumbnails[] = {offer(&images->worst, &score, order_by_score(&score)),
                                     offer(&images->sample, &score, order_by_lot(&score))};
    for (size_t i = 0; i < LENGTH(thumbnails); i++)
        if (thumbnails[i])
            thumbnail_make(thumbnails[i], head, image, predicted);
}

// Where one rank has a value, the others have zeros. Adding those to the bits as whole numbers changes nothing.
static void share(void *bytes, size_t size) {
    ranks_reduce(REDUCE_SUM_COUNTS, bytes, size / sizeof(uint32_t));
}

// Each place goes to the first of the images that the ranks have there.
static void pool_gallery(Gallery *gallery, uint64_t offered) {
    for (size_t place = 0; place < min_size(gallery->most, offered); place++) {
        KeptImage *kept = &gallery->images[place];
        bool wins = place < gallery->count;
        for (size_t i = 0; i < LENGTH(kept->order.keys); i++) {
            const double key = wins ? -kept->order.keys[i] : -INFINITY;
            wins = ranks_max(key) == key && wins;
        }
        if (!wins)
            memset(make_room(gallery, place), 0, sizeof *kept);
        share(kept, sizeof *kept);
    }
}

void judged_images_pool(JudgedImages *images) {
    const size_t own = images->count;
    size_t first = 0, total = 0;
    for (size_t rank = 0; rank < ranks()->count; rank++) {
        first = rank == ranks()->index ? total : first;
        total += (size_t)ranks_max(rank == ranks()->index ? (double)own : 0);
    }
    images->count = total;
    pool_gallery(&images->worst, total);
    pool_gallery(&images->sample, total);
    if (!images->list)
        return;
    assert(total <= images->capacity);
    ImageScore *list = images->list;
    memmove(list + first, list, own * sizeof *list);
    memset(list, 0, first * sizeof *list);
    memset(list + first + own, 0, (total - first - own) * sizeof *list);
    share(list, total * sizeof *list);
    qsort(list, total, sizeof *list, compare_scores);
}
