// The losses. Each finds its gradient in the forward pass, along with its figure.
#include "layers/loss.h"

#include "net/heads.h"
#include "net/step.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const mean_words[] = {"batch", "micro_batch", "samples", NULL};

#define WEIGHT_OPTION \
    { "weight", OPTION_REAL, offsetof(LossOptions, weight), "1", 0, MAX_REAL, .help = "Its factor in the total loss." }

static const Option softmax_options[] = {
    {"mean_over", OPTION_CHOICE, offsetof(LossOptions, mean_over), "batch", .choices = mean_words,
     .help = "What the loss is averaged over. With `micro_batch`, as in Caffe, micro-batches weigh the same however "
             "many labels are ignored. For masks, `samples` adds up each sample's pixels and averages those sums."},
    {"label_smoothing", OPTION_REAL, offsetof(LossOptions, smoothing), "0", 0, 1,
     .help = "The share of the target that is spread over all classes."},
    {"class_weights", OPTION_TEXT, offsetof(LossOptions, class_weights),
     .help = "A [weight for each class](#class-weights), or `balanced`."},
    WEIGHT_OPTION,
    {0},
};

static const Option sigmoid_options[] = {
    {"class_weights", OPTION_TEXT, offsetof(LossOptions, class_weights),
     .help = "The [weight of each class's positives](#class-weights), one for all, or `balanced`."},
    WEIGHT_OPTION,
    {0},
};

static const Option plain_options[] = {WEIGHT_OPTION, {0}};

static const Option huber_options[] = {
    {"delta", OPTION_REAL, offsetof(LossOptions, delta), "1", 1e-30, MAX_REAL,
     .help = "The error at which the square gives way to a straight line."},
    WEIGHT_OPTION,
    {0},
};

static bool is_balanced(const LossOptions *loss) {
    return loss->class_weights && strcasecmp(loss->class_weights, "balanced") == 0;
}

// The settings of a loss with `class_weights`.
typedef struct {
    LossOptions options;
    bool balanced;
    float weights[]; // head_width of them
} WeightedLoss;

float *loss_balanced_weights(const Layer *layer) {
    WeightedLoss *loss = layer->settings;
    return layer->head.class_weights && loss->balanced ? loss->weights : NULL;
}

static bool parse_class_weights(Builder *builder, const Layer *layer, const char *text, NumberList *list) {
    const Option option = {.name = "class_weights", .kind = OPTION_LIST, .max = MAX_REAL};
    const size_t values = head_width(layer);
    Error cause;
    if (!option_parse_value(&option, text, list, &cause))
        return fail_key(builder, option.name, "`class_weights` is neither `balanced` nor sound numbers: %s",
                        cause.message);
    if (!option_check_list(builder->section, option.name, false, builder->error))
        return false;
    if (layer->head.link == LINK_SOFTMAX)
        return list->count == values ||
               fail_key(builder, option.name,
                        "`class_weights` has %zu numbers, but the loss reads %zu scores; give one for each class",
                        list->count, values);
    return list->count == 1 || list->count == layer->shape.c ||
           fail_key(builder, option.name,
                    "`class_weights` has %zu numbers, but the loss reads %zu output%s; give the weight of each one's "
                    "positives, as its negatives weigh 1",
                    list->count, layer->shape.c, layer->shape.c == 1 ? "" : "s");
}

static bool add_class_weights(Builder *builder, Layer *layer, const LossOptions *options) {
    const size_t values = head_width(layer), target = layer->head.target;
    const bool balanced = is_balanced(options);
    NumberList list = {"1", 1};
    if (balanced && (target == NET_NONE || strcmp(builder->net->targets[target].name, "label") != 0))
        return fail_key(builder, "class_weights",
                        "`balanced` counts the data's `label`, but this loss has another target; give numbers");
    if (!balanced && !parse_class_weights(builder, layer, options->class_weights, &list))
        return false;
    WeightedLoss *loss = realloc(layer->settings, sizeof *loss + values * sizeof(float));
    if (!loss)
        return fail_memory(builder->error);
    layer->settings = loss;
    layer->head.class_weights = loss->weights;
    loss->balanced = balanced;
    number_list_read(list, loss->weights);
    bool any = false;
    for (size_t i = values; i-- > 0;) { // from the end, so that no number is lost before it is spread
        loss->weights[i] = loss->weights[i / (values / list.count)];
        any |= loss->weights[i] > 0;
    }
    return any || fail_key(builder, "class_weights", "all `class_weights` are 0; make at least one larger");
}

