#include "interop/caffe/parameters.h"

#include <math.h>
#include <string.h>

static double take_multiplier(Translation *t, const LayerSite *site, size_t blob, bool decay) {
    if (strcmp(site->layer->name, "layers") == 0) {
        const TextField *field = take_nth(site->layer, decay ? "weight_decay" : "blobs_lr", blob);
        take_nth(site->layer, "param", blob);
        return field ? field_real(t, field) : 1;
    }
    TextField *param = take_nth(site->layer, "param", blob);
    take_idle(param, (const char *[]){"name", "share_mode", NULL});
    return take_real(t, param, decay ? "decay_mult" : "lr_mult", 1);
}

void put_weight_multipliers(Translation *t, LayerSite *site, double decay_preset) {
    put_real(t, site->section, "lr_mult", take_multiplier(t, site, 0, false), 1);
    put_real(t, site->section, "decay_mult", take_multiplier(t, site, 0, true), decay_preset);
    site->has_weights = true;
}

typedef enum {
    FILL_CONSTANT,
    FILL_GAUSSIAN,
    FILL_UNIFORM,
    FILL_XAVIER,
    FILL_MSRA,
    FILL_UNITBALL,
    FILL_BILINEAR,
    FILL_OTHER
} FillKind;
typedef enum { NORM_FAN_IN, NORM_FAN_OUT, NORM_AVERAGE } VarianceNorm;

// A FillerParameter, with Caffe's defaults. Each kind ignores the fields of the others.
typedef struct {
    TextField *message; // NULL if absent
    const char *type;
    FillKind kind;
    double value, min, max, mean, std;
    VarianceNorm norm;
    int64_t sparse;
} CaffeFiller;

static CaffeFiller take_filler(Translation *t, const LayerSite *site, const char *name) {
    static const char *const types[] = {"constant", "gaussian",          "uniform", "xavier",
                                        "msra",     "positive_unitball", "bilinear"};
    static const char *const norms[] = {"FAN_IN", "FAN_OUT", "AVERAGE", NULL};
    TextField *message = take_message(t, site->settings, name);
    CaffeFiller filler = {.message = message,
                          .type = take_text(t, message, "type", "constant"),
                          .value = take_real(t, message, "value", 0),
                          .min = take_real(t, message, "min", 0),
                          .max = take_real(t, message, "max", 1),
                          .mean = take_real(t, message, "mean", 0),
                          .std = take_real(t, message, "std", 1),
                          .norm = (VarianceNorm)take_choice(t, message, "variance_norm", norms, NORM_FAN_IN)};
    while (filler.kind < FILL_OTHER && strcmp(filler.type, types[filler.kind]) != 0)
        filler.kind++;
    filler.sparse = take_integer(t, message, "sparse", -1, -1);
    if (filler.sparse >= 0 && filler.kind != FILL_GAUSSIAN)
        refuse(t, take(t, message, "sparse"),
               "Caffe has `sparse` only for the gaussian filler; use that, or remove it");
    return filler;
}

// `sparse` is the mean number of outputs for which an input's weight is not 0. `outputs` is 0 if unknown.
static void put_density(Translation *t, const LayerSite *site, const char *key, const CaffeFiller *filler,
                        size_t outputs) {
    if (filler->sparse < 0)
        return;
    if (outputs == 0)
        refuse(t, filler->message, "`sparse` depends on the channels, which only the data tells; remove it");
    else if ((size_t)filler->sparse > outputs)
        refuse(t, take(t, filler->message, "sparse"), "`sparse` is more than the layer's %zu outputs; lower it",
               outputs);
    else
        put_real(t, site->section, key, (double)filler->sparse / (double)outputs, 1);
}

// Caffe fills every window, which is `bilinear` where each group has only one.
static void put_bilinear_filler(Translation *t, const LayerSite *site, WeightsForm form, const CaffeFiller *filler) {
    const bool alone = site->inputs[0]->shape.c == form.groups && site->output.shape.c == form.groups;
    if (!form.groups)
        refuse(t, filler->message, "the bilinear filler needs a window; use xavier, msra or gaussian for InnerProduct");
    put(t, site->section, "init", alone ? "bilinear" : "bilinear_all");
    if (form.kernel.w % 4 >= 2)
        note(t, "[%s] starts with centred bilinear weights. For this kernel, those of Caffe 1.0 lie off the centre.",
             site->section);
}

// The FCN models leave it to a script to fill such a layer.
static bool is_fixed_upsampling(Translation *t, const LayerSite *site, WeightsForm form) {
    return form.transposed && site->inputs[0]->shape.c == site->output.shape.c &&
           take_multiplier(t, site, 0, false) == 0;
}

