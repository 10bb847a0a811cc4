// Fits both phases of a plan under the request's limit, and has their algorithms tuned and tried.
#pragma once

#include "plan/state.h"

// Plan.memory has all but the arena, which this adds. A GPU's libraries take memory as their algorithms first run:
// what the device's overhead grows beyond `*overhead` comes off the request's limit, and both are brought up to date.
bool plan_decide(Plan *plan, PlanRequest *request, size_t *overhead, Error *error);
