// Each of Caffe's layer types to a section's keys.
#include "interop/caffe/translation.h"

#include "base/tensor.h"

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

// The nth of a repeated field, or NULL.
static TextField *take_nth(TextField *message, const char *name, size_t n) {
    TextField *field = take_next(message, name, NULL);
    while (field && n-- > 0)
        field = take_next(message, name, field);
    return field;
}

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

static void put_multipliers(Translation *t, const LayerSite *site, bool bias, double decay_preset) {
    const double rate = take_multiplier(t, site, 0, false);
    put_real(t, site->section, "lr_mult", rate, 1);
    put_real(t, site->section, "decay_mult", take_multiplier(t, site, 0, true), decay_preset);
    const double bias_rate = take_multiplier(t, site, 1, false), bias_decay = take_multiplier(t, site, 1, true);
    if (bias) {
        put_real(t, site->section, "bias_lr_mult", bias_rate, rate != 0);
        put_real(t, site->section, "bias_decay_mult", bias_decay, 0);
    }
}

// Each type of filler ignores the fields of the others.
static const char *take_filler_type(Translation *t, TextField *filler) {
    take_idle(filler, (const char *[]){"value", "min", "max", "mean", "std", "variance_norm", NULL});
    take_only(t, filler, "sparse", -1);
    return take_text(t, filler, "type", "constant");
}

static void put_weight_filler(Translation *t, const LayerSite *site) {
    static const char *const norms[] = {"FAN_IN", "FAN_OUT", "AVERAGE", NULL}, *const fans[] = {"in", "out", "average"};
    TextField *filler = take_message(t, site->settings, "weight_filler");
    const char *type = take_filler_type(t, filler), *section = site->section;
    const size_t fan = take_choice(t, filler, "variance_norm", norms, 0);
    if (!filler && !t->trains)
        return;
    if (!filler)
        note(t, "[%s] has no weight_filler, so without --weights it starts at zero, as in Caffe.", section);
    const bool msra = strcmp(type, "msra") == 0;
    put(t, section, "init", "%s", msra ? "he" : type);
    if (msra || strcmp(type, "xavier") == 0) {
        if (!msra || fan != 0)
            put(t, section, "init_fan", "%s", fans[fan]);
    } else if (strcmp(type, "gaussian") == 0) {
        put(t, section, "init_std", "%.9g", take_real(t, filler, "std", 1));
        put_real(t, section, "init_mean", take_real(t, filler, "mean", 0), 0);
    } else if (strcmp(type, "uniform") == 0) {
        put(t, section, "init_min", "%.9g", take_real(t, filler, "min", 0));
        put(t, section, "init_max", "%.9g", take_real(t, filler, "max", 1));
    } else if (strcmp(type, "constant") == 0) {
        put_real(t, section, "init_mean", take_real(t, filler, "value", 0), 0);
    } else {
        refuse(t, take(t, filler, "type"),
               "ctrain has no filler \"%s\"; use xavier, msra, gaussian, uniform or constant", type);
    }
}

static void put_bias_filler(Translation *t, const LayerSite *site, bool bias) {
    TextField *filler = take_message(t, site->settings, "bias_filler");
    const char *type = take_filler_type(t, filler);
    const bool gaussian = strcmp(type, "gaussian") == 0;
    if (!bias)
        return;
    if (!gaussian && strcmp(type, "constant") != 0)
        refuse(t, take(t, filler, "type"), "ctrain has no bias filler \"%s\"; use constant or gaussian", type);
    put_real(t, site->section, "bias_init", take_real(t, filler, gaussian ? "mean" : "value", 0), 0);
    put_real(t, site->section, "bias_init_std", gaussian ? take_real(t, filler, "std", 1) : 0, 0);
}

// Caffe leaves it to the user to remember the weights of a net that is written for fine-tuning.
static void put_need_of_weights(Translation *t, const LayerSite *site) {
    const ConfigSection *section = config_section(&t->config, site->section);
    const char *rate = config_value(section, "lr_mult"), *init = config_value(section, "init");
    const bool fixed_filter = init && strcmp(init, "constant") == 0 && config_entry(section, "init_mean");
    if (t->trains && !fixed_filter && (t->names_weights || (rate && strcmp(rate, "0") == 0))) {
        put(t, site->section, "fresh", "false");
        t->names_weights = false;
    }
}