static void put_weight_filler(Translation *t, const LayerSite *site, WeightsForm form) {
    static const char *const fans[] = {[NORM_FAN_IN] = "in", [NORM_FAN_OUT] = "out", [NORM_AVERAGE] = "average"};
    const CaffeFiller filler = take_filler(t, site, "weight_filler");
    const char *section = site->section;
    if (!filler.message && is_fixed_upsampling(t, site, form)) {
        put(t, section, "init", "bilinear");
        note(t, "[%s] is frozen and has no weight_filler, so it interpolates unless --weights holds it.", section);
        return;
    }
    if (!filler.message && !t->trains)
        return;
    if (!filler.message)
        note(t, "[%s] has no weight_filler, so without --weights it starts at zero, as in Caffe.", section);
    put(t, section, "init", "%s", filler.kind == FILL_MSRA ? "he" : filler.type);
    switch (filler.kind) {
    case FILL_CONSTANT:
        put_real(t, section, "init_mean", filler.value, 0);
        break;
    case FILL_GAUSSIAN:
        put(t, section, "init_std", "%.9g", filler.std);
        put_real(t, section, "init_mean", filler.mean, 0);
        put_density(t, site, "init_density", &filler, (form.transposed ? site->inputs[0] : &site->output)->shape.c);
        break;
    case FILL_UNIFORM:
        put(t, section, "init_min", "%.9g", filler.min);
        put(t, section, "init_max", "%.9g", filler.max);
        break;
    case FILL_XAVIER:
    case FILL_MSRA:
        if (filler.kind == FILL_XAVIER || filler.norm != NORM_FAN_IN)
            put(t, section, "init_fan", "%s", fans[filler.norm]);
        break;
    case FILL_BILINEAR:
        put_bilinear_filler(t, site, form, &filler);
        break;
    default:
        refuse(t, take(t, filler.message, "type"),
               "ctrain has no filler \"%s\" for weights; use xavier, msra, gaussian, uniform, constant or bilinear",
               filler.type);
    }
}

// A blob with one axis has a fan-in of 1, and its length is its fan-out.
static double fan_of_bias(Translation *t, const CaffeFiller *filler, size_t count) {
    if (filler->norm == NORM_FAN_IN)
        return 1;
    if (count == 0)
        refuse(t, filler->message, "this filler depends on the channels, which only the data tells; use FAN_IN");
    return filler->norm == NORM_FAN_OUT ? (double)count : (double)(1 + count) / 2;
}

static void put_bias_filler(Translation *t, const LayerSite *site, const char *name, size_t count) {
    const CaffeFiller filler = take_filler(t, site, name);
    double centre = 0, deviation = 0, range = 0;
    switch (filler.kind) {
    case FILL_CONSTANT:
        centre = filler.value;
        break;
    case FILL_GAUSSIAN:
        centre = filler.mean;
        deviation = filler.std;
        break;
    case FILL_UNIFORM:
        centre = (filler.min + filler.max) / 2;
        range = (filler.max - filler.min) / 2;
        break;
    case FILL_XAVIER:
        range = sqrt(3 / fan_of_bias(t, &filler, count));
        break;
    case FILL_MSRA:
        deviation = sqrt(2 / fan_of_bias(t, &filler, count));
        break;
    case FILL_UNITBALL: // each output's values sum to 1, and it has one
        centre = 1;
        break;
    default:
        refuse(t, take(t, filler.message, "type"),
               "Caffe has no filler \"%s\" for a bias; use constant, gaussian, uniform, xavier or msra", filler.type);
    }
    put_real(t, site->section, config_chooses(&t->config, site->section, "type", "scale") ? "shift" : "bias_init",
             centre, 0);
    put_real(t, site->section, "bias_init_std", deviation, 0);
    put_real(t, site->section, "bias_init_range", range, 0);
    put_density(t, site, "bias_init_density", &filler, count);
}

void put_bias(Translation *t, LayerSite *site, const char *filler_name, size_t blob, size_t count) {
    const bool frozen_weights = blob > 0 && take_multiplier(t, site, 0, false) == 0;
    put_bias_filler(t, site, filler_name, count);
    put_real(t, site->section, "bias_lr_mult", take_multiplier(t, site, blob, false), !frozen_weights);
    put_real(t, site->section, "bias_decay_mult", take_multiplier(t, site, blob, true), 0);
    site->has_weights = true;
}

void skip_bias(Translation *t, LayerSite *site) {
    take_whole(take_message(t, site->settings, "bias_filler"));
    take_multiplier(t, site, 1, false);
    take_multiplier(t, site, 1, true);
}

double take_constant_filler(Translation *t, LayerSite *site, double preset, double least) {
    const CaffeFiller filler = take_filler(t, site, "filler");
    if (!filler.message)
        return preset;
    if (filler.kind == FILL_CONSTANT && filler.value >= least)
        return filler.value;
    if (t->trains) {
        put(t, site->section, "fresh", "false");
        note(t, "[%s] has a `filler` that ctrain lacks, so it needs --weights; with `fresh = true` it starts at %g.",
             site->section, preset);
    }
    return preset;
}

// Caffe leaves it to the user to remember the weights of a net that is written for fine-tuning.
static void put_need_of_weights(Translation *t, const LayerSite *site) {
    const ConfigSection *section = config_section(&t->config, site->section);
    const char *rate = config_value(section, "lr_mult"), *init = config_value(section, "init");
    const bool fixed_filter =
        init && (strstr(init, "bilinear") || (strcmp(init, "constant") == 0 && config_entry(section, "init_mean")));
    if (t->trains && !fixed_filter && (t->names_weights || (rate && strcmp(rate, "0") == 0))) {
        put(t, site->section, "fresh", "false");
        t->names_weights = false;
    }
}

void put_weights(Translation *t, LayerSite *site, WeightsForm form) {
    const bool bias = take_bool(t, site->settings, "bias_term", true);
    if (!bias)
        put(t, site->section, "bias", "false");
    put_weight_filler(t, site, form);
    put_weight_multipliers(t, site, 1);
    if (bias)
        put_bias(t, site, "bias_filler", 1, site->output.shape.c);
    else
        skip_bias(t, site);
    put_need_of_weights(t, site);
}
