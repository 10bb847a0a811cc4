#include "trainer/judge/judge.h"

#include "base/file.h"
#include "base/finite.h"
#include "data/record_name.h"
#include "layers/registry.h"
#include "net/targets.h"
#include "trainer/judge/reading.h"

#include <inttypes.h>
#include <math.h>

static const double most_kept_bytes = 1 << 30; // by one metric

// A head whose answers the host reads.
typedef struct {
    HeadReading reading;
    const SetMetric *metric;            // NULL for the head of the findings
    void *state;                        // the metric's, during a test on rank 0, or with masks on all
    size_t score_output, target_output; // in Judge.outputs; the second is NET_NONE for a target of the data
    float *scores, *targets;            // [batch size][reading.scores]; no targets for class numbers
    int32_t *labels;                    // [batch size], for class numbers
    size_t map;                         // with masks: its place in Judge.mask_heads
    ClassCounts *pixels;                // with masks: of this test, or for the head of the findings of one image
    uint64_t answers;                   // in this test
    bool spoilt;                        // by a score that is not finite
    bool warned;                        // that it has no figure
} Judged;

struct Judge {
    const Session *session;
    size_t batch_size, most_wrong;
    uint64_t *numbers; // for each place in the batch: 1 + its record's number, or 0 if it is empty
    Judged heads[MAX_HEADS + 1];
    size_t head_count;
    size_t outputs[2 * (MAX_HEADS + 1)]; // layers
    size_t output_count, metric_outputs;
    const Judged *mask_heads[MAX_HEADS]; // the first of those that can share a ClassMap
    size_t mask_head_count;
    JudgedImages images;
    Findings findings;
};

static bool has_answers(const Layer *head) {
    return head->head.target != NET_NONE && (shape_pixels(head->shape) == 1 || head->head.link == LINK_SOFTMAX);
}

// The classifier; or the heaviest other loss, the last of equals, on a vector from the data. A net without losses is
// not trained, and only then may a metric choose. NULL if there is none.
static const Layer *main_head(const Net *net) {
    if (net->classifier != NET_NONE && has_answers(&net->layers[net->classifier]))
        return &net->layers[net->classifier];
    const Layer *found = NULL;
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (has_answers(head) && (layer_is(head, TRAIT_LOSS) || !net->loss_count) &&
            (!found || head->head.weight >= found->head.weight))
            found = head;
    }
    return found || net->classifier == NET_NONE ? found : &net->layers[net->classifier];
}

// As for records, only a net without losses lets a metric choose.
static const Layer *main_mask_head(const Net *net) {
    const Layer *found = net_mask_head(net);
    for (size_t i = 0; !found && i < net->head_count; i++)
        if (net->layers[net->heads[i]].head.per_pixel)
            found = &net->layers[net->heads[i]];
    return found;
}

static size_t find_or_add_output(Judge *judge, size_t layer) {
    if (layer == NET_NONE)
        return NET_NONE;
    for (size_t i = 0; i < judge->output_count; i++)
        if (judge->outputs[i] == layer)
            return i;
    judge->outputs[judge->output_count] = layer;
    return judge->output_count++;
}

static bool check_kept_bytes(const Judge *judge, const Judged *judged, Error *error) {
    uint64_t records = 0;
    if (!judged->metric || !judged->metric->score_bytes)
        return true;
    if (!data_count(judge->session->data, SET_TEST, &records, error))
        return false;
    const size_t record_bytes = judged->reading.task.width * judged->metric->score_bytes;
    const double bytes = (double)records * (double)record_bytes;
    return bytes <= most_kept_bytes ||
           fail_config(error, judged->reading.head->section, NULL,
                       "would keep %s of scores for %" PRIu64 " test records, and may keep %s; set `test_limit = %zu` "
                       "in [data], or use `f1`",
                       bytes_format((size_t)bytes).text, records, bytes_format((size_t)most_kept_bytes).text,
                       (size_t)most_kept_bytes / record_bytes);
}

