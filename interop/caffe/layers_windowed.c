// Layers that combine the values in a window: convolutions, dense layers, pools and LRN.
#include "interop/caffe/parameters.h"
#include "interop/caffe/translators.h"

#include <inttypes.h>
#include <string.h>

static void put_pair(Translation *t, const LayerSite *site, const char *key, Pair pair, Pair preset) {
    if (pair.h == preset.h && pair.w == preset.w)
        return;
    if (pair.h == pair.w)
        put(t, site->section, key, "%zu", pair.h);
    else
        put(t, site->section, key, "%zux%zu", pair.h, pair.w);
}

// `name` once or twice, or STEM_h with STEM_w.
static Pair take_pair(Translation *t, const LayerSite *site, const char *name, const char *stem, int64_t preset) {
    const int64_t least = strcmp(stem, "pad") != 0;
    char height[16], width[16];
    snprintf(height, sizeof height, "%s_h", stem);
    snprintf(width, sizeof width, "%s_w", stem);
    TextField *first = take_next(site->settings, name, NULL);
    if (!first)
        return (Pair){(size_t)take_integer(t, site->settings, height, preset, least),
                      (size_t)take_integer(t, site->settings, width, preset, least)};
    const TextField *second = take_next(site->settings, name, first);
    return (Pair){(size_t)field_integer(t, first, least), (size_t)field_integer(t, second ? second : first, least)};
}

static Pair put_kernel(Translation *t, const LayerSite *site) {
    const Pair kernel = take_pair(t, site, "kernel_size", "kernel", 0);
    if (kernel.h == 0 || kernel.w == 0)
        refuse(t, site->layer, "layer %s has no `kernel_size`; add it", site->section);
    put_pair(t, site, "kernel", kernel, (Pair){0, 0});
    return kernel;
}

// Caffe's windows have as many axes as a record has beside its channels.
static void require_image(Translation *t, const LayerSite *site) {
    if (site->inputs[0]->rank == 3)
        refuse(t, site->layer,
               "layer \"%s\" reads three axes, and ctrain's windows need four; add `dim: 1` to the Reshape "
               "before it, and give the window a width of 1",
               site->name);
}

// 0 if the side is unknown or no window fits. A window must start before the padding at the end.
static size_t count_windows(size_t side, size_t span, size_t stride, size_t pad, bool ceil) {
    const size_t reach = side + 2 * pad + (ceil ? stride - 1 : 0);
    if (side == 0 || reach < span)
        return 0;
    const size_t count = (reach - span) / stride + 1;
    return ceil && (count - 1) * stride >= side + pad ? count - 1 : count;
}

static void slide_window(LayerSite *site, Pair span, Pair stride, Pair pad, bool ceil) {
    Shape *shape = &site->output.shape;
    shape->h = count_windows(shape->h, span.h, stride.h, pad.h, ceil);
    shape->w = count_windows(shape->w, span.w, stride.w, pad.w, ceil);
}

static size_t take_outputs(Translation *t, const LayerSite *site) {
    const int64_t outputs = take_integer(t, site->settings, "num_output", 0, 1);
    if (outputs == 0)
        refuse(t, site->layer, "layer %s has no `num_output`; add it", site->section);
    return (size_t)outputs;
}

// The side that so many windows cover, without the padding; 0 if that is unknown or none is left.
static size_t cover_windows(size_t count, size_t span, size_t stride, size_t pad) {
    return count ? max_size((count - 1) * stride + span, 2 * pad) - 2 * pad : 0;
}

static void put_convolution(Translation *t, LayerSite *site, size_t filters, size_t groups, bool transposed) {
    require_image(t, site);
    take_channel_axis(t, site, site->settings, "axis");
    take(t, site->settings, "force_nd_im2col");
    put(t, site->section, "type", transposed ? "conv_transpose" : "conv");
    put(t, site->section, "filters", "%zu", filters);
    const Pair kernel = put_kernel(t, site), stride = take_pair(t, site, "stride", "stride", 1),
               pad = take_pair(t, site, "pad", "pad", 0), dilation = take_pair(t, site, "dilation", "dilation", 1);
    put_pair(t, site, "stride", stride, (Pair){1, 1});
    put_pair(t, site, "pad", pad, (Pair){0, 0});
    put_pair(t, site, "dilation", dilation, (Pair){1, 1});
    put_real(t, site->section, "groups", (double)groups, 1);
    const Pair span = {dilation.h * (kernel.h - 1) + 1, dilation.w * (kernel.w - 1) + 1};
    const Shape in = site->output.shape;
    if (transposed)
        site->output.shape =
            (Shape){0, cover_windows(in.h, span.h, stride.h, pad.h), cover_windows(in.w, span.w, stride.w, pad.w)};
    else
        slide_window(site, span, stride, pad, false);
    site->output.shape.c = filters;
    put_weights(t, site, (WeightsForm){transposed, kernel, groups});
}

