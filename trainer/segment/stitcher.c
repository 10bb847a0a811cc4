#include "trainer/segment/stitcher.h"

#include "base/finite.h"

#include <string.h>

typedef struct {
    size_t beside, below, scores;
} Floats;

static Floats floats_for(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    const size_t channels = stitcher->channels;
    const bool resizes = !pair_equal(map_size, (Pair){rows->image, columns->image});
    return (Floats){rows->length * 2 * columns->blend * channels, 2 * rows->blend * columns->image * channels,
                    resizes ? (rows->image * columns->image + 1) * channels : 0};
}

static bool is_wide(const Stitcher *stitcher) {
    return stitcher->channels > UINT8_MAX + 1;
}

size_t stitcher_bytes(const Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    const Floats floats = floats_for(stitcher, rows, columns, map_size);
    return (floats.beside + floats.below + floats.scores) * sizeof(float) +
           (is_wide(stitcher) ? map_size.h * map_size.w : 0);
}

bool stitcher_begin(Stitcher *stitcher, const Cut *rows, const Cut *columns, Pair map_size) {
    const Floats floats = floats_for(stitcher, rows, columns, map_size);
    stitcher->rows = rows;
    stitcher->columns = columns;
    stitcher->is_finite = true;
    stitcher->map = (ClassMap){map_size, is_wide(stitcher), NULL};
    const bool ok = bytes_resize(&stitcher->classes, class_map_bytes(&stitcher->map)) &&
                    bytes_resize(&stitcher->beside, floats.beside * sizeof(float)) &&
                    bytes_resize(&stitcher->below, floats.below * sizeof(float)) &&
                    bytes_resize(&stitcher->scores, floats.scores * sizeof(float));
    stitcher->map.pixels = stitcher->classes.data;
    return ok;
}

// Of equal scores the first wins.
static size_t class_of(const Stitcher *stitcher, const float *scores) {
    if (stitcher->channels == 1)
        return scores[0] > stitcher->threshold;
    size_t best = 0;
    for (size_t c = 1; c < stitcher->channels; c++)
        best = scores[c] > scores[best] ? c : best;
    return best;
}

static void scale_and_add(float *scores, float weight, const float *earlier, size_t count) {
    for (size_t i = 0; i < count; i++)
        scores[i] = scores[i] * weight + (earlier ? earlier[i] : 0);
}

// `scores` starts with the tile's share. Afterwards, those before the handover hold the sum over the row's tiles.
static void blend_across(Stitcher *stitcher, Pair tile, size_t y, float *scores) {
    const Cut *cut = stitcher->columns;
    const size_t channels = stitcher->channels, shared = 2 * cut->blend, handover = cut_handover(cut, tile.w);
    const Stretch share = cut_share(cut, tile.w);
    float *beside = (float *)stitcher->beside.data + (y - cut_origin(stitcher->rows, tile.h)) * shared * channels;
    for (size_t x = share.first; x < share.end; x++) {
        const size_t i = x - share.first;
        scale_and_add(scores + i * channels, cut_weight(cut, tile.w, x),
                      tile.w && i < shared ? beside + i * channels : NULL, channels);
    }
    memcpy(beside, scores + (handover - share.first) * channels, (share.end - handover) * channels * sizeof(float));
}

// False if the row waits for the tile below.
static bool blend_down(Stitcher *stitcher, size_t tile, size_t y, Stretch columns, float *scores) {
    const Cut *cut = stitcher->rows;
    const size_t channels = stitcher->channels, count = (columns.end - columns.first) * channels;
    const size_t row = y - cut_share(cut, tile).first, handover = cut_handover(cut, tile);
    const size_t row_floats = stitcher->columns->image * channels;
    float *below = (float *)stitcher->below.data + columns.first * channels;
    scale_and_add(scores, cut_weight(cut, tile, y), tile && row < 2 * cut->blend ? below + row * row_floats : NULL,
                  count);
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
    const size_t first = y * cut->image + done.first, count = done.end - done.first;
    if (stitcher->scores.size)
        memcpy((float *)stitcher->scores.data + first * channels, scores, count * channels * sizeof(float));
    for (size_t i = 0; !stitcher->scores.size && i < count; i++)
        class_map_set(&stitcher->map, first + i, class_of(stitcher, scores + i * channels));
}

// The two pixels between which an output's centre lies.
typedef struct {
    size_t low, high;
    float share; // of the high one
} Between;

static Between between(size_t output, size_t outputs, size_t inputs) {
    const double centre = ((double)output + 0.5) * (double)inputs / (double)outputs - 0.5;
    const size_t low = centre > 0 ? (size_t)centre : 0;
    return (Between){low, min_size(low + 1, inputs - 1), centre > 0 ? (float)(centre - (double)low) : 0};
}

static float mix(float low, float high, float share) {
    return low + (high - low) * share;
}

void stitcher_finish(Stitcher *stitcher) {
    if (!stitcher->scores.size)
        return;
    const Pair in = {stitcher->rows->image, stitcher->columns->image}, out = stitcher->map.size;
    const size_t channels = stitcher->channels;
    float *scores = (float *)stitcher->scores.data, *pixel = scores + in.h * in.w * channels;
    for (size_t y = 0; y < out.h; y++) {
        const Between row = between(y, out.h, in.h);
        const float *upper = scores + row.low * in.w * channels, *lower = scores + row.high * in.w * channels;
        for (size_t x = 0; x < out.w; x++) {
            const Between column = between(x, out.w, in.w);
            const size_t left = column.low * channels, right = column.high * channels;
            for (size_t c = 0; c < channels; c++)
                pixel[c] = mix(mix(upper[left + c], upper[right + c], column.share),
                               mix(lower[left + c], lower[right + c], column.share), row.share);
            class_map_set(&stitcher->map, y * out.w + x, class_of(stitcher, pixel));
        }
    }
}

void stitcher_free(Stitcher *stitcher) {
    bytes_free(&stitcher->classes);
    bytes_free(&stitcher->beside);
    bytes_free(&stitcher->below);
    bytes_free(&stitcher->scores);
}
