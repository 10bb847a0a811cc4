#include "data/profile.h"

#include "base/random.h"
#include "data/labels.h"
#include "data/setup/setup.h"
#include "data/sources/whole_set.h"

#include <math.h>

enum {
    SAMPLES = 256,
    SAMPLED_PIXELS = 1 << 29, // fewer samples are taken of large images, to stay within a few seconds
    DECODED_SIDE = 64,        // a JPEG is decoded at a size down to this
    GRID = 8,
};

enum { FLIP_SIDEWAYS, FLIP_UPSIDE_DOWN, FLIPS };

typedef struct {
    int32_t label;
    size_t height, width;
    bool lossy;
    double mean, square; // of the values, and of their squares
    double flat;         // the share of values that equal their left neighbour
    // The means over a grid of cells, minus those of the flipped image.
    double asymmetry[FLIPS][GRID][GRID / 2];
} Sample;

typedef struct {
    const void *values;
    Shape shape;
    bool floats, planar;
} Pixels;

static double value_at(const Pixels *pixels, size_t c, size_t y, size_t x) {
    const Shape shape = pixels->shape;
    const size_t i = pixels->planar ? (c * shape.h + y) * shape.w + x : (y * shape.w + x) * shape.c + c;
    return pixels->floats ? ((const float *)pixels->values)[i] : (double)((const uint8_t *)pixels->values)[i];
}

static void measure(const Pixels *pixels, Sample *sample) {
    const Shape shape = pixels->shape;
    const double share = 1 / (double)shape_size(shape);
    for (size_t y = 0; y < shape.h; y++)
        for (size_t x = 0; x < shape.w; x++)
            for (size_t c = 0; c < shape.c; c++) {
                const double value = value_at(pixels, c, y, x);
                sample->mean += share * value;
                sample->square += share * value * value;
                sample->flat += x && value == value_at(pixels, c, y, x - 1) ? share : 0;
                if (x < shape.w / 2)
                    sample->asymmetry[FLIP_SIDEWAYS][y * GRID / shape.h][x * GRID / shape.w] +=
                        share * (value - value_at(pixels, c, y, shape.w - 1 - x));
                if (y < shape.h / 2)
                    sample->asymmetry[FLIP_UPSIDE_DOWN][x * GRID / shape.w][y * GRID / shape.h] +=
                        share * (value - value_at(pixels, c, shape.h - 1 - y, x));
            }
}

// False for a record that cannot be read, which the checks before a run will name.
static bool take_sample(Data *data, const Round *round, size_t item, Sample *sample, bool *encoded) {
    Workspace *const workspace = &data->workspace;
    Record record = {0};
    Error ignored;
    if (source_read(data->sources[SET_TRAIN], round, item, &workspace->record, &record, &ignored) != READ_OK)
        return false;
    *sample =
        (Sample){record.label, record.shape.h, record.shape.w,
                 .lossy = record.encoded && (record.header.kind == IMAGE_JPEG || record.header.kind == IMAGE_WEBP)};
    Pixels pixels = {record.bytes, record.shape, record.encoding == ENCODING_FLOATS, record.planar};
    if (record.encoded) {
        const ImageRequest request = {.channels = data->pipeline.format.shape.c == 1 ? 1 : 3,
                                      .style = pipeline_style(&data->pipeline),
                                      .shrink = min_size(record.shape.h, record.shape.w) / DECODED_SIDE};
        if (!image_decode(record.bytes, record.size, &record.header, &request, &workspace->image, &ignored))
            return false;
        pixels = (Pixels){workspace->image.pixels.data, workspace->image.shape, request.style.white != 0, false};
    }
    *encoded |= record.encoded;
    measure(&pixels, sample);
    return true;
}

static double asymmetry_product(const Sample *a, const Sample *b, size_t flip) {
    double sum = 0;
    for (size_t y = 0; y < GRID; y++)
        for (size_t x = 0; x < GRID / 2; x++)
            sum += a->asymmetry[flip][y][x] * b->asymmetry[flip][y][x];
    return sum;
}

// The correlation of the asymmetries of two records of one class. It is 0 if the flip changes no class.
static double handedness(const Sample *samples, size_t count, size_t flip) {
    double products = 0, squares = 0;
    for (const Sample *a = samples; a < samples + count; a++)
        for (const Sample *b = samples; b < a; b++)
            if (a->label == b->label) {
                products += asymmetry_product(a, b, flip);
                squares += (asymmetry_product(a, a, flip) + asymmetry_product(b, b, flip)) / 2;
            }
    return squares > 0 ? products / squares : 0;
}

