#include "trainer/runner.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "gpu/gpu.h"
#include "trainer/optimizer.h"

#include <math.h>
#include <string.h>

// Recordings are told apart by what they do and where their batch lies.
enum { KEY_TRAIN = 0, KEY_LIVE = KEY_TRAIN + TRAIN_BUFFERS, KEY_AVERAGE = KEY_LIVE + SIDE_BUFFERS };
_Static_assert(KEY_AVERAGE + SIDE_BUFFERS <= DEVICE_RECORDINGS, "every kind of step has a key for each place");

static void lay_out(Runner *runner, Phase phase, size_t batch_size) {
    runner->batch_sizes[phase] = batch_size;
    runner->shares[phase] = ranks_share(batch_size);
    runner->layouts[phase] = data_layout(runner->session->data, runner->shares[phase].count);
}

static bool allocate_buffers(Device *device, void **buffers, size_t count, size_t bytes, Error *error) {
    for (size_t i = 0; bytes > 0 && i < count; i++) {
        buffers[i] = device->runtime.allocate_host(device, bytes, error);
        if (!buffers[i])
            return false;
    }
    return true;
}

// A batch that the device can read, and what to do with it.
typedef struct {
    Runner *runner;
    const void *batch;
    size_t place; // its buffer on a host, or else its slot
    Block weights;
    Phase phase;
    bool alone; // it leaves out the sum over ranks, and so must never run
} Work;

static size_t key_of(const Work *work) {
    return (work->phase == PHASE_TRAIN       ? KEY_TRAIN
            : work->weights == BLOCK_AVERAGE ? KEY_AVERAGE
                                             : KEY_LIVE) +
           work->place;
}

static void enqueue_update(const Work *work) {
    const Runner *runner = work->runner;
    Device *device = runner->device;
    float *const *blocks = runner->plan->blocks;
    UpdateOp update = runner->update;
    if (update.count == 0)
        return;
    if (ranks()->joined && device->is_host)
        ranks_reduce(REDUCE_SUM_FLOATS, blocks[BLOCK_GRADIENTS], update.count);
    else if (ranks()->joined && !work->alone)
        gpu_all_reduce(device, blocks[BLOCK_GRADIENTS], update.count);
    if (update.clip_norm > 0) {
        device->operations.squared_norm(device, &(SquaredNormOp){update.count, update.gradients, runner->squared_norm});
        update.squared_norm = runner->squared_norm;
    }
    update.state = work->batch;
    device->operations.update(device, &update);
    if (blocks[BLOCK_AVERAGE])
        device->operations.blend(device, &(BlendOp){update.count, update.state, update.weights, blocks[BLOCK_AVERAGE]});
}

static void enqueue_work(void *context) {
    const Work *work = context;
    if (work->phase == PHASE_TRAIN) {
        plan_train(work->runner->plan, work->batch);
        enqueue_update(work);
    } else {
        plan_infer(work->runner->plan, work->batch, work->weights);
    }
}

static void run_work(Work *work) {
    Device *device = work->runner->device;
    plan_use_weights(work->runner->plan, work->weights);
    device->runtime.run(device, key_of(work), enqueue_work, work);
}

// Every step that a card may be asked for, the most frequent first.
static size_t list_steps(Runner *runner, Work steps[DEVICE_RECORDINGS]) {
    const Work kinds[] = {{.phase = PHASE_TRAIN, .weights = BLOCK_WEIGHTS},
                          {.phase = PHASE_TEST, .weights = BLOCK_WEIGHTS},
                          {.phase = PHASE_TEST, .weights = BLOCK_AVERAGE}};
    size_t count = 0;
    for (const Work *kind = kinds; kind < kinds + LENGTH(kinds); kind++)
        for (size_t slot = 0;
             slot < 2 && runner->plan->micro_batches[kind->phase] && runner->plan->blocks[kind->weights]; slot++)
            steps[count++] =
                (Work){runner, runner->slots + slot * runner->slot_bytes, slot, kind->weights, .phase = kind->phase};
    return count;
}

