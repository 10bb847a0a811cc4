// Layers that only move values: Concat, Slice, ShuffleChannel, Flatten and Reshape.
#include "interop/caffe/translators.h"

enum { MAX_AXES = 4 };

#define NAME_THE_SIZE "give the data layer a `crop_size`, and a `mean_value` for each channel, or use an Input layer"

void translate_concat(Translation *t, LayerSite *site) {
    take_channel_axis(t, site, site->settings, "axis");
    take_only(t, site->settings, "concat_dim", 1);
    put(t, site->section, "type", "concat");
    size_t *channels = &site->output.shape.c;
    for (size_t i = 1; i < site->input_count; i++)
        *channels = *channels && site->inputs[i]->shape.c ? *channels + site->inputs[i]->shape.c : 0;
}

void translate_shuffle_channel(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "channel_shuffle");
    put(t, site->section, "groups", "%zu", (size_t)take_integer(t, site->settings, "group", 1, 1));
}

SliceCuts take_slice_cuts(Translation *t, LayerSite *site, size_t tops) {
    const size_t axis =
        take_axis(t, site, site->settings, take(t, site->settings, "slice_dim") ? "slice_dim" : "axis", 1);
    SliceCuts cuts = {.axis = axis, .size = axis ? *shape_side(&site->output.shape, axis) : 0, .tops = tops};
    size_t points = 0, last = 0;
    for (TextField *point = NULL; (point = take_next(site->settings, "slice_point", point)); points++) {
        const size_t at = (size_t)field_integer(t, point, 1);
        if (at <= last || (cuts.size && at >= cuts.size))
            refuse(t, point, "each `slice_point` must lie past the one before, and inside the axis; correct %zu", at);
        last = at;
    }
    if (axis == 0)
        refuse(t, site->layer, "layer \"%s\" slices the batch, and ctrain treats all records alike; slice another axis",
               site->name);
    else if (points && points + 1 != tops)
        refuse(t, site->layer, "layer \"%s\" has %zu tops and %zu of `slice_point`; give one fewer than tops, or none",
               site->name, tops, points);
    else if (!cuts.size && (!points || axis > 1))
        refuse(t, site->layer, "layer \"%s\" slices an axis whose size only the data tells; " NAME_THE_SIZE,
               site->name);
    else if (!points && cuts.size % tops)
        refuse(t, site->layer, "layer \"%s\" cannot cut %zu into %zu equal parts; give `slice_point`", site->name,
               cuts.size, tops);
    cuts.equal = points == 0;
    return cuts;
}

void cut_next_slice(Translation *t, LayerSite *site, SliceCuts *cuts) {
    cuts->first = cuts->end;
    if (cuts->equal) {
        cuts->end += cuts->size / cuts->tops;
        return;
    }
    cuts->point = take_next(site->settings, "slice_point", cuts->point);
    cuts->end = cuts->point ? (size_t)field_integer(t, cuts->point, 1) : cuts->size;
}

void put_slice(Translation *t, LayerSite *site, const SliceCuts *cuts) {
    const size_t count = cuts->end ? cuts->end - cuts->first : 0, rest = cuts->size - cuts->end;
    *shape_side(&site->output.shape, cuts->axis) = count;
    put(t, site->section, "type", cuts->axis == 1 ? "slice" : "crop");
    if (cuts->axis == 1) {
        put_real(t, site->section, "first", (double)cuts->first, 0);
        put_real(t, site->section, "count", (double)count, 0);
    } else if (cuts->axis == 2) {
        put(t, site->section, "crop", "%zu, 0, %zu, 0", cuts->first, rest);
    } else {
        put(t, site->section, "crop", "0, %zu, 0, %zu", cuts->first, rest);
    }
}

void translate_flatten(Translation *t, LayerSite *site) {
    const size_t first = take_axis(t, site, site->settings, "axis", 1),
                 last = take_axis(t, site, site->settings, "end_axis", -1);
    if (last < first || (first == 0 && last > 0)) {
        refuse(t, site->layer, "layer \"%s\" must flatten axes after the batch's; give `axis` from 1 to `end_axis`",
               site->name);
        return;
    }
    Shape in = site->output.shape, out = {1, 1, 1};
    for (size_t axis = 1; axis < site->output.rank; axis++) {
        const size_t place = axis <= first ? axis : axis <= last ? first : axis - (last - first);
        *shape_side(&out, place) *= *shape_side(&in, axis);
    }
    site->output.shape = out;
    site->output.rank -= last - first;
}

