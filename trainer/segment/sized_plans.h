// Plans of one net for inputs of other sizes. They borrow the weights of the run's own plan, and take turns in one
// piece of memory: that plan's arena, or a larger one where the cap allows.
#pragma once

#include "plan/plan.h"
#include "trainer/segment/sizes.h"

enum { KEPT_PLANS = 32 };

typedef struct {
    Net net;
    BatchLayout layout; // a batch lies at Plan.reserved
    Plan *plan;
} SizedPlan;

// Set the first four members, and zero the rest.
typedef struct {
    NetSizes *sizes;
    Plan *lender;
    const size_t *outputs; // as in PlanRequest; they outlive this
    size_t output_count;
    SizedPlan *kept[KEPT_PLANS]; // the last one used comes first
    size_t count;
    void *extra;
    size_t extra_bytes;
} SizedPlans;

// A plan, ready to run until the next call, for batches of so many records. It may take the lender's arena, or else
// `spare` bytes. NULL on failure, as when it does not fit.
SizedPlan *sized_plans_get(SizedPlans *plans, const DataFormat *format, size_t capacity, size_t spare, Error *error);
// Gives back the memory beyond the lender's.
void sized_plans_rest(SizedPlans *plans);
void sized_plans_free(SizedPlans *plans);
