// Takes whole images of any size through a net that gives a class for each pixel.
//
// An image is padded to the next size that the net takes. One that memory cannot hold goes through in tiles.
#pragma once

#include "data/whole_images.h"
#include "formats/class_map.h"
#include "plan/plan.h"
#include "trainer/session.h"

typedef struct Segmenter Segmenter;

// A layer with the input's height and width, whose channels are the scores of the classes.
typedef struct {
    size_t layer;
    double threshold; // of the probability of class 1, if there is one channel
} ScoreLayer;

typedef struct {
    const Session *session;
    Plan *plan; // whose weights are used; its test tallies are added to if the images have masks
    const ScoreLayer *layers;
    size_t layer_count; // up to MAX_HEADS
    bool has_masks;
    size_t spare_bytes; // of the device's memory, that the cap leaves beside the plan
} SegmenterRequest;

// Gets a map for each of the layers, at the image's own size. The maps last only through the call.
typedef bool MaskVisitor(void *context, size_t image, const ClassMap *maps, bool is_finite, Error *error);

// NULL on failure.
Segmenter *segmenter_open(const SegmenterRequest *request, Error *error);
// Accepts NULL.
void segmenter_close(Segmenter *segmenter);
// Visits the images in order. After a signal to stop, it may leave out the rest.
bool segmenter_run(Segmenter *segmenter, const WholeImage *images, size_t count, Block weights, MaskVisitor *visit,
                   void *context, Error *error);
// Gives back the memory that images took.
void segmenter_rest(Segmenter *segmenter);
