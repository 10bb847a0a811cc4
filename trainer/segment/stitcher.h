// Turns one layer's scores, as they come tile by tile, into a class for each pixel of the image.
#pragma once

#include "formats/class_map.h"
#include "trainer/segment/score_resizer.h"

// Set the first two members, and zero the rest.
typedef struct {
    size_t channels;
    float threshold; // with one channel: the score above which a pixel has class 1
    ClassMap map;    // whole after the last tile
    bool is_finite;  // all scores of this image were

    const Cut *rows, *columns;
    Bytes classes;
    Bytes beside;         // [row of a tile][2 · blend][channels]: what a tile leaves for the next in its row
    Bytes below;          // [2 · blend][image's width][channels]: what a row of tiles leaves for the next
    ScoreResizer resizer; // if the map has another size than the image
} Stitcher;

size_t stitcher_map_bytes(const Stitcher *stitcher, Pair map_size);
// What it takes for such an image beside the map.
size_t stitcher_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size);
// The cuts must last through the image. False if memory ran out.
bool stitcher_begin(Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size);
// Takes the scores of row y of the image from a tile, as [column of the tile][channels], and may change them. Tiles
// come row by row, and each gives all rows of its share in order.
void stitcher_add(Stitcher *stitcher, Pair tile, size_t y, float *scores);
// It may then begin again.
void stitcher_free(Stitcher *stitcher);