static bool prepare_for_records(Judge *judge, Judged *judged, Error *error) {
    const HeadReading *reading = &judged->reading;
    judged->score_output = find_or_add_output(judge, reading->head->inputs[0]);
    judged->target_output = find_or_add_output(judge, reading->head->head.target_layer);
    if (!check_kept_bytes(judge, judged, error))
        return false;
    judged->scores = calloc(judge->batch_size * reading->scores, sizeof(float));
    if (reading->class_numbers)
        judged->labels = calloc(judge->batch_size, sizeof(int32_t));
    else
        judged->targets = calloc(judge->batch_size * reading->scores, sizeof(float));
    return (judged->scores && (judged->labels || judged->targets)) || fail_memory(error);
}

static bool predict_alike(const HeadReading *a, const HeadReading *b) {
    return a->head->inputs[0] == b->head->inputs[0] && (a->scores > 1 || a->threshold == b->threshold);
}

static bool prepare_for_masks(Judge *judge, Judged *judged, Error *error) {
    while (judged->map < judge->mask_head_count &&
           !predict_alike(&judge->mask_heads[judged->map]->reading, &judged->reading))
        judged->map++;
    if (judged->map == judge->mask_head_count)
        judge->mask_heads[judge->mask_head_count++] = judged;
    judged->pixels = calloc(judged->reading.task.width, sizeof *judged->pixels);
    return judged->pixels || fail_memory(error);
}

static bool add_judged(Judge *judge, const Layer *head, const SetMetric *metric, Error *error) {
    const Net *net = &judge->session->net;
    if (net->masks && metric && !(head->head.per_pixel && metric->add_counts))
        return fail_config(error, head->section, NULL,
                           "this `%s` cannot judge a segmenter; use `iou`, `f1` or `accuracy` on the masks",
                           head->type->name);
    Judged *judged = &judge->heads[judge->head_count++];
    *judged = (Judged){.metric = metric};
    if (!reading_open(&judged->reading, net, head, judge->session->data, error))
        return false;
    if (!metric)
        judged->reading.threshold = net_threshold(net, head);
    return (net->masks ? prepare_for_masks : prepare_for_records)(judge, judged, error);
}

static void close_states(Judge *judge) {
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        if (judged->metric && judged->state && judged->metric->close)
            judged->metric->close(judged->state);
        free(judged->state);
        judged->state = NULL;
    }
}

static bool open_states(Judge *judge, Error *error) {
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        judged->answers = 0;
        judged->spoilt = false;
        if (judged->pixels)
            memset(judged->pixels, 0, judged->reading.task.width * sizeof *judged->pixels);
        if (judged->metric &&
            (!(judged->state = allocated_or_fail(calloc(1, judged->metric->state_bytes), error)) ||
             !judged->metric->open(judged->state, judged->reading.head, &judged->reading.task, error)))
            return false;
    }
    return true;
}

// A new run is refused for this earlier, but a test or a resume may add the layer.
static bool check_accuracy(const Session *session, const Layer *head, Error *error) {
    if (head->type != &accuracy_type || head->head.target == NET_NONE || session->starts_run ||
        strcmp(session->net.targets[head->head.target].name, "label") != 0)
        return true;
    const LabelKind kind = data_label_kind(session->data);
    if (kind == LABELS_SEVERAL_CLASSES || kind == LABELS_NUMBERS)
        return fail_config(error, head->section, NULL, "`accuracy` needs one class a record; for these labels use `%s`",
                           kind == LABELS_NUMBERS ? "mae" : "f1` or `auc");
    const LabelSummary labels = data_label_summary(session->data, SET_TEST);
    if (kind == LABELS_UNNAMED && labels.tied_records > labels.records / 10)
        config_warning(head->section, NULL,
                       "means little, as it counts only the first of a record's several labels; use `f1` or `auc`");
    return true;
}

static bool add_heads(Judge *judge, Error *error) {
    const Net *net = &judge->session->net;
    const Layer *main = net->masks ? main_mask_head(net) : main_head(net);
    if (main && !add_judged(judge, main, NULL, error))
        return false;
    const size_t main_outputs = judge->output_count;
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (!check_accuracy(judge->session, head, error) ||
            (head->type->set_metric && !add_judged(judge, head, head->type->set_metric, error)))
            return false;
    }
    judge->metric_outputs = judge->output_count - main_outputs;
    return true;
}

static bool open_images(Judge *judge, Error *error) {
    const bool lists = judge->most_wrong == SIZE_MAX;
    uint64_t listed = 0;
    return !judge->session->net.masks ||
           ((!lists || data_count(judge->session->data, SET_TEST, &listed, error)) &&
            judged_images_open(&judge->images, listed, judge->most_wrong && !lists, error));
}

