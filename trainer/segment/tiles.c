#include "trainer/segment/tiles.h"

// Tile i starts at i · step, but the last one ends with the padding. Its core starts `halo` after i · step in any case.
static Cut with_tiles(Cut cut, size_t length, size_t step, size_t halo) {
    cut.length = length;
    cut.step = step;
    cut.halo = halo;
    cut.count = divide_up(cut.padded - length, step) + 1;
    return cut;
}

Cut cut_periodic(Cut whole, size_t period, size_t halo, size_t longest) {
    if (whole.padded <= longest)
        return whole;
    const size_t overlap = 2 * halo;
    if (overlap + period > longest)
        return (Cut){0};
    // A tile is its step and this much more.
    const size_t beyond = overlap + (whole.padded - overlap) % period;
    const size_t longest_step = longest > beyond ? (longest - beyond) / period * period : 0;
    if (!longest_step)
        return (Cut){0};
    const size_t count = divide_up(whole.padded - beyond, longest_step);
    const size_t step = round_up(divide_up(whole.padded - beyond, count), period);
    return with_tiles(whole, step + beyond, step, halo);
}

Cut cut_fixed(Cut whole, size_t length, size_t halo) {
    return whole.padded <= length ? whole : with_tiles(whole, length, length - 2 * halo, halo);
}

size_t cut_origin(const Cut *cut, size_t tile) {
    return min_size(tile * cut->step, cut->padded - cut->length);
}

// Between this tile's core and the one before. It may lie in the padding.
static size_t border(const Cut *cut, size_t tile) {
    return tile * cut->step + cut->halo;
}

static Stretch widened_core(const Cut *cut, size_t tile, size_t margin) {
    const size_t first = tile ? border(cut, tile) - margin : 0;
    const size_t end = tile + 1 < cut->count ? border(cut, tile + 1) + margin : cut->image;
    return (Stretch){min_size(first, cut->image), min_size(end, cut->image)};
}

Stretch cut_core(const Cut *cut, size_t tile) {
    return widened_core(cut, tile, 0);
}

Stretch cut_share(const Cut *cut, size_t tile) {
    return widened_core(cut, tile, cut->blend);
}

size_t cut_handover(const Cut *cut, size_t tile) {
    return tile + 1 < cut->count ? cut_share(cut, tile + 1).first : cut->image;
}

// Rises from 0 to 1 across the blended pixels of a border.
static float ramp(const Cut *cut, size_t tile, size_t pixel) {
    const size_t first = border(cut, tile) - cut->blend;
    if (pixel < first)
        return 0;
    return pixel - first >= 2 * cut->blend ? 1 : ((float)(pixel - first) + 0.5F) / (float)(2 * cut->blend);
}

float cut_weight(const Cut *cut, size_t tile, size_t pixel) {
    return (tile ? ramp(cut, tile, pixel) : 1) - (tile + 1 < cut->count ? ramp(cut, tile + 1, pixel) : 0);
}