static bool record_on_all_ranks(Work work) {
    Device *device = work.runner->device;
    plan_use_weights(work.runner->plan, work.weights);
    const bool recorded = device->runtime.record(device, key_of(&work), enqueue_work, &work);
    if (!ranks_any(!recorded))
        return true;
    if (recorded)
        log_warning("another rank cannot record its steps, so all go on without CUDA graphs, which is slower");
    device->runtime.forget(device);
    return false;
}

// NCCL needs a sum to be recorded by all ranks or by none, so they first see that each can record the rest of the step.
// It sets up a sum of a new size on first use.
static bool prepare_sums(Work step) {
    const Runner *runner = step.runner;
    gpu_all_reduce(runner->device, runner->plan->blocks[BLOCK_GRADIENTS], runner->update.count);
    step.alone = true;
    const bool recordable = record_on_all_ranks(step);
    runner->device->runtime.forget(runner->device);
    return recordable;
}

// Recordings take memory too. The cap's margin is meant for them; where it does not suffice, steps go unrecorded.
static void record_steps(Runner *runner, size_t cap) {
    Device *device = runner->device;
    Work steps[DEVICE_RECORDINGS];
    const size_t count = list_steps(runner, steps);
    if (ranks()->joined && runner->update.count && !prepare_sums(steps[0]))
        return;
    for (size_t i = 0; i < count; i++) {
        const size_t before = device->runtime.taken_bytes(device);
        if (!record_on_all_ranks(steps[i]))
            return;
        const size_t taken = device->runtime.taken_bytes(device);
        const size_t next = i + 1 < count ? max_size(taken, before) - before : 0; // no larger than this one
        if (!ranks_any(taken + next > cap))
            continue;
        const bool over = ranks_any(taken > cap);
        if (over)
            device->runtime.forget(device);
        log_warning("to stay within the memory cap, %s go on without CUDA graphs, which is slower",
                    over ? "all steps" : "some steps");
        return;
    }
}

static bool record_within_cap(Runner *runner, size_t cap, Error *error) {
    Device *device = runner->device;
    record_steps(runner, cap);
    if (!device->runtime.synchronize(device, error))
        return false;
    const size_t taken = device->runtime.taken_bytes(device);
    return taken <= cap || fail_machine(error,
                                        "%s: the process holds %s with its libraries, but may take only %s; raise "
                                        "--memory-limit or --gpu-memory-fraction",
                                        device->name, bytes_format(taken).text, bytes_format(cap).text);
}

static bool make_plan(Runner *runner, const RunnerRequest *request, Error *error) {
    const Session *session = runner->session;
    PlanRequest plan = request->train ? optimizer_plan_request(&session->train) : (PlanRequest){0};
    plan.train = request->train ? &runner->layouts[PHASE_TRAIN] : NULL;
    plan.test = request->test ? &runner->layouts[PHASE_TEST] : NULL;
    plan.outputs = &session->net.output;
    plan.output_count = request->predict;
    plan.confusion = request->confusion;
    plan.estimate = request->estimate;
    plan.choices = request->choices;
    plan.deterministic = request->deterministic;
    plan.seed = session->train.seed;
    if (request->train && !request->timing)
        plan.split = planning_split_bounds(session, request->choices);
    plan.reserved_bytes = DEVICE_ALIGNMENT + 2 * runner->slot_bytes; // the squared norm, then the slots
    runner->plan = planning_create(&session->net, runner->device, plan, request->cap, runner->host_bytes, error);
    if (!runner->plan || request->estimate)
        return runner->plan != NULL;
    runner->squared_norm = runner->plan->reserved;
    runner->slots = (char *)runner->plan->reserved + DEVICE_ALIGNMENT;
    runner->update = request->train ? optimizer_update(&session->train, runner->plan) : (UpdateOp){0};
    return runner->device->is_host ||
           record_within_cap(runner, planning_cap_bytes(runner->device, request->cap), error);
}

