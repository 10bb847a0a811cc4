// Resize and Upsample. ONNX has many ways to say which inputs an output reads, and they often come to the same. So the
// positions are worked out, and compared with those of ctrain's modes.
#include "interop/onnx/operators.h"
#include "interop/onnx/resizing.h"
#include "net/builder.h"

#include <math.h>

#define TOLERANCE 1e-4 // of a pixel

typedef enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL } Origin;
typedef enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL } Rounding;

static const char *const modes[] = {"nearest", "linear", "bilinear", NULL};
static const char *const origins[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    NULL};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
static const char *const policies[] = {"stretch", NULL};

typedef struct {
    bool linear, antialias;
    Origin origin;
    Rounding rounding;
    bool by_sizes;
    Dims in, out;
    double lengths[MAX_RANK]; // of the output's axes, before they are rounded down
} Resizing;

// The place of an attribute's text among the words. The first is the default.
static int take_word(Importer *importer, const char *attribute, const char *const *words) {
    const char *text = node_text(importer, attribute);
    for (int i = 0; words[i]; i++)
        if (!*text || strcmp(text, words[i]) == 0)
            return i;
    importer_refuse(importer, "ctrain lacks the `%s` \"%.40s\"; give the model a plain nearest or bilinear resizing",
                    attribute, text);
    return 0;
}

static bool is_early_form(const Importer *importer) {
    return node_is(importer, "Upsample") || importer->model->operator_set < 11;
}

// Scales were two attributes, then a list, then input 1; from operator set 11 on they are input 2, or sizes input 3.
static const Constant *stated_numbers(Importer *importer, bool *are_sizes) {
    const OnnxAttribute *list = onnx_attribute(importer->node, "scales");
    if (list)
        return constant_of_numbers(importer, (Dims){1, {list->count}}, list->numbers, false);
    if (onnx_attribute(importer->node, "height_scale"))
        return constant_of_numbers(importer, (Dims){1, {4}},
                                   (double[]){1, 1, node_number(importer, "height_scale", NO_INPUT, 1),
                                              node_number(importer, "width_scale", NO_INPUT, 1)},
                                   false);
    const Constant *sizes = node_optional_constant(importer, 3);
    *are_sizes = sizes && constant_count(sizes);
    return constant_load(importer, *are_sizes ? sizes : node_constant(importer, is_early_form(importer) ? 1 : 2));
}

static bool take_lengths(Importer *importer, Resizing *resizing) {
    const Constant *numbers = stated_numbers(importer, &resizing->by_sizes);
    const Integers axes = node_integers(importer, "axes", NO_INPUT);
    const size_t rank = resizing->in.rank, count = axes.count ? axes.count : rank;
    if (!numbers || constant_count(numbers) != count || count > rank)
        return importer_refuse(importer, "lacks a scale or a size for each of %zu axes", count);
    resizing->out = resizing->in;
    for (size_t i = 0; i < count; i++) {
        const size_t axis = axes.count ? node_axis(importer, axes.items[i], rank) : i;
        const double length = constant_at(numbers, i) * (resizing->by_sizes ? 1 : (double)resizing->in.sizes[axis]);
        const float rounded = floorf((float)length); // as runtimes do it, so that 10 · 0.7 is 7
        if (!(rounded >= 1 && rounded <= (float)max_size(MAX_SIDE, resizing->in.sizes[axis])))
            return importer_refuse(importer, "makes an axis of size %g", length);
        resizing->out.sizes[axis] = (size_t)rounded;
        resizing->lengths[axis] = (float)length == rounded ? rounded : length;
    }
    return !importer->failed;
}

static bool take_resizing(Importer *importer, Dims in, Resizing *resizing) {
    *resizing = (Resizing){.linear = take_word(importer, "mode", modes) > 0,
                           .antialias = node_integer(importer, "antialias", 0),
                           .origin = ASYMMETRIC,
                           .rounding = FLOOR,
                           .in = in};
    for (size_t axis = 0; axis < in.rank; axis++)
        resizing->lengths[axis] = (double)in.sizes[axis];
    if (!is_early_form(importer)) {
        resizing->origin = take_word(importer, "coordinate_transformation_mode", origins);
        resizing->rounding = take_word(importer, "nearest_mode", roundings);
        take_word(importer, "keep_aspect_ratio_policy", policies);
    }
    return take_lengths(importer, resizing);
}

// Where output i lies in the input. `length` is `out` before its rounding.
static double position(Origin origin, double i, double in, double out, double length) {
    const double centre = (i + 0.5) * in / length;
    switch (origin) {
    case HALF_PIXEL:
        return centre - 0.5;
    case HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / length) + centre - 0.5;
    case PYTORCH_HALF_PIXEL:
        return out > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS:
        return out > 1 ? i * (in - 1) / (out - 1) : 0;
    case ASYMMETRIC:
        return i * in / length;
    default:
        return centre;
    }
}

