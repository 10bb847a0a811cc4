// Losses and metrics of masks: their figures, their gradients, and what they refuse.
#include "layers/registry.h"
#include "net/expand_blocks.h"
#include "net/set_metric.h"
#include "test/support/rig.h"

#include <stdio.h>

enum { RECORDS = 5, HEIGHT = 5, WIDTH = 7, PIXELS = HEIGHT * WIDTH, VOID = 255 };

#define BODY "[hidden]|type=conv|filters=4|kernel=3|pad=same|activation=tanh|"
#define SCORES(channels) BODY "[scores]|type=conv|kernel=1|filters=" #channels "|"

static RigOptions options_for(void **state, size_t channels) {
    return (RigOptions){.device = *state,
                        .shape = {channels, HEIGHT, WIDTH},
                        .records = RECORDS,
                        .mask_classes = max_size(channels, 2),
                        .request.deterministic = true};
}

// No two records keep the same number of pixels, and the last keeps none.
static void spoil_mask(const Rig *rig) {
    for (size_t n = 0; n < RECORDS; n++)
        for (size_t i = 0; i < (n == RECORDS - 1 ? PIXELS : 6 * n); i++)
            rig->mask[n * PIXELS + i] = i % 2 ? VOID : MASK_PADDING;
}

static void open_spoilt(Rig *rig, const char *text, RigOptions options) {
    rig_open(rig, text, options);
    spoil_mask(rig);
}

// One head, which reads the data as its scores.
static double figure_of(Rig *rig, void **state, size_t channels, const char *keys) {
    char text[256];
    snprintf(text, sizeof text, "[head]|ignore_label=255|%s", keys);
    RigOptions options = options_for(state, channels);
    options.test_only = true;
    open_spoilt(rig, text, options);
    rig_infer(rig);
    return rig->tallies[0].sum / rig->tallies[0].count;
}

static bool counts(const Rig *rig, size_t pixel) {
    return rig->mask[pixel] != VOID && rig->mask[pixel] != MASK_PADDING;
}

static double score(const Rig *rig, size_t pixel, size_t c) {
    const float *data = (const float *)((const char *)rig->batch + rig->layout.data_offset);
    return data[(pixel / PIXELS * rig->layout.data.shape.c + c) * PIXELS + pixel % PIXELS];
}

static double sigmoid(const Rig *rig, size_t pixel, size_t c) {
    return 1 / (1 + exp(-score(rig, pixel, c)));
}

static double softmax(const Rig *rig, size_t pixel, size_t c) {
    double sum = 0;
    for (size_t k = 0; k < rig->layout.data.shape.c; k++)
        sum += exp(score(rig, pixel, k));
    return exp(score(rig, pixel, c)) / sum;
}

static double truth(const Rig *rig, size_t pixel, size_t c) {
    return (size_t)rig->mask[pixel] == (rig->layout.data.shape.c == 1 ? 1 : c);
}

static void assert_close(double found, double expected) {
    if (!(fabs(found - expected) <= 2e-6 * fabs(expected)))
        fail_msg("%.9g is not %.9g", found, expected);
}

static void softmax_loss_is_the_weighted_mean_over_pixels(void **state) {
    static const struct {
        const char *keys;
        double weights[3], smoothing;
        bool over_samples;
    } cases[] = {
        {"type=softmax_loss", {1, 1, 1}, 0, false},
        {"type=softmax_loss|class_weights=0.5, 3, 1|label_smoothing=0.2", {0.5, 3, 1}, 0.2, false},
        {"type=softmax_loss|class_weights=0.5, 3, 1|mean_over=samples", {0.5, 3, 1}, 0, true},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Rig rig;
        const double found = figure_of(&rig, state, 3, cases[i].keys), smoothing = cases[i].smoothing;
        double sum = 0, weight = 0;
        for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++)
            for (size_t c = 0; c < 3 && counts(&rig, pixel); c++) {
                const double target = (1 - smoothing) * truth(&rig, pixel, c) + smoothing / 3;
                sum -= cases[i].weights[c] * target * log(softmax(&rig, pixel, c));
                weight += cases[i].weights[c] * truth(&rig, pixel, c);
            }
        assert_close(found, sum / (cases[i].over_samples ? RECORDS : weight));
        rig_close(&rig);
    }
}

static void sigmoid_loss_takes_one_channel_or_one_for_each_class(void **state) {
    for (size_t channels = 1; channels <= 3; channels += 2) {
        Rig rig;
        const double found = figure_of(&rig, state, channels, "type=sigmoid_loss|class_weights=3");
        double sum = 0, terms = 0;
        for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++)
            for (size_t c = 0; c < channels && counts(&rig, pixel); c++) {
                const double p = sigmoid(&rig, pixel, c), t = truth(&rig, pixel, c);
                sum -= 3 * t * log(p) + (1 - t) * log(1 - p);
                terms++;
            }
        assert_close(found, sum / terms);
        rig_close(&rig);
    }
}

