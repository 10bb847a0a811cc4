#include "trainer/segment/stitcher.h"

#include "base/finite.h"

#include <string.h>

// Of equal scores the first wins.
static size_t class_of(const Stitcher *stitcher, const float *scores) {
    if (stitcher->channels == 1)
        return scores[0] > stitcher->threshold;
    size_t best = 0;
    for (size_t c = 1; c < stitcher->channels; c++)
        best = scores[c] > scores[best] ? c : best;
    return best;
}

static void set_class(void *context, size_t pixel, const float *scores) {
    Stitcher *stitcher = context;
    class_map_set(&stitcher->map, pixel, class_of(stitcher, scores));
}

static size_t beside_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns) {
    return rows->length * 2 * columns->blend * stitcher->channels * sizeof(float);
}

static size_t below_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns) {
    return 2 * rows->blend * columns->image * stitcher->channels * sizeof(float);
}

static ScoreResizer resizer_for(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    return (ScoreResizer){{rows->image, columns->image}, map_size, stitcher->channels, rows->length, .take = set_class};
}

static bool resizes(const ScoreResizer *resizer) {
    return !pair_equal(resizer->in, resizer->out);
}

static ClassMap empty_map(const Stitcher *stitcher, Pair size) {
    return (ClassMap){size, stitcher->channels > UINT8_MAX + 1, NULL};
}

size_t stitcher_map_bytes(const Stitcher *stitcher, Pair map_size) {
    const ClassMap map = empty_map(stitcher, map_size);
    return class_map_bytes(&map);
}

size_t stitcher_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    const ScoreResizer resizer = resizer_for(stitcher, rows, columns, map_size);
    return beside_bytes(stitcher, rows, columns) + below_bytes(stitcher, rows, columns) +
           (resizes(&resizer) ? score_resizer_bytes(&resizer) : 0);
}

bool stitcher_begin(Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    stitcher_free(stitcher);
    stitcher->rows = rows;
    stitcher->columns = columns;
    stitcher->is_finite = true;
    stitcher->resizer = resizer_for(stitcher, rows, columns, map_size);
    stitcher->resizer.context = stitcher;
    stitcher->map = empty_map(stitcher, map_size);
    stitcher->map.pixels = bytes_resize(&stitcher->classes, class_map_bytes(&stitcher->map));
    return stitcher->map.pixels && bytes_resize(&stitcher->beside, beside_bytes(stitcher, rows, columns)) &&
           bytes_resize(&stitcher->below, below_bytes(stitcher, rows, columns)) &&
           (!resizes(&stitcher->resizer) || score_resizer_begin(&stitcher->resizer));
}

static void scale(float *scores, float weight, size_t count) {
    for (size_t i = 0; i < count; i++)
        scores[i] *= weight;
}

static void add(float *scores, const float *earlier, size_t count) {
    for (size_t i = 0; i < count; i++)
        scores[i] += earlier[i];
}

// `scores` starts with the tile's share. Afterwards, those before the handover hold the sum over the row's tiles.
static void blend_across(Stitcher *stitcher, Pair tile, size_t y, float *scores) {
    const Cut *cut = stitcher->columns;
    const size_t channels = stitcher->channels, shared = 2 * cut->blend, handover = cut_handover(cut, tile.w);
    const Stretch share = cut_share(cut, tile.w);
    float *beside = (float *)stitcher->beside.data + (y - cut_origin(stitcher->rows, tile.h)) * shared * channels;
    for (size_t x = share.first; x < share.end; x++)
        scale(scores + (x - share.first) * channels, cut_weight(cut, tile.w, x), channels);
    if (tile.w)
        add(scores, beside, min_size(shared, share.end - share.first) * channels);
    memcpy(beside, scores + (handover - share.first) * channels, (share.end - handover) * channels * sizeof(float));
}

// False if the row waits for the tile below.
static bool blend_down(Stitcher *stitcher, size_t tile, size_t y, Stretch columns, float *scores) {
    const Cut *cut = stitcher->rows;
    const size_t channels = stitcher->channels, count = (columns.end - columns.first) * channels;
    const size_t row = y - cut_share(cut, tile).first, handover = cut_handover(cut, tile);
    const size_t row_floats = stitcher->columns->image * channels;
    float *below = (float *)stitcher->below.data + columns.first * channels;
    scale(scores, cut_weight(cut, tile, y), count);
    if (tile && row < 2 * cut->blend)
        add(scores, below + row * row_floats, count);
    if (y >= handover)
        memcpy(below + (y - handover) * row_floats, scores, count * sizeof(float));
    return y < handover;
}

void stitcher_add(Stitcher *stitcher, Pair tile, size_t y, float *scores) {
    const Cut *cut = stitcher->columns;
    const size_t channels = stitcher->channels;
    const Stretch share = cut_share(cut, tile.w), done = {share.first, cut_handover(cut, tile.w)};
    if (share.first == share.end)
        return;
    scores += (share.first - cut_origin(cut, tile.w)) * channels;
    stitcher->is_finite &= all_finite(scores, (share.end - share.first) * channels);
    if (cut->blend)
        blend_across(stitcher, tile, y, scores);
    if (stitcher->rows->blend && !blend_down(stitcher, tile.h, y, done, scores))
        return;
    if (resizes(&stitcher->resizer))
        score_resizer_add(&stitcher->resizer, y, y - cut_origin(stitcher->rows, tile.h), done, scores);
    else
        for (size_t x = done.first; x < done.end; x++)
            set_class(stitcher, y * cut->image + x, scores + (x - done.first) * channels);
}

void stitcher_free(Stitcher *stitcher) {
    bytes_free(&stitcher->classes);
    bytes_free(&stitcher->beside);
    bytes_free(&stitcher->below);
    bytes_free(&stitcher->resizer.kept);
}