bool runner_open(Runner *runner, const Session *session, Device *device, const RunnerRequest *request, Error *error) {
    *runner = (Runner){.session = session, .device = device};
    const TrainOptions *options = &session->train;
    if (request->train)
        lay_out(runner, PHASE_TRAIN, options->batch_size);
    if (request->test)
        lay_out(runner, PHASE_TEST, max_size(options->test_batch_size, ranks()->count));

    if (request->predict)
        runner->layouts[PHASE_TEST].target_count = 0;
    const size_t train_bytes = runner->layouts[PHASE_TRAIN].bytes;
    const size_t test_bytes = runner->layouts[PHASE_TEST].bytes;
    const bool measures = options->average != AVERAGE_NONE && session->net.has_batch_statistics && !request->one_buffer;
    const size_t side_bytes = max_size(test_bytes, measures ? train_bytes : 0);
    const size_t train_count = request->one_buffer ? 1 : TRAIN_BUFFERS;
    const size_t side_count = request->one_buffer ? 1 : SIDE_BUFFERS;
    runner->host_bytes = train_count * train_bytes + side_count * side_bytes;
    runner->slot_bytes = device->is_host ? 0 : round_up(max_size(train_bytes, test_bytes), DEVICE_ALIGNMENT);
    if (!make_plan(runner, request, error))
        return false;
    if (request->estimate)
        return true;
    return allocate_buffers(device, runner->train_buffers, train_count, train_bytes, error) &&
           allocate_buffers(device, runner->side_buffers, side_count, side_bytes, error);
}

static void release_buffers(Device *device, void *const *buffers, size_t count) {
    for (size_t i = 0; i < count && buffers[i]; i++)
        device->runtime.release_host(device, buffers[i]);
}

void runner_close(Runner *runner) {
    release_buffers(runner->device, runner->train_buffers, TRAIN_BUFFERS);
    release_buffers(runner->device, runner->side_buffers, SIDE_BUFFERS);
    plan_free(runner->plan);
    if (runner->device)
        runner->device->runtime.close(runner->device);
}

static Phase phase_of(Stream stream) {
    return stream == STREAM_TEST ? PHASE_TEST : PHASE_TRAIN;
}

void *runner_buffer(const Runner *runner, Stream stream, size_t index) {
    return stream == STREAM_TRAIN ? runner->train_buffers[index] : runner->side_buffers[index];
}

Loader *runner_open_loader(Runner *runner, Stream stream, DataPosition start, Error *error) {
    const Phase phase = phase_of(stream);
    LoaderRequest request = {.stream = stream,
                             .start = start,
                             .batch_size = runner->batch_sizes[phase],
                             .first = runner->shares[phase].first,
                             .count = runner->shares[phase].count,
                             .layout = runner->layouts[phase],
                             .buffer_count = stream == STREAM_TRAIN ? TRAIN_BUFFERS : SIDE_BUFFERS};
    for (size_t i = 0; i < request.buffer_count; i++)
        request.buffers[i] = runner_buffer(runner, stream, i);
    return loader_open(runner->session->data, &request, error);
}

static Work begin_work(Runner *runner, HostBatch batch, StepState *state) {
    const Phase phase = phase_of(batch.stream);
    void *host = runner_buffer(runner, batch.stream, batch.buffer);
    state->valid = (uint32_t)batch.valid;
    state->first_position = (uint32_t)runner->shares[phase].first;
    memcpy(host, state, sizeof *state);
    if (runner->device->is_host)
        return (Work){.runner = runner, .batch = host, .place = batch.buffer, .phase = phase};
    char *slot = runner->slots + runner->slot * runner->slot_bytes;
    runner->device->runtime.send(runner->device, runner->slot, slot, host, runner->layouts[phase].bytes);
    return (Work){.runner = runner, .batch = slot, .place = runner->slot, .phase = phase};
}

