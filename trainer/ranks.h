// The processes of one run under mpirun or srun. A process on its own is rank 0 of 1, and its collectives do nothing.
// All ranks make the same collective calls in the same order. One that waits too long ends the job, naming the ranks
// that did not come.
#pragma once

#include "base/common.h"
#include "base/error.h"

typedef struct {
    bool joined; // through MPI, even if alone
    size_t index, count;
    size_t local_index, local_count; // among those on this machine
    size_t core_sharers;             // ranks that may run on this one's cores, itself included
} Ranks;

const Ranks *ranks(void);

static inline bool ranks_is_first(void) {
    return ranks()->index == 0;
}

// This rank's records of a batch. Shares differ by one at most.
typedef struct {
    size_t first, count;
} Share;

static inline Share ranks_share(size_t batch_size) {
    const size_t each = batch_size / ranks()->count;
    const size_t rest = batch_size % ranks()->count;
    const size_t index = ranks()->index;
    return (Share){.first = index * each + min_size(index, rest), .count = each + (index < rest)};
}

extern const bool ranks_have_mpi; // in this build

// Joins the `launched` processes that a launcher started. A collective may take up to `timeout` seconds.
bool ranks_join(size_t launched, double timeout, Error *error);
// Whether this process should print its failure: rank 0 for one that all share, or else each rank that failed, whose
// name then opens the message.
bool ranks_claim_failure(Error *error);
// After a failure that not all share, this ends the whole job with the status and does not return.
void ranks_finish(int status);
// For one of several ranks that cannot go on while the others wait for it outside MPI: prints the failure, and ends
// the whole job with its status.
void ranks_abort(Error *error);

// Collectives, in place and on host memory.
typedef enum { REDUCE_SUM_FLOATS, REDUCE_SUM_DOUBLES, REDUCE_SUM_COUNTS, REDUCE_MAX_DOUBLES } Reduction;
void ranks_reduce(Reduction reduction, void *values, size_t count); // COUNTS are uint32_t
void ranks_broadcast(void *bytes, size_t size);                     // from rank 0

static inline double ranks_max(double value) {
    ranks_reduce(REDUCE_MAX_DOUBLES, &value, 1);
    return value;
}

static inline bool ranks_any(bool condition) {
    return ranks_max(condition) > 0;
}
