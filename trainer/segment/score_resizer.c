#include "trainer/segment/score_resizer.h"

// ScoreResizer.kept holds, each with all channels:
//   [in.w]          the latest score of each column
//   [tile_rows][2]  the last pixel of each row's latest run, after the one above it
//   [1]             an output pixel
size_t score_resizer_bytes(const ScoreResizer *resizer) {
    return (resizer->in.w + 2 * resizer->tile_rows + 1) * resizer->channels * sizeof(float);
}

bool score_resizer_begin(ScoreResizer *resizer) {
    return bytes_resize(&resizer->kept, score_resizer_bytes(resizer)) != NULL;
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

// How many outputs need only the pixels before `input`.
static size_t outputs_before(size_t input, size_t outputs, size_t inputs) {
    size_t low = 0, high = outputs;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (between(middle, outputs, inputs).high < input)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Part of a row of the input, and the pixel before it.
typedef struct {
    size_t first;
    const float *scores, *before;
} Run;

static const float *run_at(Run run, size_t x, size_t channels) {
    return x < run.first ? run.before : run.scores + (x - run.first) * channels;
}

static float mix(float low, float high, float share) {
    return low + (high - low) * share;
}

static void give_row(const ScoreResizer *resizer, size_t y, Stretch outputs, Run upper, Run lower, float *pixel) {
    const size_t channels = resizer->channels;
    const float down = between(y, resizer->out.h, resizer->in.h).share;
    for (size_t x = outputs.first; x < outputs.end; x++) {
        const Between across = between(x, resizer->out.w, resizer->in.w);
        const float *upper_left = run_at(upper, across.low, channels),
                    *upper_right = run_at(upper, across.high, channels);
        const float *lower_left = run_at(lower, across.low, channels),
                    *lower_right = run_at(lower, across.high, channels);
        for (size_t c = 0; c < channels; c++)
            pixel[c] = mix(mix(upper_left[c], upper_right[c], across.share),
                           mix(lower_left[c], lower_right[c], across.share), down);
        resizer->take(resizer->context, y * resizer->out.w + x, pixel);
    }
}

void score_resizer_add(ScoreResizer *resizer, size_t y, size_t tile_row, Stretch columns, const float *scores) {
    const Pair in = resizer->in, out = resizer->out;
    const size_t channels = resizer->channels, floats = (columns.end - columns.first) * channels;
    if (!floats)
        return;
    float *latest = resizer->kept.data, *above = latest + columns.first * channels;
    float *left = latest + (in.w + 2 * tile_row) * channels,
          *pixel = latest + (in.w + 2 * resizer->tile_rows) * channels;
    const Run upper = {columns.first, above, left}, lower = {columns.first, scores, left + channels};
    const Stretch outputs = {outputs_before(columns.first, out.w, in.w), outputs_before(columns.end, out.w, in.w)};
    for (size_t row = outputs_before(y, out.h, in.h), end = outputs_before(y + 1, out.h, in.h); row < end; row++)
        give_row(resizer, row, outputs, between(row, out.h, in.h).low < y ? upper : lower, lower, pixel);
    memcpy(left, above + floats - channels, channels * sizeof(float));
    memcpy(left + channels, scores + floats - channels, channels * sizeof(float));
    memcpy(above, scores, floats * sizeof(float));
}