static int compare_sizes(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static size_t median(size_t *values, size_t count) {
    qsort(values, count, sizeof *values, compare_sizes);
    return values[count / 2];
}

static void summarise(const Sample *samples, size_t count, DataProfile *profile) {
    const double most_flat = 0.5, most_handedness = 0.08;
    size_t heights[SAMPLES], widths[SAMPLES], lossy = 0;
    double square = 0, flat = 0;
    for (size_t i = 0; i < count; i++) {
        heights[i] = samples[i].height;
        widths[i] = samples[i].width;
        profile->mixed_sizes |= heights[i] != heights[0] || widths[i] != widths[0];
        profile->mean += samples[i].mean / (double)count;
        square += samples[i].square / (double)count;
        flat += samples[i].flat / (double)count;
        lossy += samples[i].lossy;
    }
    profile->shape.h = median(heights, count);
    profile->shape.w = median(widths, count);
    profile->deviation = sqrt(fmax(square - profile->mean * profile->mean, 0));
    profile->lossy = 2 * lossy > count;
    profile->photographs = profile->encoded && flat < most_flat && (profile->lossy || profile->mixed_sizes);
    profile->handed = handedness(samples, count, FLIP_SIDEWAYS) > most_handedness;
    profile->upright = handedness(samples, count, FLIP_UPSIDE_DOWN) > most_handedness;
}

static bool count_class_sizes(Source *source, DataProfile *profile, Error *error) {
    const int32_t *const labels = source_all_labels(source, error);
    KeyTable sizes = {0};
    bool ok = labels != NULL;
    for (uint64_t i = 0; ok && i < source->all_records; i++) {
        if (!source_has(source, i))
            continue;
        uint64_t *const size = key_table_value(&sizes, (uint64_t)labels[i], &(uint64_t){0}, sizeof *size);
        ok = size ? ++*size : fail_memory(error);
    }
    for (size_t i = 0; ok && i < sizes.count; i++) {
        const uint64_t size = ((const uint64_t *)sizes.values.data)[i];
        profile->fewest = i ? min_size(profile->fewest, size) : size;
        profile->most = max_size(profile->most, size);
    }
    profile->classes = sizes.count;
    key_table_free(&sizes);
    return ok;
}

// The samples are visited in steps of 97, so that those before the limit of pixels are spread over the set too.
static size_t take_samples(Data *data, const Round *round, Sample *samples, bool *encoded) {
    const size_t wanted = min_size(round->count, SAMPLES), stride = round->count / max_size(wanted, 1);
    size_t count = 0;
    for (size_t i = 0, pixels = 0; i < SAMPLES && pixels < SAMPLED_PIXELS; i++) {
        const size_t place = i * 97 % SAMPLES;
        if (place < wanted && take_sample(data, round, place * round->count / wanted + random_below(1, place, stride),
                                          &samples[count], encoded)) {
            pixels += samples[count].height * samples[count].width;
            count++;
        }
    }
    return count;
}

bool data_profile(Data *data, DataProfile *profile, Error *error) {
    Source *const source = data->sources[SET_TRAIN];
    *profile = (DataProfile){.shape = data->pipeline.format.shape,
                             .white = data->pipeline.only_floats ? data->pipeline.settings.white_level : 0};
    Sample *const samples = allocated_or_fail(calloc(SAMPLES, sizeof *samples), error);
    Round round = {0};
    bool ok = samples && source_load_round(source, &(RoundRequest){.shuffle = true}, &round, error);
    const size_t count = ok ? take_samples(data, &round, samples, &profile->encoded) : 0;
    ok = ok && (count || fail_input(error, "%s: no image of a sample could be decoded", source->path));
    if (ok)
        summarise(samples, count, profile);
    round_free(&round);
    free(samples);
    return ok && (data_label_kind(data) != LABELS_ONE_CLASS || count_class_sizes(source, profile, error));
}

bool data_output_count(Data *data, size_t *count, Error *error) {
    *count = data_label_count(data);
    if (data_label_kind(data) != LABELS_ONE_CLASS || data->names.count || data->censuses[SET_TRAIN].summary.complete)
        return true;
    Source *const train = data->sources[SET_TRAIN];
    const int32_t *const labels = source_all_labels(train, error);
    for (uint64_t i = 0; labels && i < train->all_records; i++)
        *count = labels[i] < 0 ? *count : max_size(*count, (size_t)labels[i] + 1);
    return labels != NULL;
}
