#include "trainer/evaluate.h"

#include "base/clock.h"
#include "base/log.h"
#include "trainer/signals.h"

#include <stdlib.h>

static const double hurried_seconds = 5;

// Each rank's running statistics come from its own records. Tests use those that checkpoints get: rank 0's.
static bool share_statistics(Plan *plan, Block block, Error *error) {
    const Net *net = plan->net;
    for (size_t i = 0; ranks()->count > 1 && net->has_batch_statistics && i < net->tensor_count; i++) {
        const NetTensor *tensor = &net->tensors[i];
        if (tensor->role != TENSOR_RUNNING_MEAN && tensor->role != TENSOR_RUNNING_VARIANCE)
            continue;
        float *values = malloc(tensor->count * sizeof *values);
        if (!values)
            return fail_memory(error);
        plan_read_tensor(plan, block, tensor, values);
        ranks_broadcast(values, tensor->count * sizeof *values);
        plan_write_tensor(plan, block, tensor, values);
        free(values);
    }
    return true;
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
        loader_release(loader);
        result->samples += batch.valid;
        seen += batch.valid * ranks()->count;
        log_progress("test", seen, batch.epoch > 0 ? (uint64_t)((double)seen / batch.epoch + 0.5) : 0, "");
    }
}

bool evaluate(Runner *runner, Block weights, Evaluation *result, Error *error) {
    *result = (Evaluation){0};
    const double start = clock_seconds();
    if (!share_statistics(runner->plan, weights, error))
        return false;
    plan_clear_tallies(runner->plan, PHASE_TEST);
    Loader *loader = runner_open_loader(runner, STREAM_TEST, (DataPosition){0}, error);
    const bool ok = loader && run_test_batches(runner, loader, weights, result, error);
    loader_close(loader);
    if (!ok || !runner_read_tallies(runner, PHASE_TEST, result->tallies, error))
        return false;
    double samples = (double)result->samples;
    ranks_reduce(REDUCE_SUM_DOUBLES, &samples, 1);
    result->samples = (uint64_t)samples;
    result->seconds = clock_seconds() - start;
    return true;
}

bool measure_average_statistics(Runner *runner, bool *complete, Error *error) {
    const size_t batches = runner->session->train.average_refresh;
    const double start = clock_seconds();
    Loader *loader = runner_open_loader(runner, STREAM_STATISTICS, (DataPosition){0}, error);
    bool ok = loader != NULL;
    size_t done = 0;
    while (ok && done < batches) {
        LoadedBatch batch;
        ok = loader_next(loader, &batch, error);
        if (!ok)
            break;
        runner_measure_statistics(runner, (HostBatch){STREAM_STATISTICS, batch.index, batch.valid}, done++);
        loader_release(loader);
        log_progress("batch norm of the average", done, batches, "");
        if (ranks_any(signals_stop_requested() && clock_seconds() - start > hurried_seconds))
            break;
    }
    loader_close(loader);
    *complete = done == batches;
    return ok;
}
