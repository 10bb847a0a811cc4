// Turning a record about its centre.
#pragma once

#include "data/transforms/move_mask.h"

// Fills `out` with the stored record `in`, turned anticlockwise and sampled bilinearly, as Pillow's `rotate` does.
// Where the corners reach beyond the record, they show it mirrored at its edges.
void rotate_record(const DataFormat *format, const void *in, double degrees, void *out);
// The same for its mask, corners included, from the nearest pixel.
void rotate_mask(Shape shape, MaskView in, double degrees, MaskView out);
