// Layers that have values of their own for each channel: BatchNorm, Scale, Bias and PReLU.
#include "interop/caffe/parameters.h"
#include "interop/caffe/translators.h"

#include <math.h>

void translate_batch_norm(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "batch_norm");
    put(t, site->section, "affine", "none");
    put_real(t, site->section, "epsilon", take_real(t, site->settings, "eps", 1e-5), 1e-5);
    const double fraction = take_real(t, site->settings, "moving_average_fraction", 0.999);
    take_idle(site->layer, (const char *[]){"param", NULL});
    site->has_weights = true;
    if (take_bool(t, site->settings, "use_global_stats", false)) {
        put(t, site->section, "frozen", "true");
        return;
    }
    put(t, site->section, "update_rate", "%.9g", 1 - fraction);
    put(t, site->section, "debias", "true");
    if (take(t, site->settings, "use_global_stats") && !take_next(site->layer, "include", NULL))
        note(t, "[%s] has use_global_stats: false; ctrain's tests use the running statistics all the same.",
             site->section);
}

bool take_shared(Translation *t, LayerSite *site) {
    const int64_t axes = take_integer(t, site->settings, "num_axes", 1, -1);
    if (axes == 0) {
        take_axis(t, site, site->settings, "axis", 1);
        return true;
    }
    take_channel_axis(t, site, site->settings, "axis");
    if (site->output.rank != 2) // else all axes are the channels'
        take_only(t, site->settings, "num_axes", 1);
    return false;
}

// The number of values in each of its blobs; 0 if unknown.
static size_t put_sharing(Translation *t, LayerSite *site, bool shared) {
    if (shared)
        put(t, site->section, "shared", "true");
    return shared ? 1 : site->output.shape.c;
}

// A second `bottom` replaces the layer's own values. Its axes match the first's from `axis` on.
static void put_second_bottom(Translation *t, LayerSite *site, const char *type) {
    if (take_axis(t, site, site->settings, "axis", 1) != 0)
        refuse(t, site->layer,
               "layer \"%s\" has two bottoms, each of which starts with the batch's axis; write `axis: 0`", site->name);
    take_idle(site->settings, (const char *[]){"num_axes", "filler", NULL});
    put(t, site->section, "type", "%s", type);
}

void translate_scale(Translation *t, LayerSite *site) {
    if (site->input_count == 2) {
        take_only(t, site->settings, "bias_term", false);
        take_idle(site->settings, (const char *[]){"bias_filler", NULL});
        put_second_bottom(t, site, "mul");
        return;
    }
    const bool bias = take_bool(t, site->settings, "bias_term", false);
    if (!site->fused)
        put(t, site->section, "type", "scale");
    if (bias)
        config_remove(&t->config, site->section, "affine");
    else
        put(t, site->section, "affine", "scale");
    const size_t count = put_sharing(t, site, take_shared(t, site));
    put_real(t, site->section, site->fused ? "gamma_init" : "factor", take_constant_filler(t, site, 1, -INFINITY), 1);
    put_weight_multipliers(t, site, 0);
    if (bias)
        put_bias(t, site, "bias_filler", 1, count);
    else
        skip_bias(t, site);
}

void translate_bias(Translation *t, LayerSite *site) {
    if (site->input_count == 2) {
        put_second_bottom(t, site, "add");
        return;
    }
    put(t, site->section, "type", "scale");
    put(t, site->section, "affine", "shift");
    put_bias(t, site, "filler", 0, put_sharing(t, site, take_shared(t, site)));
}

void translate_prelu(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "prelu");
    put_sharing(t, site, take_bool(t, site->settings, "channel_shared", false));
    put_real(t, site->section, "slope", take_constant_filler(t, site, 0.25, 0), 0.25);
    put_weight_multipliers(t, site, 0);
}