static double dice_term(const Rig *rig, size_t record, size_t c, double smoothing) {
    double above = smoothing, below = smoothing;
    for (size_t pixel = record * PIXELS; pixel < (record + 1) * PIXELS; pixel++) {
        if (!counts(rig, pixel))
            continue;
        const double p = (rig->layout.data.shape.c == 1 ? sigmoid : softmax)(rig, pixel, c);
        above += 2 * p * truth(rig, pixel, c);
        below += p + truth(rig, pixel, c);
    }
    return 1 - above / below;
}

static void dice_loss_is_the_mean_over_records_and_classes(void **state) {
    static const struct {
        const char *keys;
        size_t channels, first;
        double smoothing;
    } cases[] = {
        {"type=dice_loss", 3, 0, 1},
        {"type=dice_loss|background=false|smoothing=0.25", 3, 1, 0.25},
        {"type=dice_loss|background=false", 1, 0, 1},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Rig rig;
        const double found = figure_of(&rig, state, cases[i].channels, cases[i].keys);
        double sum = 0;
        for (size_t record = 0; record < RECORDS; record++)
            for (size_t c = cases[i].first; c < cases[i].channels; c++)
                sum += dice_term(&rig, record, c, cases[i].smoothing);
        assert_close(found, sum / (double)(RECORDS * (cases[i].channels - cases[i].first)));
        rig_close(&rig);
    }
}

static void accuracy_is_the_share_of_pixels_in_the_top_k(void **state) {
    for (size_t top_k = 1; top_k <= 2; top_k++) {
        Rig rig;
        const double found = figure_of(&rig, state, 3, top_k == 1 ? "type=accuracy" : "type=accuracy|top_k=2");
        double right = 0, all = 0;
        for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++) {
            size_t better = 0;
            for (size_t c = 0; c < 3 && counts(&rig, pixel); c++)
                better += score(&rig, pixel, c) > score(&rig, pixel, (size_t)rig.mask[pixel]);
            right += counts(&rig, pixel) && better < top_k;
            all += counts(&rig, pixel);
        }
        assert_close(found, right / all);
        rig_close(&rig);
    }
}

static void one_channel_is_cut_where_iou_says_before_or_after_a_sigmoid(void **state) {
    RigOptions options = options_for(state, 1);
    options.test_only = true;
    Rig rig;
    open_spoilt(&rig,
                "[before]|type=accuracy|[cost]|type=sigmoid_loss|ignore_label=255|[iou]|type=iou|threshold=0.7|"
                "[p]|type=sigmoid|[after]|type=accuracy",
                options);
    rig_infer(&rig);
    double right = 0;
    for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++)
        right += counts(&rig, pixel) && (sigmoid(&rig, pixel, 0) > 0.7) == rig.mask[pixel];
    assert_close(rig.tallies[0].sum, right);
    assert_close(rig.tallies[3].sum, right);
    for (size_t i = 0; i < rig.net.head_count; i++)
        assert_close(net_threshold(&rig.net, &rig.net.layers[rig.net.heads[i]]), 0.7);
    rig_close(&rig);
}

static const struct {
    size_t classes;
    const char *text;
} trained[] = {
    {3, SCORES(3) "[cost]|type=softmax_loss|ignore_label=255"},
    {3, SCORES(3) "[cost]|type=softmax_loss|ignore_label=255|class_weights=0.5, 3, 1|label_smoothing=0.1|weight=2"},
    {3, SCORES(3) "[cost]|type=softmax_loss|ignore_label=255|mean_over=samples"},
    {3, SCORES(3) "[cost]|type=sigmoid_loss|ignore_label=255|class_weights=0.5, 3, 1"},
    {2, SCORES(1) "[cost]|type=sigmoid_loss|ignore_label=255|[dice]|type=dice_loss"},
    {3, SCORES(3) "[cost]|type=softmax_loss|weight=0.1|[dice]|type=dice_loss|ignore_label=255|background=false"},
};

static void gradients_match_differences(void **state) {
    for (size_t i = 0; i < LENGTH(trained); i++) {
        Rig rig;
        open_spoilt(&rig, trained[i].text, options_for(state, trained[i].classes));
        rig_check_gradients(&rig, 6);
        rig_close(&rig);
    }
}

static void micro_batches_give_the_whole_batch(void **state) {
    for (size_t i = 0; i < LENGTH(trained); i++) {
        Rig whole, split;
        RigOptions options = options_for(state, trained[i].classes);
        open_spoilt(&whole, trained[i].text, options);
        options.request.micro_batches = 3;
        open_spoilt(&split, trained[i].text, options);
        rig_assert_same_results(&whole, &split, 1e-5);
        rig_close(&whole);
        rig_close(&split);
    }
}