static void put_weights(Translation *t, const LayerSite *site) {
    const bool bias = take_bool(t, site->settings, "bias_term", true);
    if (!bias)
        put(t, site->section, "bias", "false");
    take_only(t, site->settings, "axis", 1);
    put_weight_filler(t, site);
    put_bias_filler(t, site, bias);
    put_multipliers(t, site, bias, 1);
    put_need_of_weights(t, site);
}

static void put_outputs(Translation *t, const LayerSite *site, const char *type, const char *key) {
    const int64_t outputs = take_integer(t, site->settings, "num_output", 0, 1);
    if (outputs == 0)
        refuse(t, site->layer, "layer %s has no `num_output`; add it", site->section);
    put(t, site->section, "type", "%s", type);
    put(t, site->section, key, "%" PRId64, outputs);
}

static void translate_convolution(Translation *t, const LayerSite *site) {
    put_outputs(t, site, "conv", "filters");
    put_kernel(t, site);
    put_pair(t, site, "stride", take_pair(t, site, "stride", "stride", 1), (Pair){1, 1});
    put_pair(t, site, "pad", take_pair(t, site, "pad", "pad", 0), (Pair){0, 0});
    put_pair(t, site, "dilation", take_pair(t, site, "dilation", "dilation", 1), (Pair){1, 1});
    put_real(t, site->section, "groups", (double)take_integer(t, site->settings, "group", 1, 1), 1);
    take(t, site->settings, "force_nd_im2col");
    put_weights(t, site);
}

static void translate_inner_product(Translation *t, const LayerSite *site) {
    put_outputs(t, site, "dense", "units");
    take_only(t, site->settings, "transpose", false);
    put_weights(t, site);
}

static void translate_pooling(Translation *t, const LayerSite *site) {
    static const char *const methods[] = {"MAX", "AVE", NULL}, *const roundings[] = {"CEIL", "FLOOR", NULL};
    put(t, site->section, "type", take_choice(t, site->settings, "pool", methods, 0) ? "avg_pool" : "max_pool");
    // `ceil_mode` is the name in the forks that DenseNet and others need.
    const size_t preset = take_bool(t, site->settings, "ceil_mode", true) ? 0 : 1;
    const bool ceil = take_choice(t, site->settings, "round_mode", roundings, preset) == 0;
    if (take_bool(t, site->settings, "global_pooling", false)) {
        put(t, site->section, "global", "true");
        take_only(t, site->settings, "stride", 1);
        take_only(t, site->settings, "pad", 0);
        return;
    }
    const Pair kernel = put_kernel(t, site), stride = take_pair(t, site, "stride", "stride", 1);
    put_pair(t, site, "stride", stride, kernel);
    const Pair pad = take_pair(t, site, "pad", "pad", 0);
    put_pair(t, site, "pad", pad, (Pair){0, 0});
    if (ceil && stride.h * stride.w > 1)
        put(t, site->section, "rounding", "ceil");
    if (ceil && pad.h + pad.w == 0 && (stride.h > kernel.h || stride.w > kernel.w))
        note(t,
             "[%s] has a stride over its kernel. At some sizes Caffe adds a window beyond the image, of -3.4e38 or "
             "NaN; ctrain leaves that out.",
             site->section);
}

