// A mask follows its image. Labels are copied and never blended: a pixel takes the one under its centre.
#pragma once

#include "data/batch_layout.h"
#include "data/transforms/resize.h"

// A mask in a batch, which lies as the net sees it, addressed as the stored record is: before its flips and turns.
typedef struct {
    MaskLabel *corner;
    ptrdiff_t down, across;
} MaskView;

// `flags` are those of the record's Transform.
MaskView mask_view(MaskLabel *mask, Shape shape, uint32_t flags);

static inline MaskLabel *mask_at(MaskView view, size_t y, size_t x) {
    return view.corner + (ptrdiff_t)y * view.down + (ptrdiff_t)x * view.across;
}

// Fills `part` from `box` of a mask of that size. False if memory ran out.
bool mask_resize(const MaskLabel *from, Pair size, Box box, MaskView to, Rectangle part, Bytes *scratch);
// Fills `part` with MASK_PADDING.
void mask_blank(MaskView mask, Rectangle part);
void mask_paste(MaskView from, MaskView to, Rectangle part);
