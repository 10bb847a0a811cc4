// The share of records, or of a mask's pixels, whose label is among the top k scores. It only reads.
#include "layers/accuracy.h"

#include "net/bounds.h"
#include "net/heads.h"
#include "net/step.h"

static const char *const tie_words[] = {"lower", "higher", NULL};

static const Option options[] = {
    {"top_k", OPTION_SIZE, offsetof(AccuracyOptions, top_k), "1", 1, INT32_MAX,
     .help = "How many of the highest scores count as a hit."},
    {"ties", OPTION_CHOICE, offsetof(AccuracyOptions, ties), "lower", .choices = tie_words,
     .help = "Which class number wins among equal scores; in Caffe 1.0 the higher."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    (void)values;
    if (!head_reads_mask(builder) && shape_size(builder_shape(builder, builder->inputs[0])) == 1)
        return fail_key(builder, NULL,
                        "reads one score, which is always the highest; remove it, or for two classes use two scores "
                        "and `softmax_loss`, or `f1` or `auc`");
    return add_head_for_masks_too(builder) != NULL;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const AccuracyOptions *accuracy = layer->settings;
    const bool higher_wins = accuracy->ties == TIES_HIGHER;
    if (layer->head.per_pixel) {
        const PixelAccuracyOp op = {.head = step_pixel_head(step, layer),
                                    .top_k = accuracy->top_k,
                                    .higher_wins = higher_wins,
                                    .threshold =
                                        score_threshold(step->net, layer->inputs[0], net_threshold(step->net, layer))};
        STEP_CALL(step, pixel_accuracy, &op);
    } else {
        const AccuracyOp op = {.head = step_head(step, layer), .top_k = accuracy->top_k, .higher_wins = higher_wins};
        STEP_CALL(step, accuracy, &op);
    }
    return NO_BUFFER;
}

const LayerType accuracy_type = {
    .name = "accuracy",
    .help = "The fraction of samples, or of the masks' pixels, whose label is among the `top_k` highest scores. If the "
            "target is a distribution, its most likely class is the label.",
    .traits = TRAIT_METRIC | TRAIT_HIGHER_IS_BETTER,
    .options = options,
    .options_bytes = sizeof(AccuracyOptions),
    .shared_keys = {&head_keys},
    .expand = expand,
    .forward = forward,
};
