// Finds the largest batch of images, or the largest tiles of one, whose plan fits into memory.
#pragma once

#include "data/whole_images.h"
#include "trainer/segment/sized_plans.h"
#include "trainer/segment/stitcher.h"
#include "trainer/segment/tile_choice.h"

enum { BAND_FLOATS = 1 << 18 }; // scores that are read back at a time

// Set `plans` as its header says and the next three members, and zero the rest.
typedef struct {
    SizedPlans plans;
    size_t spare_bytes;        // of the device's memory, that the cap leaves beside the lender
    const Stitcher *stitchers; // on a host, their memory counts too
    size_t stitcher_count;
    DataFormat last_format; // of the last image that needed a search for its tiles
    Pair last_size;
    Tiles last_tiles;
    bool told_tiles, told_blend;
} Fitter;

// How images go through the net. The plan is ready until the next call.
typedef struct {
    const SizedPlan *sized; // its capacity is the number of images
    Tiles tiles;            // of each of them; one if there are several images
} Passage;

// For one or more of the first images. An image's tiles do not depend on the images before it.
bool fitter_choose(Fitter *fitter, const WholeImage *images, size_t count, Passage *passage, Error *error);