// The copy ends while the device is still at work on the batch before, so this wait never leaves it idle.
static void end_work(Runner *runner) {
    if (runner->device->is_host)
        return;
    runner->device->runtime.wait_sent(runner->device, runner->slot);
    runner->slot ^= 1;
    // The other cards would wait for this one's sums until the time-out, and then be taken for the stalled ones.
    Error error;
    if (ranks()->count > 1 && gpu_has_failed(runner->device) &&
        !runner->device->runtime.synchronize(runner->device, &error))
        ranks_abort(&error);
}

static void profile_step(const Work *work) {
    Runner *runner = work->runner;
    plan_profile(runner->plan, PHASE_TRAIN, work->batch, runner->profile);
    const double start = clock_seconds();
    enqueue_update(work);
    Error reported_later;
    runner->device->runtime.synchronize(runner->device, &reported_later);
    runner->update_seconds += clock_seconds() - start;
}

// Each rank scales by the count of the whole batch, so the sum of their gradients is that batch's mean.
static void set_loss_scales(const Runner *runner, HostBatch batch, StepState *state) {
    const Net *net = runner->plan->net;
    uint64_t own[MAX_HEADS];
    double counts[MAX_HEADS];
    net_count_records(net, &runner->layouts[PHASE_TRAIN], runner_buffer(runner, batch.stream, batch.buffer),
                      batch.valid, own);
    for (size_t i = 0; i < net->head_count; i++)
        counts[i] = (double)own[i];
    ranks_reduce(REDUCE_SUM_DOUBLES, counts, net->head_count);
    for (size_t i = 0; i < net->head_count; i++)
        state->loss_scales[i] = (float)(net->layers[net->heads[i]].head.weight / fmax(counts[i], 1));
}

void runner_train(Runner *runner, HostBatch batch, StepState state) {
    set_loss_scales(runner, batch, &state);
    Work work = begin_work(runner, batch, &state);
    if (runner->profile)
        profile_step(&work);
    else
        run_work(&work);
    end_work(runner);
}

void runner_infer(Runner *runner, HostBatch batch, Block weights) {
    Work work = begin_work(runner, batch, &(StepState){0});
    work.weights = weights;
    work.phase = PHASE_TEST;
    if (runner->profile)
        plan_profile(runner->plan, PHASE_TEST, work.batch, runner->profile);
    else
        run_work(&work);
    end_work(runner);
}

void runner_measure_statistics(Runner *runner, HostBatch batch, size_t number) {
    const Work work = begin_work(runner, batch, &(StepState){.step = number});
    plan_measure_statistics(runner->plan, work.batch, number);
    end_work(runner);
}

void runner_follow_weights(Runner *runner, const RunState *state) {
    if (runner->plan->blocks[BLOCK_AVERAGE] && state->average_count == 0)
        plan_reset_average(runner->plan);
}

bool runner_read_tallies(Runner *runner, Phase phase, Tally tallies[MAX_HEADS], Error *error) {
    const size_t heads = runner->plan->net->head_count;
    // A wait for a GPU has no time limit, so first see that every rank has queued its part of the sums.
    if (!runner->device->is_host)
        ranks_any(false);
    plan_read_tallies(runner->plan, phase, tallies);
    if (!runner->device->runtime.synchronize(runner->device, error))
        return false;
    double sums[MAX_HEADS][2];
    double negated_bad_steps[MAX_HEADS]; // so that their maximum is the earliest
    for (size_t i = 0; i < heads; i++) {
        sums[i][0] = tallies[i].sum;
        sums[i][1] = tallies[i].count;
        negated_bad_steps[i] = tallies[i].first_bad_step ? -(double)tallies[i].first_bad_step : -INFINITY;
    }
    ranks_reduce(REDUCE_SUM_DOUBLES, sums, 2 * heads);
    ranks_reduce(REDUCE_MAX_DOUBLES, negated_bad_steps, heads);
    for (size_t i = 0; i < heads; i++)
        tallies[i] = (Tally){sums[i][0], sums[i][1], isinf(negated_bad_steps[i]) ? 0 : (uint64_t)-negated_bad_steps[i]};
    return true;
}
