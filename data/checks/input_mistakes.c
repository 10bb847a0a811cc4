#include "data/checks/input_mistakes.h"

#include <math.h>

enum { BYTE_WHITE = 255, SURELY_NO_FRACTION = 16 };

typedef struct {
    char text[96];
} NumbersText;

// The first three numbers, each times `factor`.
static NumbersText times(const Numbers *numbers, double factor) {
    NumbersText result = {0};
    for (size_t i = 0, used = 0; i < min_size(numbers->count, 3); i++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%.6g%s", i ? ", " : "",
                                 numbers->values[i] * factor, i == 2 && numbers->count > 3 ? ", ..." : "");
    return result;
}

// The message ends with the keys that bring the mean, and the `std` if there is one, into the records' units.
static bool fail_mean(const Pipeline *pipeline, const ConfigSection *section, ValueSpan span, double factor,
                      Error *error) {
    const DataSettings *const settings = &pipeline->settings;
    char remedy[320] = "compute it from this data with `ctrain pack --mean`";
    const double gain = fabs((double)pipeline->scale[0]);
    const bool std_goes_along = factor > 1 ? gain > 0.5 : gain < 0.5;
    if (!pipeline->mean_image) {
        const int used = snprintf(remedy, sizeof remedy, "write mean = %s", times(&settings->mean, factor).text);
        if (std_goes_along && settings->std.count)
            snprintf(remedy + used, sizeof remedy - (size_t)used, " and std = %s", times(&settings->std, factor).text);
        else if (std_goes_along)
            snprintf(remedy + used, sizeof remedy - (size_t)used, " and scale = %.6g", settings->scale / factor);
    }
    return fail_config(
        error, section, pipeline->mean_image ? "mean_file" : "mean",
        "the mean is %.6g, but is taken from records that span %.6g to %.6g, before `scale` and `std`; %s",
        pipeline->fill[0], span.least, span.most, remedy);
}

static bool fail_gain(const Pipeline *pipeline, const ConfigSection *section, ValueSpan span, double white,
                      double reach, Error *error) {
    const DataSettings *const settings = &pipeline->settings;
    char remedy[160];
    if (settings->std.count && settings->scale == 1 && reach > 1)
        snprintf(remedy, sizeof remedy, "write std = %s", times(&settings->std, white).text);
    else if (settings->std.count && settings->scale == 1)
        snprintf(remedy, sizeof remedy, "write std = %s",
                 times(&settings->std, white / fmax(BYTE_WHITE, white * white)).text);
    else if (reach / fabs(settings->scale) >= 0.5 && reach / fabs(settings->scale) < SURELY_NO_FRACTION)
        snprintf(remedy, sizeof remedy, "remove `scale`");
    else
        snprintf(remedy, sizeof remedy, "write scale = %.6g%s", 1 / white,
                 settings->std.count ? " and remove `std`" : "");
    return fail_config(error, section, settings->scale == 1 ? "std" : "scale",
                       "the records span %.6g to %.6g, so after `scale` and `std` the net would see values %s %.3g "
                       "apart; %s",
                       span.least, span.most, reach > 1 ? "up to" : "at most", reach, remedy);
}

// Only what is wrong for every channel counts, since channels may hold different things.
bool check_normalisation(const Pipeline *pipeline, const ConfigSection *section, ValueSpan span, Error *error) {
    const double largest = fmax(span.most, -span.least);
    if (largest == 0)
        return true;
    const double white = sample_range_white((SampleRange){.most = (float)largest, .fractions = true});
    double least_mean = INFINITY, most_mean = 0, least_gain = INFINITY, most_gain = 0;
    for (size_t c = 0; c < pipeline->format.shape.c; c++) {
        least_mean = fmin(least_mean, pipeline->fill[c]);
        most_mean = fmax(most_mean, pipeline->fill[c]);
        least_gain = fmin(least_gain, fabs((double)pipeline->scale[c]));
        most_gain = fmax(most_gain, fabs((double)pipeline->scale[c]));
    }
    const bool has_black = span.least >= -span.most / 16; // signed values have no black and white
    if (has_black && least_mean > 0 && most_mean < 1 && largest > SURELY_NO_FRACTION && span.mean > 8 * most_mean)
        return fail_mean(pipeline, section, span, white, error);
    if (least_mean > 2 * white && least_mean > 4 * largest) {
        const double meant = sample_range_white((SampleRange){.most = (float)most_mean, .fractions = true});
        return fail_mean(pipeline, section, span, white / meant, error);
    }
    const double width = span.most - span.least;
    if (least_gain > 1.5 && width > SURELY_NO_FRACTION && least_gain * width > BYTE_WHITE)
        return fail_gain(pipeline, section, span, white, least_gain * width, error);
    if (most_gain < 1 && most_gain * white < 0.05)
        return fail_gain(pipeline, section, span, white, most_gain * white, error);
    return true;
}

// The key of a transform that moves or crops pixels, or NULL. Stretching and padding are fixed, and do not count.
static const char *find_moving_key(const Pipeline *pipeline, Pair size) {
    const DataSettings *const settings = &pipeline->settings;
    const Shape shape = pipeline->format.shape;
    const Pair resized = pipeline_resized(pipeline, pipeline_stretched(pipeline, size));
    const bool cut = shape.h < resized.h + 2 * settings->pad.h || shape.w < resized.w + 2 * settings->pad.w;
    if (settings->mirror || settings->cutmix > 0)
        return settings->mirror ? "mirror" : "cutmix";
    if (settings->flip_vertical || settings->quarter_turns)
        return settings->flip_vertical ? "flip_vertical" : "quarter_turns";
    if (settings->rotate > 0)
        return "rotate";
    if (settings->resized_crop > 0)
        return "resized_crop";
    return !cut ? NULL : settings->crop.h ? "crop" : "resize";
}

static bool is_map_of(size_t targets, Pair size) {
    return size.h > 1 && size.w > 1 && targets % (size.h * size.w) == 0;
}

bool check_target_maps(const Pipeline *pipeline, const ConfigSection *section, Pair size, Shape targets, Error *error) {
    const Shape shape = pipeline->format.shape;
    const bool map = (targets.h > 1 && targets.w > 1) || is_map_of(shape_size(targets), size) ||
                     is_map_of(shape_size(targets), (Pair){shape.h, shape.w});
    const char *const key = shape_size(targets) && map ? find_moving_key(pipeline, size) : NULL;
    return !key || fail_config(error, section, key,
                               "the labels are maps of %s float targets, and `%s` would move or cut a record but not "
                               "its map; remove it, or store the changed records and maps as more data",
                               shape_name(targets).text, key);
}
