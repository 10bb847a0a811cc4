// Settings of [train] that would run without an error and ruin the result.
#pragma once

#include "trainer/run_length.h"
#include "trainer/session.h"

// `length.records` may be 0; what is counted in epochs then goes unjudged.
bool mistakes_in_schedule(const Session *session, RunLength length, Error *error);
