// `balance`: a round in which every class comes equally often.
#pragma once

#include "data/loader/slot_filler.h"

// Replaces the round's shuffled order by one of the same length. No record comes again before all others of its class
// have come. `labels` are the source's, by number. False if memory ran out.
bool balance_order(const Source *source, const Pipeline *pipeline, const int32_t *labels, uint64_t key,
                   OrderedRound *ordered);