static size_t take_groups(Translation *t, const LayerSite *site) {
    return (size_t)take_integer(t, site->settings, "group", 1, 1);
}

void translate_convolution(Translation *t, LayerSite *site) {
    put_convolution(t, site, take_outputs(t, site), take_groups(t, site), false);
}

void translate_deconvolution(Translation *t, LayerSite *site) {
    put_convolution(t, site, take_outputs(t, site), take_groups(t, site), true);
}

// It has a filter for each channel, whatever `num_output` and `group` say.
void translate_depthwise(Translation *t, LayerSite *site) {
    const size_t channels = site->output.shape.c ? site->output.shape.c : take_outputs(t, site);
    take_idle(site->settings, (const char *[]){"num_output", "group", NULL});
    put_convolution(t, site, channels, channels, false);
}

void translate_inner_product(Translation *t, LayerSite *site) {
    take_channel_axis(t, site, site->settings, "axis");
    take_only(t, site->settings, "transpose", false);
    site->output = (Blob){.shape = {take_outputs(t, site), 1, 1}, .rank = 2};
    put(t, site->section, "type", "dense");
    put(t, site->section, "units", "%zu", site->output.shape.c);
    put_weights(t, site, (WeightsForm){0});
}

void translate_pooling(Translation *t, LayerSite *site) {
    static const char *const methods[] = {"MAX", "AVE", NULL}, *const roundings[] = {"CEIL", "FLOOR", NULL};
    require_image(t, site);
    put(t, site->section, "type", take_choice(t, site->settings, "pool", methods, 0) ? "avg_pool" : "max_pool");
    // `ceil_mode` is the name in the forks that DenseNet and others need.
    const size_t preset = take_bool(t, site->settings, "ceil_mode", true) ? 0 : 1;
    const bool ceil = take_choice(t, site->settings, "round_mode", roundings, preset) == 0;
    if (take_bool(t, site->settings, "global_pooling", false)) {
        put(t, site->section, "global", "true");
        take_only(t, site->settings, "stride", 1);
        take_only(t, site->settings, "pad", 0);
        site->output.shape.h = site->output.shape.w = 1;
        return;
    }
    const Pair kernel = put_kernel(t, site), stride = take_pair(t, site, "stride", "stride", 1);
    put_pair(t, site, "stride", stride, kernel);
    const Pair pad = take_pair(t, site, "pad", "pad", 0);
    put_pair(t, site, "pad", pad, (Pair){0, 0});
    slide_window(site, kernel, stride, pad, ceil);
    if (ceil && stride.h * stride.w > 1)
        put(t, site->section, "rounding", "ceil");
    if (ceil && pad.h + pad.w == 0 && (stride.h > kernel.h || stride.w > kernel.w))
        note(t,
             "[%s] has a stride over its kernel. At some sizes Caffe adds a window beyond the image, of -3.4e38 or "
             "NaN; ctrain leaves that out.",
             site->section);
}

void translate_lrn(Translation *t, LayerSite *site) {
    static const char *const regions[] = {"ACROSS_CHANNELS", "WITHIN_CHANNEL", NULL};
    const bool within = take_choice(t, site->settings, "norm_region", regions, 0);
    const double k = take_real(t, site->settings, "k", 1);
    put(t, site->section, "type", "lrn");
    if (within)
        put(t, site->section, "region", "within");
    put(t, site->section, "size", "%" PRId64, take_integer(t, site->settings, "local_size", 5, 1));
    put(t, site->section, "alpha", "%.9g", take_real(t, site->settings, "alpha", 1));
    put(t, site->section, "beta", "%.9g", take_real(t, site->settings, "beta", 0.75));
    // Within a channel, Caffe ignores k.
    put_real(t, site->section, "k", within ? 1 : k, 1);
}
