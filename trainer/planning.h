// How many micro-batches a training batch may be cut into, and the agreement of all ranks on one number.
#pragma once

#include "trainer/session.h"

// As session_plan, for this rank's `share` of a training batch's records.
bool batch_split_plan(Session *session, PlanRequest plan, size_t share, size_t host_bytes, Error *error);
