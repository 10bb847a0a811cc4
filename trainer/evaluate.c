#include "trainer/evaluate.h"

#include "base/clock.h"
#include "base/log.h"
#include "layers/batch_norm.h"
#include "trainer/segment/image_group.h"
#include "trainer/signals.h"

#include <stdlib.h>

static const double hurried_seconds = 5; // for the statistics, once a signal has asked for a stop

static bool is_statistic(const NetTensor *tensor) {
    return tensor->role == TENSOR_RUNNING_MEAN || tensor->role == TENSOR_RUNNING_VARIANCE;
}

static void copy_statistics(Plan *plan, Block block, float *values, bool to_plan) {
    const Net *net = plan->net;
    for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++) {
        if (!is_statistic(tensor))
            continue;
        if (to_plan)
            plan_write_tensor(plan, block, tensor, values);
        else
            plan_read_tensor(plan, block, tensor, values);
        values += tensor->count;
    }
}

// Sums in double precision, so that a value which all ranks share is unchanged by the mean.
bool pool_statistics(Plan *plan, Block block, Error *error) {
    const Net *net = plan->net;
    size_t count = 0;
    for (size_t i = 0; ranks()->count > 1 && net->has_batch_statistics && i < net->tensor_count; i++)
        count += is_statistic(&net->tensors[i]) ? net->tensors[i].count : 0;
    if (count == 0)
        return true;
    float *values = calloc(count, sizeof *values);
    double *sums = malloc(count * sizeof *sums);
    const bool ok = (values && sums) || fail_memory(error);
    if (ok) {
        copy_statistics(plan, block, values, false);
        for (size_t i = 0; i < count; i++)
            sums[i] = values[i];
        ranks_reduce(REDUCE_SUM_DOUBLES, sums, count);
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(sums[i] / (double)ranks()->count);
        copy_statistics(plan, block, values, true);
    }
    free(values);
    free(sums);
    return ok;
}

static bool run_test_batches(Runner *runner, Loader *loader, Block weights, Evaluation *result, Error *error) {
    for (uint64_t seen = 0;;) {
        result->interrupted = ranks_any(signals_stop_requested());
        if (result->interrupted)
            return true;
        LoadedBatch batch;
        if (!loader_next(loader, &batch, error))
            return false;
        if (!batch.bytes)
            return true;
        runner_infer(runner, (HostBatch){STREAM_TEST, batch.index, batch.valid}, weights);
        if (!judge_add(runner->judge, runner->plan, &runner->layouts[PHASE_TEST], &batch, error))
            return false;
        loader_release(loader);
        result->samples += batch.valid;
        result->skipped += batch.skipped;
        seen += batch.valid * ranks()->count;
        log_progress("test", seen, batch.epoch > 0 ? (uint64_t)((double)seen / batch.epoch + 0.5) : 0, "");
    }
}

static bool test_batches(Runner *runner, Block weights, Evaluation *result, Error *error) {
    Loader *loader = runner_open_loader(runner, STREAM_TEST, (DataPosition){0}, error);
    const bool ok = loader && run_test_batches(runner, loader, weights, result, error);
    loader_close(loader);
    return ok;
}

// The ranks take the images in turn.
typedef struct {
    Runner *runner;
    WholeTest *test;
    size_t done, count; // of this rank's images
    ImageGroup group;
} WholeImageTest;

static ReadResult read_test_image(void *context, size_t place, Workspace *workspace, WholeImage *image, Error *error) {
    const WholeImageTest *test = context;
    return whole_test_read(test->test, (test->done + place) * ranks()->count + ranks()->index, workspace, image, error);
}

static bool judge_image(void *context, size_t image, const ClassMap *maps, bool is_finite, Error *error) {
    (void)is_finite; // the loss tells
    const WholeImageTest *test = context;
    return judge_add_masks(test->runner->judge, &test->group.images[image], maps, error);
}

static bool run_test_images(WholeImageTest *test, Block weights, Evaluation *result, Error *error) {
    ImageGroup *group = &test->group;
    for (;;) {
        result->interrupted = ranks_any(signals_stop_requested());
        if (result->interrupted || !ranks_any(test->done < test->count))
            return true;
        if (!image_group_read(group, test->count - test->done, error) ||
            !segmenter_run(test->runner->segmenter, group->images, group->count, weights, judge_image, test, error))
            return false;
        test->done += group->taken;
        result->samples += group->count;
        result->skipped += group->taken - group->count;
        log_progress("test", min_size(test->done * ranks()->count, whole_test_count(test->test)),
                     whole_test_count(test->test), "");
    }
}

static bool test_whole_images(Runner *runner, Block weights, Evaluation *result, Error *error) {
    WholeImageTest test = {runner, whole_test_open(runner->session->data, error),
                           .group = {read_test_image, &test, .threads = runner->threads}};
    if (!test.test)
        return false;
    test.count = ranks_share(whole_test_count(test.test)).count;
    const bool ok = run_test_images(&test, weights, result, error);
    image_group_free(&test.group);
    segmenter_rest(runner->segmenter);
    whole_test_close(test.test);
    return ok;
}

bool evaluate(Runner *runner, Block weights, Evaluation *result, Error *error) {
    *result = (Evaluation){0};
    const double start = clock_seconds();
    if (!pool_statistics(runner->plan, weights, error) || !judge_begin(runner->judge, error))
        return false;
    plan_clear_tallies(runner->plan, PHASE_TEST);
    const bool ok = (runner->segmenter ? test_whole_images : test_batches)(runner, weights, result, error);
    if (!ok || !runner_read_tallies(runner, PHASE_TEST, result->tallies, error))
        return false;
    judge_end(runner->judge, result->tallies);
    double counts[] = {(double)result->samples, (double)result->skipped};
    ranks_reduce(REDUCE_SUM_DOUBLES, counts, LENGTH(counts));
    result->samples = (uint64_t)counts[0];
    result->skipped = (uint64_t)counts[1];
    result->seconds = clock_seconds() - start;
    return true;
}

bool measure_average_statistics(Runner *runner, bool *complete, Error *error) {
    const size_t batches = runner->session->train.average_refresh;
    const double start = clock_seconds();
    Loader *loader = runner_open_loader(runner, STREAM_STATISTICS, (DataPosition){0}, error);
    bool ok = loader != NULL;
    size_t done = 0;
    for (LoadedBatch batch; ok && done < batches && (ok = loader_next(loader, &batch, error));) {
        runner_measure_statistics(runner, (HostBatch){STREAM_STATISTICS, batch.index, batch.valid}, done++);
        loader_release(loader);
        log_progress("batch norm of the average", done, batches, "");
        if (ranks_any(signals_stop_requested() && clock_seconds() - start > hurried_seconds))
            break;
    }
    loader_close(loader);
    *complete = done == batches;
    return ok && pool_statistics(runner->plan, BLOCK_AVERAGE, error);
}
