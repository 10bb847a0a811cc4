// The shapes of the convolutions' cases, which go through families in turn.
#include "device/self_test/conv_shapes.h"

typedef enum {
    FAMILY_3X3,
    FAMILY_ANY,
    FAMILY_WIDE, // 5×5, 7×7 and 9×9
    FAMILY_FIRST_LAYER,
    FAMILY_POINTWISE,
    FAMILY_GROUPED,
    FAMILY_DENSE,
    FAMILY_DEPTHWISE,
    FAMILY_STRIDED,
    FAMILY_COUNT,
    // The shapes that norms are fused into.
    FAMILY_FUSED_POINTWISE = FAMILY_COUNT,
    FAMILY_FUSED_DEPTHWISE,
} Family;

static Pair square(size_t side) {
    return (Pair){side, side};
}

static Pair draw_pair(Trial *trial, size_t lowest, size_t highest) {
    const size_t h = draw(trial, lowest, highest);
    return (Pair){h, draw(trial, lowest, highest)};
}

static void draw_groups(Trial *trial, ConvShape *s, size_t groups) {
    s->groups = groups;
    s->in.c = round_up(s->in.c, groups);
    s->out.c = round_up(s->out.c, groups);
    if (groups > 1 && one_in(trial, 3))
        s->in.c = s->out.c = 16 * groups;
}

// With so many channels in a group.
static void draw_depthwise(Trial *trial, ConvShape *s, size_t group) {
    s->kernel = square(1 + 2 * draw(trial, 1, 3));
    s->stride = square(draw(trial, 1, 2));
    if (one_in(trial, 4)) {
        s->kernel = draw_pair(trial, 1, 9);
        s->stride = draw_pair(trial, 1, 3);
        s->dilation = draw_pair(trial, 1, 3);
    }
    s->in.c = s->out.c = round_up(s->in.c, group);
    s->groups = s->in.c / group;
}

// Sets the kernel, stride, dilation and groups, and the channels where the family cares.
static void draw_family(Trial *trial, Family family, ConvShape *s) {
    switch (family) {
    case FAMILY_3X3:
        s->kernel = square(3);
        break;
    case FAMILY_WIDE:
        s->kernel = square(5 + 2 * ((trial->index / FAMILY_COUNT) % 3));
        break;
    case FAMILY_FIRST_LAYER:
        s->in.c = one_in(trial, 2) ? 3 : draw(trial, 1, 4);
        s->kernel = square(draw(trial, 3, 11));
        s->stride = square(one_in(trial, 2) ? 2 : draw(trial, 1, 4));
        break;
    case FAMILY_POINTWISE:
        s->stride = square(draw(trial, 1, 2));
        break;
    case FAMILY_GROUPED:
        s->kernel = square(1 + 2 * draw(trial, one_in(trial, 4) ? 0 : 1, 2));
        draw_groups(trial, s, draw(trial, 2, 4));
        break;
    case FAMILY_DEPTHWISE: {
        const size_t group = one_in(trial, 3) ? (size_t)2 << draw(trial, 0, 1) : 1;
        draw_depthwise(trial, s, group);
        s->out.c *= one_in(trial, 5) ? 2 : 1;
        break;
    }
    case FAMILY_FUSED_DEPTHWISE:
        s->in.c += trial->large ? 128 : 1;
        draw_depthwise(trial, s, 1);
        s->dilation.h = s->kernel.h <= 3 ? s->dilation.h : 1; // the CPU fuses only into windows of up to 9 rows
        break;
    case FAMILY_FUSED_POINTWISE:
        break;
    case FAMILY_STRIDED:
        s->kernel = square(draw(trial, 2, 5));
        s->stride = square(2);
        break;
    case FAMILY_DENSE:
        s->batch = trial->large ? draw(trial, 60, 200) : draw_channels(trial);
        s->in.c *= draw(trial, 1, 12);
        s->out.c *= trial->large ? 3 : 1;
        break;
    default:
        s->kernel = draw_pair(trial, 1, 7);
        s->stride = draw_pair(trial, 1, 3);
        s->dilation = draw_pair(trial, 1, 3);
        draw_groups(trial, s, draw(trial, 1, 2));
    }
}

// The least input, or up to stride - 1 more, that gives about `wanted` outputs. `pads` is the sum of both sides.
static void fit_side(size_t wanted, size_t spare, size_t reach, size_t stride, size_t pads, size_t *in, size_t *out) {
    *in = max_size((wanted - 1) * stride + reach + spare % stride, pads + 1) - pads;
    *out = (*in + pads - reach) / stride + 1;
}

static void describe_shape(Trial *trial, const ConvShape *s, Pair pad_end) {
    describe(trial, "batch %zu of %zux%zux%zu to %zux%zux%zu", s->batch, s->in.c, s->in.h, s->in.w, s->out.c, s->out.h,
             s->out.w);
    describe(trial, "kernel %zux%zu, stride %zux%zu, pad %zux%zu and %zux%zu, dilation %zux%zu, groups %zu",
             s->kernel.h, s->kernel.w, s->stride.h, s->stride.w, s->pad.h, s->pad.w, pad_end.h, pad_end.w,
             s->dilation.h, s->dilation.w, s->groups);
}

