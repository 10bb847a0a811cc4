// Resizes an image's scores bilinearly as they come, tile by tile, and keeps only a row and a column of them.
#pragma once

#include "base/bytes.h"
#include "base/tensor.h"
#include "trainer/segment/tiles.h"

// Gets a pixel of the output, counted row by row, with a score for each channel.
typedef void ResizedPixel(void *context, size_t pixel, const float *scores);

// Set all but the last member, which starts zeroed and needs bytes_free.
typedef struct {
    Pair in, out;
    size_t channels;
    size_t tile_rows;
    ResizedPixel *take;
    void *context;
    Bytes kept;
} ScoreResizer;

size_t score_resizer_bytes(const ScoreResizer *resizer);
// False if memory ran out.
bool score_resizer_begin(ScoreResizer *resizer);
// Takes [columns][channels] of the input's row y, which is `tile_row` of its tile, and gives out the pixels that then
// have all they need. The pixels above and to the left have come before, and the runs to the left had that `tile_row`.
void score_resizer_add(ScoreResizer *resizer, size_t y, size_t tile_row, Stretch columns, const float *scores);