// With a record in each, that is the mean of the records' own means, of which the last is 0.
static void micro_batches_may_weigh_the_same(void **state) {
    RigOptions options = options_for(state, 3);
    options.request.micro_batches = RECORDS;
    Rig own, plain;
    open_spoilt(&own, SCORES(3) "[cost]|type=softmax_loss|ignore_label=255|mean_over=micro_batch", options);
    rig_open(&plain, trained[0].text, options);
    double sum = 0;
    for (size_t record = 0; record < RECORDS; record++) {
        for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++)
            plain.mask[pixel] = pixel / PIXELS == record ? own.mask[pixel] : VOID;
        sum += rig_train(&plain);
    }
    assert_close(rig_train(&own), sum / RECORDS);
    rig_check_gradients(&own, 6);
    rig_close(&own);
    rig_close(&plain);
}

static void a_batch_without_a_counted_pixel_changes_nothing(void **state) {
    for (size_t i = 0; i < LENGTH(trained); i++) {
        Rig rig;
        rig_open(&rig, trained[i].text, options_for(state, trained[i].classes));
        rig_train(&rig);
        for (size_t pixel = 0; pixel < (size_t)RECORDS * PIXELS; pixel++)
            rig.mask[pixel] = pixel % 3 ? VOID : MASK_PADDING;
        assert_true(rig_train(&rig) == 0);
        for (size_t k = 0; k < rig.net.trainable_floats; k++)
            assert_true(rig.plan->blocks[BLOCK_GRADIENTS][k] == 0);
        rig_close(&rig);
    }
}

static void metrics_change_no_bit(void **state) {
    Rig bare, judged;
    open_spoilt(&bare, trained[0].text, options_for(state, 3));
    open_spoilt(&judged,
                SCORES(3) "[accuracy]|type=accuracy|[cost]|type=softmax_loss|ignore_label=255|[iou]|type=iou|"
                          "[f1]|type=f1|[early]|type=accuracy|input=hidden",
                options_for(state, 3));
    rig_assert_same_results(&bare, &judged, 0);
    rig_close(&bare);
    rig_close(&judged);
}

static void an_ignored_class_stays_with_its_head(void **state) {
    Rig rig;
    rig_open(&rig, SCORES(3) "[cost]|type=softmax_loss|ignore_label=0|[accuracy]|type=accuracy", options_for(state, 3));
    rig_train(&rig);
    assert_true(rig.tallies[0].count < RECORDS * PIXELS);
    assert_true(rig.tallies[1].count == RECORDS * PIXELS);
    rig_close(&rig);
}

static void the_heaviest_loss_gives_the_output(void **state) {
    Rig rig;
    rig_open(&rig,
             SCORES(1) "[dice]|type=dice_loss|ignore_label=255|[side]|type=conv|kernel=1|filters=3|input=hidden|"
                       "[side_loss]|type=softmax_loss|weight=0.4",
             options_for(state, 2));
    const NetTarget *target = &rig.net.targets[0];
    assert_int_equal(rig.net.output, rig_layer(&rig, "scores"));
    assert_int_equal(rig.net.classifier, NET_NONE);
    assert_true(target->mask && !target->classes && target->ignores);
    assert_int_equal(target->class_count, 2);
    rig_close(&rig);
}

// The counts come in two equal parts.
static double set_figure(void **state, const char *keys, Error *error) {
    static const ClassCounts counts[] = {{10, 8, 6}, {0, 0, 0}, {4, 5, 3}, {0, 1, 0}};
    const Task task = {TASK_ONE_CLASS, 4, LINK_SOFTMAX, (const char *const[]){"sky", "sea", "3", "road"}, NULL};
    char text[256];
    snprintf(text, sizeof text, SCORES(4) "[cost]|type=softmax_loss|[metric]|%s", keys);
    Rig rig;
    rig_open(&rig, text, options_for(state, 4));
    const Layer *layer = &rig.net.layers[rig_layer(&rig, "metric")];
    const SetMetric *metric = layer->type->set_metric;
    void *own = calloc(1, metric->state_bytes);
    const bool opened = metric->open(own, layer, &task, error);
    for (size_t part = 0; opened && part < 2; part++)
        metric->add_counts(own, counts);
    const double figure = opened ? metric->figure(own) : -1;
    metric->close(own);
    free(own);
    rig_close(&rig);
    return figure;
}