// What output i reads: a pixel, or a place between two.
static double source(const Resizing *resizing, size_t axis, size_t i) {
    const double in = (double)resizing->in.sizes[axis];
    const double at =
        position(resizing->origin, (double)i, in, (double)resizing->out.sizes[axis], resizing->lengths[axis]);
    const double rounded[] = {ceil(at - 0.5), floor(at + 0.5), floor(at), ceil(at)};
    return fmin(fmax(resizing->linear ? at : rounded[resizing->rounding], 0), in - 1);
}

static bool equals_mode(Importer *importer, const Resizing *stated, UpsampleMode mode) {
    Resizing own = *stated;
    own.linear = mode != UPSAMPLE_NEAREST;
    own.origin = mode == UPSAMPLE_NEAREST ? ASYMMETRIC : mode == UPSAMPLE_BILINEAR ? HALF_PIXEL : ALIGN_CORNERS;
    own.rounding = FLOOR;
    for (size_t axis = 0; axis < own.out.rank; axis++) {
        const size_t size = own.out.sizes[axis];
        own.lengths[axis] = (double)size;
        if (!importer_spend(importer, size))
            return false;
        for (size_t i = 0; size != own.in.sizes[axis] && i < size; i++)
            if (fabs(source(stated, axis, i) - source(&own, axis, i)) > TOLERANCE)
                return false;
        if (size == own.in.sizes[axis] && stated->lengths[axis] != (double)size)
            return false;
    }
    return true;
}

static bool is_blurred(const Resizing *resizing) {
    for (size_t axis = 0; axis < resizing->in.rank; axis++)
        if (resizing->out.sizes[axis] < resizing->in.sizes[axis])
            return resizing->linear && resizing->antialias;
    return false;
}

// A stated size is another tensor's, unless the file is for one size of image and undoes some halvings. Any other whole
// ratio, such as 5 to 65, is a coincidence.
static bool matches_size(const Importer *importer, const Resizing *resizing) {
    const size_t ratio = dims_count(&resizing->out) / dims_count(&resizing->in);
    return resizing->by_sizes && (importer->size_is_free || (ratio & (ratio - 1)) != 0);
}

static void refuse_positions(Importer *importer, const Resizing *resizing) {
    const char *remedy = "give the model a whole factor, or a size in place of a scale";
    if (resizing->linear && resizing->origin == ASYMMETRIC)
        remedy = is_early_form(importer) ? "export the model with operator set 11 or later"
                                         : "ctrain's bilinear modes are half_pixel and align_corners";
    importer_refuse(importer, "ctrain has no resizing from %s to %s that equals the mode %s with %s%s%s; %s",
                    dims_format(&resizing->in).text, dims_format(&resizing->out).text, modes[resizing->linear],
                    origins[resizing->origin], resizing->linear ? "" : " and ",
                    resizing->linear ? "" : roundings[resizing->rounding], remedy);
}

static void read_resize(Importer *importer, int variant) {
    (void)variant;
    const View *view = node_view(importer, 0);
    Resizing resizing;
    if (!view || !take_resizing(importer, value_dims(importer, (Value){.view = view}), &resizing))
        return;
    const UpsampleMode mode = !resizing.linear                   ? UPSAMPLE_NEAREST
                              : resizing.origin == ALIGN_CORNERS ? UPSAMPLE_CORNERS
                                                                 : UPSAMPLE_BILINEAR;
    Dims dims = resizing.out;
    dims.sizes[0] = view->dims.sizes[0];
    Placement placement;
    // Exporters write a batch of 1 among the sizes even where the input's is free.
    importer->needs_batch_of_one = importer->batch_is_free && importer->batch > 1 && resizing.out.sizes[0] == 1;
    if (resizing.out.sizes[0] != resizing.in.sizes[0] || !placement_resizing(view, dims, &placement))
        importer_refuse(importer, "resizes %s to %s, but ctrain resizes only an image's height and width",
                        dims_format(&resizing.in).text, dims_format(&resizing.out).text);
    else if (is_blurred(&resizing))
        importer_refuse(importer, "ctrain does not shrink with `antialias`; switch it off in the model");
    else if (!equals_mode(importer, &resizing, mode))
        refuse_positions(importer, &resizing);
    else if (dims_equal(&dims, &view->dims))
        node_give_view(importer, view);
    else
        node_give_view(importer,
                       view_resize(importer, view, dims, &placement, mode, matches_size(importer, &resizing)));
}

const Operator resize_operators[] = {
    {"Resize", .read = read_resize},
    {"Upsample", .read = read_resize},
    {0},
};