// The axes of a Reshape's top, from the batch's on. A size is 0 if unknown.
typedef struct {
    size_t sizes[MAX_AXES], rank;
    size_t inferred; // the axis that is given as -1; MAX_AXES if none is
} NewAxes;

static void append_axis(Translation *t, LayerSite *site, NewAxes *axes, size_t size) {
    if (axes->rank == MAX_AXES)
        refuse(t, site->layer,
               "layer \"%s\" makes over four axes, and ctrain's have N, C, H and W; if it is part of a "
               "channel shuffle, use ShuffleChannel",
               site->name);
    else
        axes->sizes[axes->rank++] = size;
}

static void copy_axis(Translation *t, LayerSite *site, NewAxes *axes, size_t axis) {
    if (axis >= site->inputs[0]->rank)
        refuse(t, site->layer, "layer \"%s\" copies an axis that its input lacks; write `dim: 1` for it", site->name);
    append_axis(t, site, axes, axis ? *shape_side(&site->inputs[0]->shape, axis) : (size_t)t->batch_size);
}

// The `dim` fields replace `num_axes` axes from `axis` on. 0 copies the size that was there, and -1 takes the rest.
static NewAxes take_new_axes(Translation *t, LayerSite *site) {
    const int64_t rank = (int64_t)site->inputs[0]->rank, axis = take_integer(t, site->settings, "axis", 0, -rank - 1),
                  count = take_integer(t, site->settings, "num_axes", -1, -1);
    const int64_t first = axis < 0 ? axis + rank + 1 : axis, end = count < 0 ? rank : first + count;
    NewAxes axes = {.inferred = MAX_AXES};
    if (first > rank || end > rank) {
        refuse(t, site->layer, "layer \"%s\" replaces axes that its input lacks; lower `axis` or `num_axes`",
               site->name);
        return axes;
    }
    for (size_t kept = 0; kept < (size_t)first; kept++)
        copy_axis(t, site, &axes, kept);
    TextField *shape = take_message(t, site->settings, "shape");
    for (TextField *dim = NULL; (dim = take_next(shape, "dim", dim));) {
        const int64_t size = field_integer(t, dim, -1);
        if (size < 0 && axes.inferred < MAX_AXES)
            refuse(t, dim, "only one `dim` may be -1; give this one a size");
        if (size < 0)
            axes.inferred = axes.rank;
        if (size == 0)
            copy_axis(t, site, &axes, axes.rank);
        else
            append_axis(t, site, &axes, size < 0 ? 0 : (size_t)size);
    }
    for (size_t kept = (size_t)end; kept < (size_t)rank; kept++)
        copy_axis(t, site, &axes, kept);
    return axes;
}

void translate_reshape(Translation *t, LayerSite *site) {
    const NewAxes axes = take_new_axes(t, site);
    const size_t values = shape_size(site->output.shape);
    Shape out = {1, 1, 1};
    size_t given = 1; // the product of a record's other sides
    for (size_t axis = 1; axis < axes.rank; axis++) {
        *shape_side(&out, axis) = axes.sizes[axis];
        given *= axis == axes.inferred ? 1 : axes.sizes[axis];
    }
    if (axes.inferred > 0 && axes.inferred < axes.rank && given)
        *shape_side(&out, axes.inferred) = values / given;
    const bool same_batch = axes.inferred == 0 || axes.sizes[0] == (size_t)t->batch_size;
    if (axes.rank < 2 || !same_batch || (values && shape_size(out) != values))
        refuse(t, site->layer,
               "layer \"%s\" does not keep each record's values together; write `dim: 0` first, then sizes whose "
               "product is that of the input's other axes",
               site->name);
    site->output.shape = out;
    site->output.rank = axes.rank;
}

void put_reshape(Translation *t, LayerSite *site) {
    const Shape shape = site->output.shape;
    if (!shape_size(shape))
        refuse(t, site->layer, "layer \"%s\" needs sizes that only the data tells; " NAME_THE_SIZE, site->name);
    put(t, site->section, "type", "reshape");
    put(t, site->section, "shape", "%zux%zux%zu", shape.c, shape.h, shape.w);
}
