// How well a segmenter did on single test images: a list of them all, or thumbnails of a few.
#pragma once

#include "trainer/judge/pixel_counts.h"
#include "trainer/judge/thumbnail.h"

enum { WORST_IMAGES = 4, SAMPLED_IMAGES = 2 * WORST_IMAGES };

typedef struct {
    uint64_t record;        // its number in the test set, from 0
    uint64_t pixels, wrong; // of those that count
    double iou;             // the mean over the classes in its mask or its prediction, but for an ignored one
} ImageScore;

// The lowest comes first. A later key decides among equals.
typedef struct {
    double keys[3];
} ImageOrder;

typedef struct {
    ImageOrder order;
    ImageScore score;
    Thumbnail thumbnail;
} KeptImage;

// The first of those that were offered, in order.
typedef struct {
    KeptImage *images;
    size_t count, most;
} Gallery;

// Images whose pixels are all ignored are left out. Worse is a lower IoU, then a larger share of wrong pixels, then the
// earlier record.
typedef struct {
    uint64_t count;
    ImageScore *list; // once pooled, all `count` of them, the worst first; or NULL
    size_t capacity;  // of the list
    Gallery worst;
    Gallery sample; // drawn by their numbers alone, so each test has the same
} JudgedImages;

// `listed` is 0 for no list, or else the images in a test. Call judged_images_close whatever happened.
bool judged_images_open(JudgedImages *images, size_t listed, bool thumbnails, Error *error);
// These two accept a zeroed one.
void judged_images_close(JudgedImages *images);
void judged_images_clear(JudgedImages *images);

// `counts` are of this image alone.
void judged_images_add(JudgedImages *images, PixelCounts counts, const HeadSettings *head, const WholeImage *image,
                       const ClassMap *predicted);
// All ranks call it together, and get what one that had added all images would have.
void judged_images_pool(JudgedImages *images);

static inline double image_wrong_share(const ImageScore *score) {
    return (double)score->wrong / (double)score->pixels;
}
