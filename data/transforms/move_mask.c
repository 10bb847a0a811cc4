#include "data/transforms/move_mask.h"

MaskView mask_view(MaskLabel *mask, Shape shape, uint32_t flags) {
    const bool flips_x = flags & TRANSFORM_FLIP_X, flips_y = flags & TRANSFORM_FLIP_Y;
    MaskLabel *const corner = mask + (flips_y ? (shape.h - 1) * shape.w : 0) + (flips_x ? shape.w - 1 : 0);
    const ptrdiff_t row = flips_y ? -(ptrdiff_t)shape.w : (ptrdiff_t)shape.w, column = flips_x ? -1 : 1;
    return flags & TRANSFORM_TRANSPOSE ? (MaskView){corner, column, row} : (MaskView){corner, row, column};
}

// A centre on the border of two pixels takes the later one, as in Pillow, however the box was rounded.
static size_t under_centre(size_t output, double first, double extent, size_t outputs, size_t inputs) {
    return min_size((size_t)(first + ((double)output + 0.5) * extent / (double)outputs + 1e-6), inputs - 1);
}

bool mask_resize(const MaskLabel *from, Pair size, Box box, MaskView to, Rectangle part, Bytes *scratch) {
    size_t *const columns = bytes_resize(scratch, part.w * sizeof *columns);
    if (!columns)
        return false;
    for (size_t x = 0; x < part.w; x++)
        columns[x] = under_centre(x, box.left, box.w, part.w, size.w);
    for (size_t y = 0; y < part.h; y++) {
        const MaskLabel *const row = from + under_centre(y, box.top, box.h, part.h, size.h) * size.w;
        for (size_t x = 0; x < part.w; x++)
            *mask_at(to, part.top + y, part.left + x) = row[columns[x]];
    }
    return true;
}

void mask_blank(MaskView mask, Rectangle part) {
    for (size_t y = part.top; y < part.top + part.h; y++)
        for (size_t x = part.left; x < part.left + part.w; x++)
            *mask_at(mask, y, x) = MASK_PADDING;
}

void mask_paste(MaskView from, MaskView to, Rectangle part) {
    for (size_t y = part.top; y < part.top + part.h; y++)
        for (size_t x = part.left; x < part.left + part.w; x++)
            *mask_at(to, y, x) = *mask_at(from, y, x);
}
