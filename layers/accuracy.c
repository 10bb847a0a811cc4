// The share of records whose label is among the top k scores. It only reads.
#include "net/builder.h"
#include "net/step.h"

typedef enum { TIES_LOWER, TIES_HIGHER } Ties;

typedef struct {
    size_t top_k;
    Ties ties;
} AccuracyOptions;

static const char *const tie_words[] = {"lower", "higher", NULL};

static const Option options[] = {
    {"top_k", OPTION_SIZE, offsetof(AccuracyOptions, top_k), "1", 1, INT32_MAX,
     .help = "How many of the highest scores count as a hit."},
    {"ties", OPTION_CHOICE, offsetof(AccuracyOptions, ties), "lower", .choices = tie_words,
     .help = "Which class number wins among equal scores; in Caffe 1.0 the higher."},
    {0},
};

static bool expand(Builder *builder, const void *values) {
    if (shape_size(builder_shape(builder, builder->inputs[0])) == 1)
        return fail_key(builder, NULL,
                        "reads one score, which is always the highest; remove it, or for two classes use two scores "
                        "and `softmax_loss`");
    Layer *layer = add_head(builder);
    if (!layer)
        return false;
    const AccuracyOptions *accuracy = values;
    layer->head.top_k = accuracy->top_k;
    layer->head.higher_wins = accuracy->ties == TIES_HIGHER;
    return true;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    const AccuracyOp op = {
        .head = step_head(step, layer), .top_k = layer->head.top_k, .higher_wins = layer->head.higher_wins};
    STEP_CALL(step, accuracy, &op);
    return NO_BUFFER;
}

void count_confusion(Step *step) {
    const Schedule *schedule = step->program->plan->schedule;
    AccuracyOp op = {.head = step_head(step, &step->net->layers[step->net->classifier]),
                     .top_k = 1,
                     .confusion = schedule->confusion};
    op.head.tally = step->tracing ? NULL : schedule->tallies + (size_t)TALLIES_UNREAD * MAX_HEADS;
    STEP_CALL(step, accuracy, &op);
}

const LayerType accuracy_type = {
    .name = "accuracy",
    .help = "The share of records whose label has one of the `top_k` highest scores. Against probabilities, the "
            "largest is the label.",
    .kind = LAYER_ACCURACY,
    .options = options,
    .options_bytes = sizeof(AccuracyOptions),
    .takes = {[KEYS_HEAD] = true},
    .expand = expand,
    .forward = forward,
};
