#include "trainer/planning.h"

#include "base/log.h"
#include "trainer/config_changes.h"
#include "trainer/ranks.h"

// With fewer records, a batch norm's statistics are too noisy to train on.
enum { LEAST_NORM_RECORDS = 8 };

// Whether a resumed run has its checkpoint's batch, and has not been given or relieved of `micro_batches`.
static bool has_same_batch(const Session *session) {
    const ConfigSection *before = config_section(&session->stored, "train");
    const ConfigSection *now = config_section(&session->config, "train");
    return config_same_value(before, now, "batch_size") && config_same_value(before, now, "micro_batches");
}

// Batch norm sees one micro-batch at a time, so there the split is part of the result, and memory has only so much say.
// All ranks get the same bounds.
static void bound_split(const Session *session, PlanRequest *plan) {
    if (!plan->train || !session->net.has_batch_statistics || !session->flags->command->checks_config)
        return;
    const size_t batch = session->train.batch_size, smallest_share = batch / ranks()->count;
    const size_t kept = min_size(plan_choices_split(plan->choices, divide_up(batch, ranks()->count)), smallest_share);
    const bool keeps = kept && has_same_batch(session);
    plan->split = keeps ? (SplitBounds){kept, kept, "batch norm would then see fewer records than in the run so far"}
                        : (SplitBounds){.most = max_size(smallest_share / LEAST_NORM_RECORDS, 1),
                                        .reason = "batch norm learns badly from fewer than 8 records"};
}

// Ranks differ in their memory, and all take the finest split that any of them needs.
bool batch_split_plan(Session *session, PlanRequest plan, size_t share, size_t host_bytes, Error *error) {
    plan.micro_batches = min_size(plan.micro_batches, share);
    bound_split(session, &plan);
    while (session_plan(session, plan, host_bytes, error)) {
        const size_t own = session->plan->micro_batches[PHASE_TRAIN];
        plan.split.least = (size_t)ranks_max((double)own);
        if (plan.micro_batches || !ranks_any(own < min_size(plan.split.least, share)))
            return true;
        log_info("A rank needs %zu micro-batches, so all plan again for that many", plan.split.least);
        plan_free(session->plan);
        session->plan = NULL;
    }
    return false;
}
