// Losses and Accuracy.
#include "interop/caffe/translators.h"

#include <inttypes.h>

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

// Caffe's other divisors do not depend on the labels, and so are factors on the mean of each record's sum.
static void put_pixel_loss(Translation *t, const LayerSite *site, Divisor divisor) {
    const bool ignores = take(t, site->settings, "ignore_label") != NULL;
    const bool sums = divisor != DIVIDE_VALID && (divisor != DIVIDE_FULL || ignores);
    const size_t pixels = shape_pixels(t->input);
    double factor = divisor == DIVIDE_NONE ? (double)t->batch_size : 1;
    if (sums && divisor == DIVIDE_FULL && !pixels)
        refuse(t, site->settings, "`normalization: FULL` divides by a size that only the data tells; use VALID");
    else if (sums && divisor == DIVIDE_FULL)
        factor = 1 / (double)pixels;
    put_loss(t, site, "softmax_loss", factor);
    put_ignore_label(t, site, site->settings);
    if (sums)
        put(t, site->section, "mean_over", "samples");
    else if (ignores && t->iter_size > 1)
        put(t, site->section, "mean_over", "micro_batch");
}

void translate_softmax_loss(Translation *t, LayerSite *site) {
    TextField *softmax = take_message(t, site->layer, "softmax_param");
    take_channel_axis(t, site, softmax, "axis");
    take(t, softmax, "engine");
    const Divisor divisor = take_divisor(t, site->settings, DIVIDE_VALID);
    if (t->masks) {
        put_pixel_loss(t, site, divisor);
        return;
    }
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

// The values in a record of the target, or else of the scores; 0 if unknown.
static size_t record_width(const LayerSite *site) {
    const size_t target = shape_size(site->inputs[1]->shape);
    return target ? target : shape_size(site->inputs[0]->shape);
}

void translate_euclidean_loss(Translation *t, LayerSite *site) {
    put_loss(t, site, "mse_loss", (double)record_width(site) / 2);
}

void translate_sigmoid_loss(Translation *t, LayerSite *site) {
    const Divisor divisor = take_divisor(t, site->settings, DIVIDE_BATCH_SIZE);
    const double elements = divisor == DIVIDE_FULL || divisor == DIVIDE_VALID ? 1 : (double)record_width(site);
    put_loss(t, site, "sigmoid_loss", elements * (divisor == DIVIDE_NONE ? (double)t->batch_size : 1));
}

void translate_accuracy(Translation *t, LayerSite *site) {
    put(t, site->section, "type", "accuracy");
    put_real(t, site->section, "top_k", (double)take_integer(t, site->settings, "top_k", 1, 1), 1);
    put(t, site->section, "ties", "higher");
    take_channel_axis(t, site, site->settings, "axis");
    put_ignore_label(t, site, site->settings);
}
