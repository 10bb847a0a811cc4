#include "trainer/evaluate.h"

#include "base/clock.h"
#include "base/log.h"
#include "layers/batch_norm.h"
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

bool evaluate(Runner *runner, Block weights, Evaluation *result, Error *error) {
    *result = (Evaluation){0};
    const double start = clock_seconds();
    if (!pool_statistics(runner->plan, weights, error) || !judge_begin(runner->judge, error))
        return false;
    plan_clear_tallies(runner->plan, PHASE_TEST);
    Loader *loader = runner_open_loader(runner, STREAM_TEST, (DataPosition){0}, error);
    const bool ok = loader && run_test_batches(runner, loader, weights, result, error);
    loader_close(loader);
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