Judge *judge_open(const Session *session, size_t batch_size, size_t most_wrong, Error *error) {
    const BatchLayout layout = data_layout(session->data, 1);
    Judge *judge =
        net_check_layout(&session->net, &layout, error) ? allocated_or_fail(calloc(1, sizeof *judge), error) : NULL;
    if (!judge)
        return NULL;
    judge->session = session;
    judge->batch_size = batch_size;
    judge->most_wrong = most_wrong;
    judge->numbers = allocated_or_fail(calloc(batch_size, sizeof *judge->numbers), error);
    // The states are opened once here, so that a metric's refusal comes before any training.
    if (judge->numbers && add_heads(judge, error) && open_images(judge, error) && open_states(judge, error)) {
        close_states(judge);
        return judge;
    }
    judge_close(judge);
    return NULL;
}

void judge_close(Judge *judge) {
    if (!judge)
        return;
    close_states(judge);
    findings_close(&judge->findings);
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        reading_close(&judged->reading);
        free(judged->scores);
        free(judged->targets);
        free(judged->labels);
        free(judged->pixels);
    }
    judged_images_close(&judge->images);
    free(judge->numbers);
    free(judge);
}

void judge_request_outputs(const Judge *judge, PlanRequest *request) {
    request->outputs = judge->outputs;
    request->output_count = judge->output_count;
    request->metric_outputs = judge->metric_outputs;
}

bool judge_has_findings(const Judge *judge) {
    return judge->head_count > 0 && !judge->heads[0].metric;
}

const Findings *judge_findings(const Judge *judge) {
    return judge->findings.task && ranks_is_first() ? &judge->findings : NULL;
}

bool judge_begin(Judge *judge, Error *error) {
    close_states(judge);
    findings_close(&judge->findings);
    judged_images_clear(&judge->images);
    if (!ranks_is_first() && !judge->session->net.masks)
        return true;
    return open_states(judge, error) &&
           (!judge_has_findings(judge) ||
            findings_open(&judge->findings, &judge->heads[0].reading.task, data_class_name_count(judge->session->data),
                          judge->most_wrong, error));
}

// Gives every rank all rows of an array for the batch, of which each has filled the first `valid` of its share. Rows
// that none has filled become zeros. Adding zeros to the bits as whole numbers changes no value.
static void share_rows(const Judge *judge, void *rows, size_t row_bytes, size_t valid) {
    if (!rows)
        return;
    const size_t first = ranks_share(judge->batch_size).first, end = first + valid;
    memset(rows, 0, first * row_bytes);
    memset((char *)rows + end * row_bytes, 0, (judge->batch_size - end) * row_bytes);
    ranks_reduce(REDUCE_SUM_COUNTS, rows, judge->batch_size * row_bytes / sizeof(uint32_t));
}

static void fetch(const Judge *judge, Judged *judged, Plan *plan, const BatchLayout *layout, const LoadedBatch *batch) {
    const size_t first = ranks_share(judge->batch_size).first, width = judged->reading.scores;
    const TargetFormat *format = target_format(plan->net, judged->reading.head, layout);
    plan_read_output(plan, judged->score_output, batch->valid, judged->scores + first * width);
    if (!format) {
        plan_read_output(plan, judged->target_output, batch->valid, judged->targets + first * width);
        return;
    }
    const void *targets = (const char *)batch->bytes + format->offset;
    if (judged->targets)
        memcpy(judged->targets + first * width, targets, batch->valid * width * sizeof(float));
    for (size_t i = 0; judged->labels && i < batch->valid; i++)
        judged->labels[first + i] = ((const ClassLabel *)targets)[i].label;
}

static bool add_record(Judge *judge, Judged *judged, size_t place, Error *error) {
    HeadReading *reading = &judged->reading;
    const HeadSettings *head = &reading->head->head;
    const int32_t label = judged->labels ? judged->labels[place] : 0;
    if (judged->labels && head->ignores && label == head->ignore_label)
        return true;
    const float *scores = judged->scores + place * reading->scores;
    if (!all_finite(scores, reading->scores)) {
        judged->spoilt = true;
        return true;
    }
    const float *targets = judged->targets ? judged->targets + place * reading->scores : NULL;
    const TestAnswer answer = reading_answer(reading, scores, label, targets);
    judged->answers++;
    if (!judged->metric)
        return findings_add(&judge->findings, &answer, judge->numbers[place] - 1, error);
    return judged->metric->add(judged->state, &answer) || fail_memory(error);
}

