// What the [train] options mean for the update of one step, and for the state that it keeps.
#pragma once

#include "trainer/checkpoint.h"
#include "trainer/run_length.h"

// The scalars of the next step, without those that depend on its batch.
StepState optimizer_step_state(const TrainOptions *options, RunLength length, const RunState *state);
// The same outside a run: at this rate, whatever the schedule, after so many steps.
StepState optimizer_step_state_at(const TrainOptions *options, double rate, uint64_t steps);

// What a plan must hold for training with these options.
PlanRequest optimizer_plan_request(const TrainOptions *options);
// `state` and `squared_norm` are left for the caller.
UpdateOp optimizer_update(const TrainOptions *options, const Plan *plan);
BlockNames optimizer_block_names(const TrainOptions *options);
