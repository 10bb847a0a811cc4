// Turns one layer's scores, as they come tile by tile, into a class for each pixel of the image.
#pragma once

#include "base/bytes.h"
#include "formats/class_map.h"
#include "trainer/segment/tiles.h"

// Set the first two members, and zero the rest.
typedef struct {
    size_t channels;
    float threshold; // with one channel: the score above which a pixel has class 1
    ClassMap map;    // whole after stitcher_finish
    bool is_finite;  // all scores of this image were

    const Cut *rows, *columns;
    Bytes classes;
    Bytes beside; // [row of a tile][2 · blend][channels]: what a tile leaves for the next in its row
    Bytes below;  // [2 · blend][image's width][channels]: what a row of tiles leaves for the next
    Bytes scores; // of the whole image, if the map has another size
} Stitcher;

// What it takes for such an image, beside a byte for each pixel of the map.
size_t stitcher_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size);
// The cuts must last until stitcher_finish. False if memory ran out.
bool stitcher_begin(Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size);
// Takes the scores of row y of the image from a tile, as [column of the tile][channels], and may change them. Tiles
// come row by row, and each gives all rows of its share in order.
void stitcher_add(Stitcher *stitcher, Pair tile, size_t y, float *scores);
// Where the map has another size, the scores are resized bilinearly.
void stitcher_finish(Stitcher *stitcher);
// It may then begin again.
void stitcher_free(Stitcher *stitcher);
