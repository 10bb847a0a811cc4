// A Crop layer gives its first bottom the second's size, from one axis on.
#include "interop/caffe/translators.h"

#include <string.h>

enum { CROP_AXES = 4, WIDTH_AXIS = 3 };

CropCut take_crop_cut(Translation *t, LayerSite *site) {
    if (site->inputs[0]->rank != CROP_AXES || site->inputs[1]->rank != CROP_AXES) {
        refuse(t, site->layer, "layer \"%s\" crops other than images; give both its bottoms four axes", site->name);
        return (CropCut){.axis = 2};
    }
    CropCut cut = {.axis = take_axis(t, site, site->settings, "axis", 2)};
    size_t count = 0;
    for (TextField *offset = NULL; (offset = take_next(site->settings, "offset", offset));)
        count++;
    if (count > 1 && count != CROP_AXES - cut.axis)
        refuse(t, site->settings, "layer \"%s\" crops %zu axes and has %zu of `offset`; give one, or one for each",
               site->name, CROP_AXES - cut.axis, count);
    for (size_t axis = cut.axis; count && !t->failed && axis < CROP_AXES; axis++) {
        const TextField *field = take_nth(site->settings, "offset", count > 1 ? axis - cut.axis : 0);
        const size_t offset = (size_t)field_integer(t, field, 0);
        if (axis > 0)
            *shape_side(&cut.offset, axis) = offset;
        else if (offset > 0)
            refuse(t, field, "layer \"%s\" crops the batch, and ctrain treats all records alike; use `axis: 2`",
                   site->name);
    }
    return cut;
}

bool crop_cuts_channels(Translation *t, const LayerSite *site, CropCut cut) {
    const size_t channels = site->inputs[0]->shape.c, kept = site->inputs[1]->shape.c;
    if (cut.axis <= 1 && !kept)
        refuse(t, site->layer,
               "layer \"%s\" crops to channels whose number only the data tells; use `axis: 2` if they are the same",
               site->name);
    return cut.axis <= 1 && (channels != kept || cut.offset.c > 0);
}

void put_crop_channels(Translation *t, LayerSite *site, const char *section, CropCut cut) {
    site->output.shape.c = site->inputs[1]->shape.c;
    put(t, section, "type", "slice");
    put_real(t, section, "first", (double)cut.offset.c, 0);
    put(t, section, "count", "%zu", site->output.shape.c);
}

// A `size` that reads as numbers is no name.
static bool can_name_size(const char *section) {
    static const Option sides = {.name = "size", .kind = OPTION_PAIR};
    return !option_parse_value(&sides, section, &(Pair){0}, &(Error){0});
}

void put_crop(Translation *t, LayerSite *site, CropCut cut) {
    const Blob *model = site->inputs[1];
    const char *name = strcmp(model->section, "label") == 0 ? "data" : model->section;
    Shape *out = &site->output.shape;
    out->h = cut.axis == WIDTH_AXIS ? out->h : model->shape.h;
    out->w = model->shape.w;
    put(t, site->section, "type", "crop");
    if (cut.axis < WIDTH_AXIS && can_name_size(name))
        put(t, site->section, "size", "%s", name);
    else if (out->h && out->w)
        put(t, site->section, "size", "%zux%zu", out->h, out->w);
    else
        refuse(t, site->layer, "layer \"%s\" crops to a size that only the data tells; use an Input layer, or %s",
               site->name,
               cut.axis == WIDTH_AXIS ? "`axis: 2`" : "give the layer before its second bottom another name");
    if (cut.offset.h == cut.offset.w)
        put(t, site->section, "offset", "%zu", cut.offset.h);
    else
        put(t, site->section, "offset", "%zux%zu", cut.offset.h, cut.offset.w);
}
