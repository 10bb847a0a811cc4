#include "data/mask_profile.h"

#include "data/setup/setup.h"

#include <math.h>

enum { SAMPLES = 256, SAMPLED_PIXELS = 1 << 27 };
enum { AXIS_X, AXIS_Y, AXES };

typedef struct {
    double pixels, runs; // a run is a stretch of a row or a column
    double masks;        // that have the class
    // Sums over those masks of the class's mean place, from -0.5 to 0.5, and of its square.
    double centres[AXES], squares[AXES];
    double own_pixels, own_places[AXES]; // in the mask at hand
} ClassSums;

static void add_mask(ClassSums *sums, size_t classes, const MaskLabel *mask, Shape shape) {
    for (size_t y = 0, i = 0; y < shape.h; y++)
        for (size_t x = 0; x < shape.w; x++, i++) {
            if (mask[i] < 0 || (size_t)mask[i] >= classes)
                continue;
            ClassSums *sum = &sums[mask[i]];
            sum->own_pixels++;
            sum->own_places[AXIS_X] += (double)x + 0.5;
            sum->own_places[AXIS_Y] += (double)y + 0.5;
            sum->runs += (!x || mask[i - 1] != mask[i]) + (!y || mask[i - shape.w] != mask[i]);
        }
    const double sides[AXES] = {(double)shape.w, (double)shape.h};
    for (ClassSums *sum = sums; sum < sums + classes; sum++) {
        for (size_t axis = 0; sum->own_pixels > 0 && axis < AXES; axis++) {
            const double centre = sum->own_places[axis] / sum->own_pixels / sides[axis] - 0.5;
            sum->centres[axis] += centre;
            sum->squares[axis] += centre * centre;
            sum->own_places[axis] = 0;
        }
        sum->masks += sum->own_pixels > 0;
        sum->pixels += sum->own_pixels;
        sum->own_pixels = 0;
    }
}

// Whether the class lies off the middle by a tenth of the side, and by too many standard errors for chance.
static bool keeps_to_a_side(const ClassSums *sum, size_t axis) {
    const double least_masks = 5, least_offset = 0.1, standard_errors = 5;
    if (sum->masks < least_masks)
        return false;
    const double mean = sum->centres[axis] / sum->masks;
    const double variance = sum->squares[axis] / sum->masks - mean * mean;
    return fabs(mean) > least_offset && mean * mean * (sum->masks - 1) > standard_errors * standard_errors * variance;
}

static void summarise(const ClassSums *sums, size_t classes, MaskProfile *profile) {
    const ClassSums *commonest = sums;
    for (const ClassSums *sum = sums; sum < sums + classes; sum++)
        commonest = sum->pixels > commonest->pixels ? sum : commonest;
    for (const ClassSums *sum = sums; sum < sums + classes; sum++) {
        if (sum->pixels == 0)
            continue;
        const double thickness = AXES * sum->pixels / sum->runs;
        profile->thinnest = profile->thinnest > 0 ? fmin(profile->thinnest, thickness) : thickness;
        profile->thickest = sum == commonest ? profile->thickest : fmax(profile->thickest, thickness);
        profile->sided |= keeps_to_a_side(sum, AXIS_X);
        profile->has_heights |= keeps_to_a_side(sum, AXIS_Y);
    }
}

// In steps of 97, so that the masks before the limit of pixels are spread over the set too. One that cannot be read is
// left to the checks before a run.
static void add_sample(Data *data, const Round *round, ClassSums *sums, size_t classes) {
    const size_t wanted = min_size(round->count, SAMPLES);
    for (size_t i = 0, pixels = 0; i < SAMPLES && pixels < SAMPLED_PIXELS; i++) {
        const size_t place = i * 97 % SAMPLES;
        Record record = {0};
        if (place >= wanted || source_read(data->sources[SET_TRAIN], round, place * round->count / wanted,
                                           &data->workspace.record, &record, &(Error){0}) != READ_OK)
            continue;
        add_mask(sums, classes, record.mask, record.shape);
        pixels += shape_pixels(record.shape);
    }
}

bool data_mask_profile(Data *data, size_t classes, MaskProfile *profile, Error *error) {
    *profile = (MaskProfile){0};
    ClassSums *const sums = calloc(classes, sizeof *sums);
    Round round = {0};
    const bool ok = (sums || fail_memory(error)) &&
                    source_load_round(data->sources[SET_TRAIN], &(RoundRequest){.shuffle = true}, &round, error);
    if (ok) {
        add_sample(data, &round, sums, classes);
        summarise(sums, classes, profile);
    }
    round_free(&round);
    free(sums);
    return ok;
}