static bool expand(Builder *builder, const void *values) {
    const LossOptions *loss = values;
    const LossKind kind = (LossKind)builder->type->variant;
    const Shape scores = builder_shape(builder, builder->inputs[0]);
    const bool per_pixel = head_reads_mask(builder);
    if (loss->mean_over == MEAN_OVER_SAMPLES && !per_pixel)
        return refuse_without_mask(builder, "mean_over", "`mean_over = samples`", "remove the key");
    if (kind == LOSS_SOFTMAX && (per_pixel ? scores.c : shape_size(scores)) == 1)
        return fail_key(builder, NULL,
                        "reads one score%s, whose softmax is always 1; give it a score for each class, or use "
                        "`sigmoid_loss`",
                        per_pixel ? " a pixel" : "");
    Layer *layer = kind == LOSS_SOFTMAX || kind == LOSS_SIGMOID ? add_head_for_masks_too(builder) : add_head(builder);
    if (!layer)
        return false;
    layer->head.link = kind == LOSS_SOFTMAX ? LINK_SOFTMAX : kind == LOSS_SIGMOID ? LINK_SIGMOID : LINK_IDENTITY;
    layer->head.weight = (float)loss->weight;
    layer->head.own_mean = loss->mean_over == MEAN_OVER_MICRO_BATCH;
    layer->head.counts_records = loss->mean_over == MEAN_OVER_SAMPLES;
    return !loss->class_weights || add_class_weights(builder, layer, loss);
}

Buffer loss_gradient_buffer(Step *step, const Layer *layer, const Fusion *fusion) {
    return step_needs_gradient(step, fusion->tail) ? step_tensor(step, layer->shape, NO_BUFFER, NO_BUFFER) : NO_BUFFER;
}

static void run_per_pixel(Step *step, const Layer *layer, Buffer dx) {
    const LossOptions *loss = layer->settings;
    const PixelHead head = step_pixel_head(step, layer);
    const PixelLossOp op = {.head = head,
                            .kind = (LossKind)layer->type->variant,
                            .smoothing = (float)loss->smoothing,
                            .index = layer->head.index,
                            .dx = step_address(step, dx),
                            .own_mean = layer->head.own_mean && step->training,
                            .counts_records = layer->head.counts_records,
                            .class_weights = step->program->class_weights[layer->head.index]};
    STEP_CALL(step, pixel_loss, &op);
}

static void run_per_record(Step *step, const Layer *layer, Buffer dx) {
    const LossOptions *loss = layer->settings;
    const Head head = step_head(step, layer);
    const LossOp op = {.head = head,
                       .kind = (LossKind)layer->type->variant,
                       .smoothing = (float)loss->smoothing,
                       .delta = (float)loss->delta,
                       .index = layer->head.index,
                       .dx = step_address(step, dx),
                       .own_mean = layer->head.own_mean && step->training,
                       .class_weights = step->program->class_weights[layer->head.index]};
    STEP_CALL(step, loss, &op);
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    const Buffer dx = loss_gradient_buffer(step, layer, fusion);
    (layer->head.per_pixel ? run_per_pixel : run_per_record)(step, layer, dx);
    return dx;
}

void loss_backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)dy;
    step_give_gradient(step, layer->inputs[0], step_value(step, fusion->tail), false);
}

#define LOSS_TYPE(type_name, loss_kind, table, meaning)                                                           \
    {                                                                                                             \
        .name = (type_name), .help = (meaning), .traits = TRAIT_LOSS, .variant = (loss_kind), .options = (table), \
        .options_bytes = sizeof(LossOptions), .shared_keys = {&head_keys}, .expand = expand, .forward = forward,  \
        .backward = loss_backward                                                                                 \
    }

const LayerType softmax_loss_type =
    LOSS_TYPE("softmax_loss", LOSS_SOFTMAX, softmax_options,
              "The cross-entropy of the softmax of its input, against class numbers, probabilities or masks.");
const LayerType mse_loss_type =
    LOSS_TYPE("mse_loss", LOSS_MSE, plain_options, "The mean of (x − target)² over all values.");
const LayerType sigmoid_loss_type = LOSS_TYPE("sigmoid_loss", LOSS_SIGMOID, sigmoid_options,
                                              "The mean binary cross-entropy of sigmoid(x) over all values.");
const LayerType l1_loss_type =
    LOSS_TYPE("l1_loss", LOSS_L1, plain_options, "The mean of abs(x − target) over all values.");
const LayerType huber_loss_type =
    LOSS_TYPE("huber_loss", LOSS_HUBER, huber_options,
              "With d = abs(x − target), the mean of d² / 2 up to `delta`, and of `delta` · (d − `delta` / 2) beyond.");
