// The soft Dice loss of each record, as DiceLossOp states it.
#include "layers/dice.h"

#include "layers/loss.h"
#include "net/heads.h"
#include "net/step.h"

typedef struct {
    double weight, smoothing;
    bool background;
} DiceOptions;

static const Option options[] = {
    {"smoothing", OPTION_REAL, offsetof(DiceOptions, smoothing), "1", 1e-12, 1e12,
     .help = "Added above and below the line, so that a class that a sample lacks costs nothing unless predicted."},
    {"background", OPTION_BOOL, offsetof(DiceOptions, background), "true",
     .help = "Whether class 0 is among the classes that are averaged. A single channel is class 1 alone."},
    {"weight", OPTION_REAL, offsetof(DiceOptions, weight), "1", 0, MAX_REAL, .help = "Its factor in the total loss."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const DiceOptions *dice = values;
    if (!head_reads_mask(builder))
        return refuse_without_mask(builder, "type", "`dice_loss`", "use `softmax_loss`");
    Layer *layer = add_head_for_masks_too(builder);
    if (!layer)
        return false;
    layer->head.link = layer->shape.c == 1 ? LINK_SIGMOID : LINK_SOFTMAX;
    layer->head.weight = (float)dice->weight;
    layer->head.counts_records = true;
    return true;
}

DiceTerms dice_terms(const Layer *dice) {
    const DiceOptions *keys = dice->settings;
    return (DiceTerms){(float)keys->smoothing, !keys->background && dice->shape.c > 1};
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const DiceTerms terms = dice_terms(layer);
    const Buffer dx = loss_gradient_buffer(step, layer, fusion);
    const PixelHead head = step_pixel_head(step, layer);
    const DiceLossOp op = {.head = head,
                           .smoothing = terms.smoothing,
                           .first_class = terms.first_class,
                           .index = layer->head.index,
                           .dx = step_address(step, dx)};
    STEP_CALL(step, dice_loss, &op);
    return dx;
}

const LayerType dice_loss_type = {
    .name = "dice_loss",
    .help = "For masks: the mean over samples and classes of 1 − (2 Σ p·t + `smoothing`) / (Σ p + Σ t + `smoothing`), "
            "where p is the softmax of each pixel's scores, or the sigmoid of a single one.",
    .traits = TRAIT_LOSS,
    .options = options,
    .options_bytes = sizeof(DiceOptions),
    .shared_keys = {&head_keys},
    .expand = expand,
    .forward = forward,
    .backward = loss_backward,
};
