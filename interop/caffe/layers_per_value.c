// Layers without weights that keep their input's shape: activations, Power, Dropout, Softmax and Eltwise.
#include "interop/caffe/translators.h"

static void put_activation(Translation *t, const LayerSite *site, const char *name) {
    put(t, site->section, site->fused ? "activation" : "type", "%s", name);
}

void translate_relu(Translation *t, LayerSite *site) {
    const double slope = take_real(t, site->settings, "negative_slope", 0);
    if (slope < 0)
        take_only(t, site->settings, "negative_slope", 0);
    put_activation(t, site, slope > 0 ? "leaky_relu" : "relu");
    put_real(t, site->section, "slope", slope, 0);
}

void translate_relu6(Translation *t, LayerSite *site) {
    take_only(t, site->settings, "negative_slope", 0);
    put_activation(t, site, "relu6");
}

void translate_clip(Translation *t, LayerSite *site) {
    if (take_real(t, site->settings, "min", -1) != 0 || take_real(t, site->settings, "max", -1) != 6)
        refuse(t, site->layer,
               "layer \"%s\": ctrain has Clip only from 0 to 6; put a Power layer before and after it "
               "to map the range to that",
               site->name);
    put_activation(t, site, "relu6");
}

void translate_elu(Translation *t, LayerSite *site) {
    put_activation(t, site, "elu");
    put_real(t, site->section, "alpha", take_real(t, site->settings, "alpha", 1), 1);
}

void translate_tanh(Translation *t, LayerSite *site) {
    put_activation(t, site, "tanh");
}

void translate_sigmoid(Translation *t, LayerSite *site) {
    put_activation(t, site, "sigmoid");
}

void translate_swish(Translation *t, LayerSite *site) {
    take_only(t, site->settings, "beta", 1);
    put_activation(t, site, "silu");
}

void translate_dropout(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "dropout");
    put(t, site->section, "rate", "%.9g", take_real(t, site->settings, "dropout_ratio", 0.5));
}

void translate_power(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "power");
    put_real(t, site->section, "factor", take_real(t, site->settings, "scale", 1), 1);
    put_real(t, site->section, "shift", take_real(t, site->settings, "shift", 0), 0);
    put_real(t, site->section, "exponent", take_real(t, site->settings, "power", 1), 1);
}

void translate_softmax(Translation *t, LayerSite *site) {
    take_channel_axis(t, site, site->settings, "axis");
    put(t, site->section, "type", "softmax");
}

static void put_coefficients(Translation *t, const LayerSite *site) {
    size_t count = 0;
    bool all_one = true;
    for (TextField *coeff = NULL; (coeff = take_next(site->settings, "coeff", coeff)); count++)
        all_one &= field_real(t, coeff) == 1;
    if (count > 0 && count != site->input_count)
        refuse(t, site->settings, "layer \"%s\" has %zu bottoms and %zu of `coeff`; give one for each, or none",
               site->name, site->input_count, count);
    for (TextField *coeff = NULL; !all_one && !t->failed && (coeff = take_next(site->settings, "coeff", coeff));)
        put_more(t, site->section, "factors", "%.9g", field_real(t, coeff));
}

void translate_eltwise(Translation *t, LayerSite *site) {
    enum { PRODUCT, SUM, MAXIMUM };
    static const char *const operations[] = {"PROD", "SUM", "MAX", NULL}, *const types[] = {"mul", "add", "max"};
    const size_t operation = take_choice(t, site->settings, "operation", operations, SUM);
    take(t, site->settings, "stable_prod_grad");
    put(t, site->section, "type", "%s", types[operation]);
    if (operation == SUM)
        put_coefficients(t, site);
    if (operation != MAXIMUM || site->input_count < 2)
        return;
    take_idle(site->settings, (const char *[]){"coeff", NULL});
    // Of equal values, Caffe gives the gradient to the second bottom, and ctrain to the first input.
    Blob *first = site->inputs[0];
    site->inputs[0] = site->inputs[1];
    site->inputs[1] = first;
}