bool judge_add(Judge *judge, Plan *plan, const BatchLayout *layout, const LoadedBatch *batch, Error *error) {
    if (judge->head_count == 0)
        return true;
    for (size_t i = 0; i < batch->valid; i++)
        judge->numbers[ranks_share(judge->batch_size).first + i] = batch->numbers[i] + 1;
    share_rows(judge, judge->numbers, sizeof *judge->numbers, batch->valid);
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        fetch(judge, judged, plan, layout, batch);
        if (!plan->device->runtime.synchronize(plan->device, error))
            return false;
        share_rows(judge, judged->scores, judged->reading.scores * sizeof(float), batch->valid);
        share_rows(judge, judged->targets, judged->reading.scores * sizeof(float), batch->valid);
        share_rows(judge, judged->labels, sizeof(int32_t), batch->valid);
        for (size_t place = 0; ranks_is_first() && place < judge->batch_size; place++)
            if (judge->numbers[place] && !add_record(judge, judged, place, error))
                return false;
    }
    return true;
}

size_t judge_mask_heads(const Judge *judge, const Layer *heads[MAX_HEADS]) {
    for (size_t i = 0; i < judge->mask_head_count; i++)
        heads[i] = judge->mask_heads[i]->reading.head;
    return judge->mask_head_count;
}

bool judge_add_masks(Judge *judge, const WholeImage *image, const ClassMap *predicted, Error *error) {
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        const Layer *head = judged->reading.head;
        const PixelCounts counts = {judged->reading.task.width, judged->pixels,
                                    judged->metric ? NULL : judge->findings.confusion};
        const MaskLabel *unknown = pixel_counts_add(counts, &head->head, image->mask, &predicted[judged->map]);
        if (unknown)
            return fail_input(error,
                              "%s: its mask holds %" PRId32 ", but [%s] has classes 0 to %zu; correct the mask, or set "
                              "`ignore_label = %" PRId32 "` there",
                              data_record_name(judge->session->data, SET_TEST, image->number).text, *unknown,
                              head->name, counts.width - 1, *unknown);
        if (judged->metric)
            continue;
        judged_images_add(&judge->images, counts, &head->head, image, predicted);
        pixel_counts_move(counts, judge->findings.classes);
    }
    return true;
}

// Sums the pixels over the ranks, and hands them to the metrics and the findings.
static void pool_masks(Judge *judge) {
    Findings *findings = &judge->findings;
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        const PixelCounts counts = {judged->reading.task.width, judged->metric ? judged->pixels : findings->classes,
                                    judged->metric ? NULL : findings->confusion};
        pixel_counts_pool(counts);
        const ClassCounts total = pixel_counts_total(counts);
        judged->answers = total.labelled;
        if (judged->metric) {
            judged->metric->add_counts(judged->state, judged->pixels);
            continue;
        }
        judged_images_pool(&judge->images);
        findings->images = &judge->images;
        findings->records = judge->images.count;
        findings->pixels = total.labelled;
        findings->wrong_count = total.labelled - total.both;
    }
}

void judge_end(Judge *judge, Tally tallies[MAX_HEADS]) {
    if (judge->session->net.masks)
        pool_masks(judge);
    for (Judged *judged = judge->heads; judged < judge->heads + judge->head_count; judged++) {
        if (!judged->metric)
            continue;
        double figure = judged->answers && !judged->spoilt ? judged->metric->figure(judged->state) : NAN;
        if (isnan(figure) && judged->answers && !judged->spoilt && !judged->warned) {
            config_warning(judged->reading.head->section, NULL, "has no figure, as %s",
                           judged->reading.head->type == &iou_type
                               ? "its `class` is ignored, or is in no label or prediction of the test"
                               : "all test records have the same label");
            judged->warned = true;
        }
        ranks_broadcast(&figure, sizeof figure);
        tallies[judged->reading.head->head.index] = isnan(figure) ? (Tally){0} : (Tally){.sum = figure, .count = 1};
    }
    close_states(judge);
    if (judge->findings.task)
        findings_finish(&judge->findings);
}
