#include "trainer/optimizer.h"

#include <math.h>

// From 0 at the end of the warm-up to 1 at the end of the run.
static double decay_progress(RunLength length, uint64_t step) {
    const double start = length.decay_start;
    const double span = (double)length.steps + length.shift - start;
    return span > 0 ? fmin(fmax(((double)step + length.shift - start) / span, 0), 1) : 0;
}

static double schedule_factor(const TrainOptions *options, RunLength length, uint64_t step) {
    double passed = 0;
    switch (options->schedule) {
    case SCHEDULE_CONSTANT:
        break;
    case SCHEDULE_STEP:
        return pow(options->gamma, floor(span_times(options->step_size, length, step)));
    case SCHEDULE_MULTISTEP:
        for (size_t i = 0; i < options->milestones.count; i++)
            passed += step >= span_steps(options->milestones.values[i], length);
        return pow(options->gamma, passed);
    case SCHEDULE_EXP:
        return pow(options->gamma, (double)step);
    case SCHEDULE_INV:
        return pow(1 + options->gamma * (double)step, -options->power);
    case SCHEDULE_POLY:
        return pow(1 - decay_progress(length, step), options->power);
    case SCHEDULE_COSINE:
        return (1 + cos(M_PI * decay_progress(length, step))) / 2;
    case SCHEDULE_LINEAR:
        return 1 - decay_progress(length, step);
    }
    return 1;
}

double optimizer_rate(const TrainOptions *options, RunLength length, uint64_t step) {
    const double warmup = options->warmup.count > 0 ? fmin(span_times(options->warmup, length, step + 1), 1) : 1;
    return options->learning_rate * warmup * schedule_factor(options, length, step);
}

// The share of the next step's weights in the average; 0 if they do not enter it.
static double average_weight(const TrainOptions *options, RunLength length, const RunState *state) {
    const uint64_t done = state->step + 1;
    if (options->average == AVERAGE_NONE || done < span_steps(options->average_start, length) ||
        !span_falls_on(options->average_every, length, done))
        return 0;
    const double count = (double)state->average_count;
    if (options->average == AVERAGE_EMA)
        return fmax(1 - options->average_decay, 9 / (count + 9)); // a young average forgets the random start quickly
    return 1 / (1 + (options->average_limit ? fmin(count, (double)options->average_limit) : count));
}

static bool is_adam(const TrainOptions *options) {
    return options->optimizer == OPTIMIZER_ADAM || options->optimizer == OPTIMIZER_ADAMW;
}

StepState optimizer_step_state(const TrainOptions *options, RunLength length, const RunState *state) {
    const bool adam = is_adam(options);
    const double updates = (double)(state->updates + 1);
    const double correction1 = adam ? 1 / (1 - pow(options->beta1, updates)) : 1;
    const double correction2 = adam ? 1 / (1 - pow(options->beta2, updates)) : 1;
    // Caffe divides by sqrt(correction2) · (sqrt(b) + epsilon).
    const double epsilon = options->epsilon * (options->update_style == STYLE_CAFFE ? sqrt(correction2) : 1);
    return (StepState){.step = state->step,
                       .learning_rate = (float)optimizer_rate(options, length, state->step),
                       .momentum = (float)(adam ? options->beta1 : options->momentum),
                       .epsilon = (float)epsilon,
                       .correction1 = (float)correction1,
                       .correction2 = (float)correction2,
                       .average_weight = (float)average_weight(options, length, state)};
}

PlanRequest optimizer_plan_request(const TrainOptions *options) {
    return (PlanRequest){.micro_batches = options->micro_batches,
                         .optimizer_blocks = options->optimizer == OPTIMIZER_SGD ? 1 : 2,
                         .average = options->average != AVERAGE_NONE};
}

static UpdateRule update_rule(const TrainOptions *options) {
    static const UpdateRule rules[] = {[OPTIMIZER_SGD] = UPDATE_SGD,
                                       [OPTIMIZER_ADAM] = UPDATE_ADAM,
                                       [OPTIMIZER_ADAMW] = UPDATE_ADAMW,
                                       [OPTIMIZER_RMSPROP] = UPDATE_RMSPROP};
    const UpdateRule rule = rules[options->optimizer];
    return rule == UPDATE_SGD && options->update_style == STYLE_CAFFE ? UPDATE_SGD_CAFFE : rule;
}

UpdateOp optimizer_update(const TrainOptions *options, const Plan *plan) {
    return (UpdateOp){.rule = update_rule(options),
                      .nesterov = options->nesterov && options->optimizer == OPTIMIZER_SGD,
                      .weight_decay = (float)options->weight_decay,
                      .beta2 = (float)options->beta2,
                      .clip_norm = (float)options->clip_norm,
                      .segments = plan->segments,
                      .segment_count = plan->net->segment_count,
                      .count = plan->net->trainable_floats,
                      .gradients = plan->blocks[BLOCK_GRADIENTS],
                      .weights = plan->blocks[BLOCK_WEIGHTS],
                      .a = plan->blocks[BLOCK_STATE_A],
                      .b = plan->blocks[BLOCK_STATE_B],
                      .narrow_weights = plan->narrow_weights};
}

// States that mean different things have different names, so that none is resumed under the wrong rule.
BlockNames optimizer_block_names(const TrainOptions *options) {
    static const char *const states[][2] = {
        [UPDATE_SGD] = {"optimizer.momentum_buffer.", NULL},
        [UPDATE_SGD_CAFFE] = {"optimizer.history.", NULL},
        [UPDATE_ADAM] = {"optimizer.exp_avg.", "optimizer.exp_avg_sq."},
        [UPDATE_ADAMW] = {"optimizer.exp_avg.", "optimizer.exp_avg_sq."},
        [UPDATE_RMSPROP] = {"optimizer.velocity.", "optimizer.square_avg."},
    };
    const UpdateRule rule = update_rule(options);
    return (BlockNames){{[BLOCK_WEIGHTS] = "",
                         [BLOCK_STATE_A] = states[rule][0],
                         [BLOCK_STATE_B] = states[rule][1],
                         [BLOCK_AVERAGE] = options->average != AVERAGE_NONE ? AVERAGE_PREFIX : NULL}};
}
