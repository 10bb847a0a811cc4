#include "trainer/segment/tile_choice.h"

#include <math.h>

enum {
    WORTHWHILE_PIXELS = 1 << 21,
    WORTHWHILE_HALOS = 16, // in a tile's side, so that under a third of the work is done twice
    BLENDED_HALOS = 6,     // in the side of a tile whose halo cannot hold all that the net sees
    MOST_BLEND = 64,
};

Tiles tiles_whole(NetSizes *sizes, Pair image) {
    return (Tiles){cut_whole(image.h, sizes_padded(sizes, ALONG_HEIGHT, image.h)),
                   cut_whole(image.w, sizes_padded(sizes, ALONG_WIDTH, image.w))};
}

size_t tiles_worthwhile(const Reach *reach) {
    const size_t side = WORTHWHILE_HALOS * max_size(reach->halo.h, reach->halo.w);
    return reach->is_local ? max_size(side * side, WORTHWHILE_PIXELS) : SIZE_MAX;
}

static Cut blended(Cut cut) {
    cut.blend = cut.count > 1 ? min_size(min_size(divide_up(cut.halo, 2), MOST_BLEND), cut.step / 2) : 0;
    return cut;
}

static Cut cut_axis(const NetSizes *sizes, ImageAxis axis, Cut whole, const Reach *reach, size_t longest) {
    const size_t period = pair_along(sizes->period, axis), own = pair_along(sizes->own, axis);
    const size_t halo = pair_along(reach->halo, axis);
    if (!period)
        return blended(cut_fixed(whole, own, own / BLENDED_HALOS));
    const Cut exact = reach->is_local ? cut_periodic(whole, period, halo, longest) : (Cut){0};
    // Cores of less than a fifth of the tile would multiply the work by over 25.
    if (exact.count && longest >= 2 * halo + halo / 2)
        return exact;
    return blended(cut_periodic(whole, period, divide_up(longest, BLENDED_HALOS), longest));
}

Tiles tiles_within(const NetSizes *sizes, const Tiles *whole, const Reach *reach, size_t pixels) {
    const size_t longest = max_size((size_t)sqrt((double)pixels), pixels / whole->columns.padded);
    const Cut rows = cut_axis(sizes, ALONG_HEIGHT, whole->rows, reach, longest);
    if (!rows.count)
        return (Tiles){0};
    return (Tiles){rows, cut_axis(sizes, ALONG_WIDTH, whole->columns, reach, pixels / rows.length)};
}
