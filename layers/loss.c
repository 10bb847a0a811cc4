// The losses. Each finds its gradient in the forward pass, along with its figure.
#include "layers/loss.h"

#include "net/heads.h"
#include "net/step.h"

static const char *const mean_words[] = {"batch", "micro_batch", NULL};

#define WEIGHT_OPTION \
    { "weight", OPTION_REAL, offsetof(LossOptions, weight), "1", 0, MAX_REAL, .help = "Its factor in the total loss." }

// The first two are the softmax loss's alone.
static const Option options[] = {
    {"mean_over", OPTION_CHOICE, offsetof(LossOptions, mean_over), "batch", .choices = mean_words,
     .help = "What the loss is averaged over. With `micro_batch`, as in Caffe, micro-batches weigh the same however "
             "many labels are ignored."},
    {"label_smoothing", OPTION_REAL, offsetof(LossOptions, smoothing), "0", 0, 1,
     .help = "The share of the target that is spread over all classes."},
    WEIGHT_OPTION,
    {0},
};

static const Option huber_options[] = {
    {"delta", OPTION_REAL, offsetof(LossOptions, delta), "1", 1e-30, MAX_REAL,
     .help = "The error at which the square gives way to a straight line."},
    WEIGHT_OPTION,
    {0},
};

static bool expand(Builder *builder, const void *values) {
    const LossOptions *loss = values;
    const LossKind kind = (LossKind)builder->type->variant;
    if (kind == LOSS_SOFTMAX && shape_size(builder_shape(builder, builder->inputs[0])) == 1)
        return fail_key(
            builder, NULL,
            "reads one score, whose softmax is always 1; give it a score for each class, or use `sigmoid_loss`");
    Layer *layer = add_head(builder);
    if (!layer)
        return false;
    layer->head.link = kind == LOSS_SOFTMAX ? LINK_SOFTMAX : kind == LOSS_SIGMOID ? LINK_SIGMOID : LINK_IDENTITY;
    layer->head.weight = (float)loss->weight;
    layer->head.own_mean = loss->mean_over == MEAN_OVER_MICRO_BATCH;
    return true;
}

// In place of an output, which it lacks, it returns its input's gradient.
static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer dx =
        step_needs_gradient(step, fusion->tail) ? step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER) : NO_BUFFER;
    const LossOptions *loss = layer->settings;
    const Head head = step_head(step, layer);
    const LossOp op = {.head = head,
                       .kind = (LossKind)layer->type->variant,
                       .smoothing = (float)loss->smoothing,
                       .delta = (float)loss->delta,
                       .index = layer->head.index,
                       .dx = step_address(step, dx),
                       .own_mean = layer->head.own_mean && step->training};
    STEP_CALL(step, loss, &op);
    return dx;
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)dy;
    step_give_gradient(step, layer->inputs[0], step_value(step, fusion->tail), false);
}

#define LOSS_TYPE(type_name, loss_kind, table, meaning)                                                           \
    {                                                                                                             \
        .name = (type_name), .help = (meaning), .traits = TRAIT_LOSS, .variant = (loss_kind), .options = (table), \
        .options_bytes = sizeof(LossOptions), .shared_keys = {&head_keys}, .expand = expand, .forward = forward,  \
        .backward = backward                                                                                      \
    }

const LayerType softmax_loss_type =
    LOSS_TYPE("softmax_loss", LOSS_SOFTMAX, options,
              "The cross-entropy of the softmax of its input, against class numbers or probabilities.");
const LayerType mse_loss_type =
    LOSS_TYPE("mse_loss", LOSS_MSE, options + 2, "The mean of (x − target)² over all values.");
const LayerType sigmoid_loss_type = LOSS_TYPE("sigmoid_loss", LOSS_SIGMOID, options + 2,
                                              "The mean binary cross-entropy of sigmoid(x) over all values.");
const LayerType l1_loss_type =
    LOSS_TYPE("l1_loss", LOSS_L1, options + 2, "The mean of abs(x − target) over all values.");
const LayerType huber_loss_type =
    LOSS_TYPE("huber_loss", LOSS_HUBER, huber_options,
              "With d = abs(x − target), the mean of d² / 2 up to `delta`, and of `delta` · (d − `delta` / 2) beyond.");