static void translate_lrn(Translation *t, const LayerSite *site) {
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

static void translate_batch_norm(Translation *t, const LayerSite *site) {
    put(t, site->section, "type", "batch_norm");
    put(t, site->section, "affine", "none");
    put_real(t, site->section, "epsilon", take_real(t, site->settings, "eps", 1e-5), 1e-5);
    const double fraction = take_real(t, site->settings, "moving_average_fraction", 0.999);
    take_idle(site->layer, (const char *[]){"param", NULL});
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

static void translate_scale(Translation *t, const LayerSite *site) {
    const bool bias = take_bool(t, site->settings, "bias_term", false);
    if (bias)
        config_remove(&t->config, site->section, "affine");
    else
        put(t, site->section, "affine", "scale");
    take_only(t, site->settings, "axis", 1);
    take_only(t, site->settings, "num_axes", 1);
    TextField *filler = take_message(t, site->settings, "filler");
    if (strcmp(take_filler_type(t, filler), "constant") != 0)
        refuse(t, filler, "ctrain starts a Scale layer at a constant; use such a `filler`, or none");
    put_real(t, site->section, "gamma_init", filler ? take_real(t, filler, "value", 0) : 1, 1);
    put_bias_filler(t, site, bias);
    put_multipliers(t, site, bias, 0);
}

static void put_activation(Translation *t, const LayerSite *site, const char *name) {
    put(t, site->section, site->fused ? "activation" : "type", "%s", name);
}

static void translate_relu(Translation *t, const LayerSite *site) {
    const double slope = take_real(t, site->settings, "negative_slope", 0);
    if (slope < 0)
        take_only(t, site->settings, "negative_slope", 0);
    put_activation(t, site, slope > 0 ? "leaky_relu" : "relu");
    put_real(t, site->section, "slope", slope, 0);
}

static void translate_tanh(Translation *t, const LayerSite *site) {
    put_activation(t, site, "tanh");
}

static void translate_sigmoid(Translation *t, const LayerSite *site) {
    put_activation(t, site, "sigmoid");
}

static void translate_swish(Translation *t, const LayerSite *site) {
    take_only(t, site->settings, "beta", 1);
    put_activation(t, site, "silu");
}

static void translate_dropout(Translation *t, const LayerSite *site) {
    put(t, site->section, "type", "dropout");
    put(t, site->section, "rate", "%.9g", take_real(t, site->settings, "dropout_ratio", 0.5));
}

static void translate_eltwise(Translation *t, const LayerSite *site) {
    static const char *const operations[] = {"PROD", "SUM", "MAX", NULL};
    const size_t operation = take_choice(t, site->settings, "operation", operations, 1);
    if (operation != 1)
        refuse(t, take(t, site->settings, "operation"), "ctrain has no Eltwise `operation: %s`; it has only SUM",
               operations[operation]);
    take_only(t, site->settings, "coeff", 1);
    take(t, site->settings, "stable_prod_grad");
    put(t, site->section, "type", "add");
}

static void translate_concat(Translation *t, const LayerSite *site) {
    take_only(t, site->settings, "axis", 1);
    take_only(t, site->settings, "concat_dim", 1);
    put(t, site->section, "type", "concat");
}

static void translate_softmax(Translation *t, const LayerSite *site) {
    take_only(t, site->settings, "axis", 1);
    put(t, site->section, "type", "softmax");
}

static void translate_flatten(Translation *t, const LayerSite *site) {
    take_only(t, site->settings, "axis", 1);
    take_only(t, site->settings, "end_axis", -1);
}

typedef enum { DIVIDE_FULL, DIVIDE_VALID, DIVIDE_BATCH_SIZE, DIVIDE_NONE } Divisor;

static Divisor take_divisor(Translation *t, TextField *settings, Divisor preset) {
    static const char *const names[] = {"FULL", "VALID", "BATCH_SIZE", "NONE", NULL};
    if (take(t, settings, "normalize"))
        preset = take_bool(t, settings, "normalize", true) ? DIVIDE_VALID : DIVIDE_BATCH_SIZE;
    return (Divisor)take_choice(t, settings, "normalization", names, preset);
}

// ctrain's losses are means over records and, but for softmax, elements. `factor` makes that Caffe's.
static void put_loss(Translation *t, const LayerSite *site, const char *type, double factor) {
    if (factor == 0)
        refuse(t, site->layer,
               "the weight of loss %s depends on a size that is not known here; compare the label, or "
               "the output of an InnerProduct",
               site->section);
    put(t, site->section, "type", "%s", type);
    put_real(t, site->section, "weight", take_real(t, site->layer, "loss_weight", 1) * factor, 1);
}

static bool put_ignore_label(Translation *t, const LayerSite *site, TextField *settings) {
    const TextField *label = take(t, settings, "ignore_label");
    if (label)
        put(t, site->section, "ignore_label", "%" PRId64, field_integer(t, label, INT32_MIN));
    return label != NULL;
}

static void translate_softmax_loss(Translation *t, const LayerSite *site) {
    TextField *softmax = take_message(t, site->layer, "softmax_param");
    take_only(t, softmax, "axis", 1);
    take(t, softmax, "engine");
    const Divisor divisor = take_divisor(t, site->settings, DIVIDE_VALID);
    put_loss(t, site, "softmax_loss", divisor == DIVIDE_NONE ? (double)t->batch_size : 1);
    if (!put_ignore_label(t, site, site->settings))
        return;
    if (divisor != DIVIDE_VALID)
        refuse(t, site->settings,
               "with an `ignore_label`, ctrain has only `normalization: VALID`; use that, and lower `loss_weight` by "
               "the share of labels that are ignored");
    if (t->iter_size > 1)
        put(t, site->section, "mean_over", "micro_batch");
}

static void translate_euclidean_loss(Translation *t, const LayerSite *site) {
    put_loss(t, site, "mse_loss", (double)site->width / 2);
}

static void translate_sigmoid_loss(Translation *t, const LayerSite *site) {
    const Divisor divisor = take_divisor(t, site->settings, DIVIDE_BATCH_SIZE);
    const double elements = divisor == DIVIDE_FULL || divisor == DIVIDE_VALID ? 1 : (double)site->width;
    put_loss(t, site, "sigmoid_loss", elements * (divisor == DIVIDE_NONE ? (double)t->batch_size : 1));
}

static void translate_accuracy(Translation *t, const LayerSite *site) {
    put(t, site->section, "type", "accuracy");
    put_real(t, site->section, "top_k", (double)take_integer(t, site->settings, "top_k", 1, 1), 1);
    put(t, site->section, "ties", "higher");
    take_only(t, site->settings, "axis", 1);
    put_ignore_label(t, site, site->settings);
}

static const CaffeLayerType TYPES[] = {
    {"Data", "DATA", "data_param", ROLE_DATA, NULL},
    {"ImageData", "IMAGE_DATA", "image_data_param", ROLE_DATA, NULL},
    {"Input", "", "input_param", ROLE_DATA, NULL},
    {"Convolution", "CONVOLUTION", "convolution_param", ROLE_TENSOR, translate_convolution},
    {"InnerProduct", "INNER_PRODUCT", "inner_product_param", ROLE_TENSOR, translate_inner_product},
    {"Pooling", "POOLING", "pooling_param", ROLE_TENSOR, translate_pooling},
    {"LRN", "LRN", "lrn_param", ROLE_TENSOR, translate_lrn},
    {"BatchNorm", "", "batch_norm_param", ROLE_TENSOR, translate_batch_norm},
    {"Scale", "", "scale_param", ROLE_SCALE, translate_scale},
    {"ReLU", "RELU", "relu_param", ROLE_ACTIVATION, translate_relu},
    {"TanH", "TANH", "tanh_param", ROLE_ACTIVATION, translate_tanh},
    {"Sigmoid", "SIGMOID", "sigmoid_param", ROLE_ACTIVATION, translate_sigmoid},
    {"Swish", "", "swish_param", ROLE_ACTIVATION, translate_swish},
    {"Dropout", "DROPOUT", "dropout_param", ROLE_ELEMENTWISE, translate_dropout},
    {"Eltwise", "ELTWISE", "eltwise_param", ROLE_TENSOR, translate_eltwise},
    {"Concat", "CONCAT", "concat_param", ROLE_TENSOR, translate_concat},
    {"Softmax", "SOFTMAX", "softmax_param", ROLE_TENSOR, translate_softmax},
    {"Flatten", "FLATTEN", "flatten_param", ROLE_ALIAS, translate_flatten},
    {"Split", "SPLIT", "", ROLE_ALIAS, NULL},
    {"Silence", "SILENCE", "", ROLE_ALIAS, NULL},
    {"SoftmaxWithLoss", "SOFTMAX_LOSS", "loss_param", ROLE_HEAD, translate_softmax_loss},
    {"EuclideanLoss", "EUCLIDEAN_LOSS", "", ROLE_HEAD, translate_euclidean_loss},
    {"SigmoidCrossEntropyLoss", "SIGMOID_CROSS_ENTROPY_LOSS", "loss_param", ROLE_HEAD, translate_sigmoid_loss},
    {"Accuracy", "ACCURACY", "accuracy_param", ROLE_HEAD, translate_accuracy},
};

const CaffeLayerType *take_layer_type(Translation *t, TextField *layer) {
    const bool old = strcmp(layer->name, "layers") == 0;
    const TextField *type = take(t, layer, "type");
    if (!type || !type->value || !*type->value) {
        refuse(t, layer,
               "this layer has no `type`; add one, or convert the first syntax with Caffe's upgrade_net_proto_text");
        return NULL;
    }
    for (size_t i = 0; i < LENGTH(TYPES); i++)
        if (strcmp(type->value, old ? TYPES[i].old_type : TYPES[i].type) == 0)
            return &TYPES[i];
    refuse(t, type, "layer \"%s\": ctrain has no layer of type %s; replace it by one that docs/caffe.md lists",
           take_text(t, layer, "name", ""), type->value);
    return NULL;
}