static void iou_and_f1_come_from_the_counts(void **state) {
    Error error;
    assert_close(set_figure(state, "type=iou", &error), (6.0 / 12 + 3.0 / 6 + 0) / 3);
    assert_close(set_figure(state, "type=iou|ignore_label=3", &error), 0.5);
    assert_close(set_figure(state, "type=iou|class=sky", &error), 6.0 / 12);
    assert_close(set_figure(state, "type=iou|class=2", &error), 3.0 / 6);
    assert_close(set_figure(state, "type=iou|class=3", &error), 3.0 / 6); // a name comes before a number
    assert_true(set_figure(state, "type=iou|class=road", &error) == 0);
    assert_true(isnan(set_figure(state, "type=iou|class=sea", &error)));
    assert_close(set_figure(state, "type=f1", &error), (12.0 / 18 + 6.0 / 9 + 0) / 3);
    assert_close(set_figure(state, "type=f1|average=micro", &error), 18.0 / 28);
    assert_fails(set_figure(state, "type=iou|class=4", &error) >= 0, &error, STATUS_INPUT,
                 "there is no class `4`; set `class` to a name such as `road`, or a number from 0 to 3");
}

static void what_cannot_work_is_refused(void **state) {
    static const struct {
        bool masks;
        const char *text, *message;
    } cases[] = {
        {true, SCORES(3) "[l]|type=mse_loss", "`mse_loss` cannot compare with masks; use `softmax_loss`"},
        {true, SCORES(3) "[l]|type=auc", "`auc` cannot compare with masks; use `iou`"},
        {true, SCORES(1) "[l]|type=softmax_loss", "reads one score a pixel"},
        {true, SCORES(3) "[l]|type=softmax_loss|class_weights=1, 2", "has 2 numbers, but the loss reads 3 scores"},
        {true, SCORES(3) "stride=2|[l]|type=dice_loss",
         "5x7 mask, but [scores] yields 3x3x4; add a layer with `type = up"},
        {true, SCORES(3) "pad=1|[l]|type=iou", "add a layer with `type = crop`"},
        {true, "[d]|type=dense|units=3|[l]|type=softmax_loss", "in place of global pools and `dense` layers"},
        {true, SCORES(3) "[l]|type=dice_loss|target=data", "only `label` can be one"},
        {false, SCORES(3) "[l]|type=dice_loss", "`dice_loss` needs a class for each pixel"},
        {false, SCORES(3) "[l]|type=softmax_loss|mean_over=samples", "`mean_over = samples` needs a class for each"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Rig rig;
        RigOptions options = options_for(state, 3);
        options.mask_classes *= cases[i].masks;
        assert_fails(rig_try(&rig, cases[i].text, options), &rig.error, STATUS_INPUT, cases[i].message);
        rig_close(&rig);
    }
}

static void blocks_expand_before_the_labels_are_known(void **state) {
    (void)state;
    static const char text[] = "[c]\ntype=conv\nfilters=2\nkernel=1\nrepeat=2\n"
                               "[cost]\ntype=softmax_loss\nclass_weights=1, 3\n"
                               "[copy]\ntype=mse_loss\ninput=data\ntarget=data\n"
                               "[dice]\ntype=dice_loss\n";
    const Shape input = {3, HEIGHT, WIDTH};
    Config written, flat = {0};
    Error error;
    LabelReader readers[MAX_HEADS];
    assert_succeeds(config_parse(&written, text, strlen(text), "net.ini", &error), &error);
    assert_succeeds(net_expand_blocks(&flat, &written, &layer_registry, input, &error), &error);
    assert_int_equal(flat.section_count, 5);
    assert_int_equal(net_find_label_readers(&written, &layer_registry, input, readers), 2);
    assert_true(readers[1].type == &dice_loss_type && shape_equal(readers[1].shape, (Shape){2, HEIGHT, WIDTH}));
    config_free(&flat);
    config_free(&written);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(softmax_loss_is_the_weighted_mean_over_pixels),
        cmocka_unit_test(sigmoid_loss_takes_one_channel_or_one_for_each_class),
        cmocka_unit_test(dice_loss_is_the_mean_over_records_and_classes),
        cmocka_unit_test(accuracy_is_the_share_of_pixels_in_the_top_k),
        cmocka_unit_test(one_channel_is_cut_where_iou_says_before_or_after_a_sigmoid),
        cmocka_unit_test(gradients_match_differences),
        cmocka_unit_test(micro_batches_give_the_whole_batch),
        cmocka_unit_test(micro_batches_may_weigh_the_same),
        cmocka_unit_test(a_batch_without_a_counted_pixel_changes_nothing),
        cmocka_unit_test(metrics_change_no_bit),
        cmocka_unit_test(an_ignored_class_stays_with_its_head),
        cmocka_unit_test(the_heaviest_loss_gives_the_output),
        cmocka_unit_test(iou_and_f1_come_from_the_counts),
        cmocka_unit_test(what_cannot_work_is_refused),
        cmocka_unit_test(blocks_expand_before_the_labels_are_known),
    };
    return cmocka_run_group_tests(tests, rig_open_cpu, rig_close_cpu);
}