static ConvShape draw_shape_of(Trial *trial, Family family) {
    ConvShape s = {.kernel = square(1), .stride = square(1), .dilation = square(1), .groups = 1};
    s.batch = trial->large ? draw(trial, 3, 9) : draw(trial, 1, 4);
    s.in.c = draw_channels(trial) + (trial->large ? 16 * draw(trial, 1, 6) : 0);
    s.out.c = draw_channels(trial) + (trial->large ? 16 * draw(trial, 1, 6) : 0);
    draw_family(trial, family, &s);

    const Pair reach = {(s.kernel.h - 1) * s.dilation.h + 1, (s.kernel.w - 1) * s.dilation.w + 1};
    const size_t padding = draw(trial, 0, 5); // none, any, or "same"
    const bool pads = family != FAMILY_DENSE && family != FAMILY_FUSED_POINTWISE;
    if (padding == 1 && pads) {
        s.pad.h = draw(trial, 0, reach.h);
        s.pad.w = draw(trial, 0, reach.w);
    } else if (padding > 1) {
        s.pad = (Pair){reach.h / 2, reach.w / 2};
    }
    Pair pad_end = s.pad;
    if (pads && one_in(trial, 3)) {
        pad_end.h = draw(trial, 0, reach.h);
        pad_end.w = draw(trial, 0, reach.w);
    }

    Pair wanted = family == FAMILY_DENSE ? square(1)
                  : trial->large         ? draw_pair(trial, 13, 33)
                                         : draw_pair(trial, 1, 15);
    wanted.w += family == FAMILY_FUSED_POINTWISE; // with one pixel it would be a dense layer
    const size_t most_products = trial->large ? 120000000 : 6000000;
    while (s.batch * wanted.h * wanted.w * conv_weight_count(&s) > most_products && wanted.h * wanted.w > 1) {
        if (s.batch > 2)
            s.batch--;
        else if (wanted.h > wanted.w)
            wanted.h--;
        else
            wanted.w--;
    }
    const Pair spare = draw_pair(trial, 0, 11);
    fit_side(wanted.h, spare.h, reach.h, s.stride.h, s.pad.h + pad_end.h, &s.in.h, &s.out.h);
    fit_side(wanted.w, spare.w, reach.w, s.stride.w, s.pad.w + pad_end.w, &s.in.w, &s.out.w);
    describe_shape(trial, &s, pad_end);
    return s;
}

ConvShape draw_conv_shape(Trial *trial) {
    // The first large cases are of the families that do the most work in real nets.
    static const Family large[] = {FAMILY_3X3,     FAMILY_WIDE, FAMILY_FIRST_LAYER, FAMILY_DENSE,  FAMILY_POINTWISE,
                                   FAMILY_GROUPED, FAMILY_ANY,  FAMILY_DEPTHWISE,   FAMILY_STRIDED};
    return draw_shape_of(trial, trial->large ? large[trial->index / 8 % LENGTH(large)] : trial->index % FAMILY_COUNT);
}

ConvShape draw_fused_shape(Trial *trial) {
    return draw_shape_of(trial, trial->index % 3 == 1 ? FAMILY_FUSED_POINTWISE : FAMILY_FUSED_DEPTHWISE);
}

ConvShape draw_transposed_shape(Trial *trial) {
    // Those of U-Nets, then those of FCNs, which resize the scores of 21 classes.
    static const struct {
        size_t kernel, stride, pad, output_pad, groups, most_channels, most_side;
    } kinds[TRANSPOSED_SHAPES] = {{2, 2, 0, 0, 1, 40, 9},  {4, 2, 1, 0, 1, 24, 6},   {3, 2, 1, 1, 1, 24, 6},
                                  {16, 8, 4, 0, 21, 1, 3}, {64, 32, 0, 0, 21, 1, 2}, {16, 8, 0, 0, 1, 6, 3}};
    const size_t kind = trial->index % TRANSPOSED_SHAPES, most = kinds[kind].most_channels;
    ConvShape s = {.batch = draw(trial, 1, kinds[kind].stride > 8 ? 1 : 3),
                   .kernel = square(kinds[kind].kernel),
                   .stride = square(kinds[kind].stride),
                   .pad = square(kinds[kind].pad),
                   .dilation = square(1),
                   .groups = kinds[kind].groups};
    const Pair channels = draw_pair(trial, 1, most), sides = draw_pair(trial, 1, kinds[kind].most_side);
    const size_t margin = s.kernel.h + kinds[kind].output_pad - 2 * s.pad.h;
    s.in = (Shape){s.groups * channels.h, (sides.h - 1) * s.stride.h + margin, (sides.w - 1) * s.stride.w + margin};
    s.out = (Shape){s.groups * channels.w, sides.h, sides.w};
    describe_shape(trial, &s, conv_pad_end(&s));
    return s;
}
