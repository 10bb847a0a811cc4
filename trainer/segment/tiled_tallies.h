// Makes an image that goes through in tiles count as one record, where a device has taken each tile for one. A Dice
// loss is no sum over tiles, so its sums over the whole image are kept here.
#pragma once

#include "plan/plan.h"

typedef struct DiceSums DiceSums;

typedef struct {
    Plan *plan;
    Tally before[MAX_HEADS];
    DiceSums *sums[MAX_HEADS]; // for each channel of each Dice loss
} TiledTallies;

// Whether the head needs the scores that it reads.
bool tiled_tallies_need_scores(const Layer *head);
// Before the image's first tile. Call tiled_tallies_free whatever happened. False if memory ran out.
bool tiled_tallies_begin(TiledTallies *tallies, Plan *plan);
// Takes a run of a layer's output, as [pixel][channels], with the labels of those pixels.
void tiled_tallies_add(TiledTallies *tallies, size_t layer, const float *scores, const MaskLabel *labels,
                       size_t pixels);
// After the last tile: corrects the plan's test tallies.
void tiled_tallies_finish(const TiledTallies *tallies, size_t tiles);
void tiled_tallies_free(TiledTallies *tallies);
