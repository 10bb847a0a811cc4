// A short run in which the learning rate rises at every step. It writes nothing.
#pragma once

#include "trainer/rate_curve.h"
#include "trainer/runner.h"

// The runner holds the starting weights. Adds points to the curve, which has room for the planned ones, until the loss
// diverges.
bool rate_sweep(Runner *runner, RateCurve *curve, Error *error);
