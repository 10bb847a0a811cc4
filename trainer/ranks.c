#include "trainer/ranks.h"

#ifdef CTRAIN_MPI
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const bool ranks_have_mpi = true;
#else
const bool ranks_have_mpi = false;
#endif

static Ranks self = {.count = 1, .local_count = 1, .core_sharers = 1};

const Ranks *ranks(void) {
    return &self;
}

#ifndef CTRAIN_MPI

bool ranks_join(size_t launched, double timeout, Error *error) {
    (void)timeout;
    return launched == 1 || fail_input(error,
                                       "started as one of %zu ranks, but this build has no MPI and each would work "
                                       "alone; build with `make MPI=1`, or start one process",
                                       launched);
}

bool ranks_claim_failure(Error *error) {
    (void)error;
    return true;
}

void ranks_finish(int status) {
    (void)status;
}

void ranks_abort(Error *error) {
    (void)error;
}

void ranks_reduce(Reduction reduction, void *values, size_t count) {
    (void)reduction, (void)values, (void)count;
}

void ranks_broadcast(void *bytes, size_t size) {
    (void)bytes, (void)size;
}

#else

enum {
    PIECE = 1 << 20, // elements in one collective: bounds MPI's own buffers, and fits an int
    ROLL_CALL_SECONDS = 3,
    SHARED_FAILURE_SECONDS = 3,
    SPIN_SECONDS = 5, // of a wait, before it starts to sleep
};

typedef char HostName[64];

static double timeout_seconds;
static HostName *hosts;       // of each rank
static MPI_Comm side_channel; // for roll calls and failures, which come out of order
static bool failed_alone;

// The sender of the next roll-call message, or -1.
static int take_roll_call(void) {
    int waiting = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, side_channel, &waiting, &status);
    if (!waiting)
        return -1;
    MPI_Recv(NULL, 0, MPI_BYTE, status.MPI_SOURCE, 0, side_channel, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}

// A roll call: each waiting rank sends to all others. Silent ranks have stalled, and the lowest of the rest reports
// them.
static void end_stalled_job(int caller) {
    bool *present = calloc(self.count, sizeof *present);
    for (size_t rank = 0; rank < self.count; rank++) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_BYTE, (int)rank, 0, side_channel, &request);
        MPI_Request_free(&request);
    }
    for (const double end = clock_seconds() + ROLL_CALL_SECONDS; clock_seconds() < end; caller = take_roll_call()) {
        if (caller < 0)
            usleep(1000);
        else if (present)
            present[caller] = true;
    }
    for (size_t rank = 0; present && rank < self.index; rank++)
        if (present[rank])
            sleep(ROLL_CALL_SECONDS); // time for that rank to speak and end the job
    log_progress_end();
    for (size_t rank = 0; present && rank < self.count; rank++)
        if (!present[rank])
            fprintf(stderr, "ctrain: error: rank %zu on %s has stalled\n", rank, hosts ? hosts[rank] : "its host");
    fprintf(stderr,
            "ctrain: error: the ranks waited %g s for each other; check the machines and the network and then "
            "--resume, or raise --rank-timeout\n",
            timeout_seconds);
    free(present);
    MPI_Abort(MPI_COMM_WORLD, STATUS_MACHINE);
}

// MPI moves data only while it is being called, so a wait must poll.
static bool completes_within(MPI_Request *request, double seconds) {
    const double start = clock_seconds();
    for (;;) {
        int done = 0;
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        const double waited = clock_seconds() - start;
        if (done || waited > seconds)
            return done;
        const int caller = take_roll_call();
        if (caller >= 0)
            end_stalled_job(caller);
        if (waited < SPIN_SECONDS)
            sched_yield();
        else
            usleep(100);
    }
}

static void complete(MPI_Request *request) {
    if (!completes_within(request, timeout_seconds))
        end_stalled_job(-1);
}

void ranks_reduce(Reduction reduction, void *values, size_t count) {
    if (self.count == 1)
        return;
    const bool doubles = reduction == REDUCE_SUM_DOUBLES || reduction == REDUCE_MAX_DOUBLES;
    MPI_Datatype narrow = reduction == REDUCE_SUM_FLOATS ? MPI_FLOAT : MPI_UINT32_T;
    for (size_t first = 0; first < count; first += PIECE) {
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, (char *)values + first * (doubles ? sizeof(double) : sizeof(float)),
                       (int)min_size(PIECE, count - first), doubles ? MPI_DOUBLE : narrow,
                       reduction == REDUCE_MAX_DOUBLES ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD, &request);
        complete(&request);
    }
}

void ranks_broadcast(void *bytes, size_t size) {
    for (size_t first = 0; self.count > 1 && first < size; first += PIECE) {
        MPI_Request request;
        MPI_Ibcast((char *)bytes + first, (int)min_size(PIECE, size - first), MPI_BYTE, 0, MPI_COMM_WORLD, &request);
        complete(&request);
    }
}

static bool meet_neighbours(Error *error) {
    MPI_Comm machine;
    int index = 0;
    int count = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &index);
    MPI_Comm_size(machine, &count);
    self.local_index = (size_t)index;
    self.local_count = (size_t)count;

    cpu_set_t *cores = calloc(self.local_count, sizeof *cores);
    if (!cores)
        return fail_memory(error);
    sched_getaffinity(0, sizeof *cores, &cores[index]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, cores, sizeof *cores, MPI_BYTE, machine);
    for (int other = 0; other < count; other++) {
        cpu_set_t both;
        CPU_AND(&both, &cores[index], &cores[other]);
        self.core_sharers += other != index && CPU_COUNT(&both) > 0;
    }
    free(cores);
    MPI_Comm_free(&machine);
    return true;
}

bool ranks_join(size_t launched, double timeout, Error *error) {
    if (launched == 1 && !getenv("OMPI_COMM_WORLD_SIZE"))
        return true; // a lone task of srun needs no MPI, and may have no means to start it
    int threading = 0;
    int index = 0;
    int count = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &index);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Comm_dup(MPI_COMM_WORLD, &side_channel);
    self.joined = true;
    self.index = (size_t)index;
    self.count = (size_t)count;
    timeout_seconds = timeout;
    if (threading < MPI_THREAD_FUNNELED)
        return fail_machine(error, "this MPI library allows no threads beside the one that calls it, and ctrain has "
                                   "several; use one that grants MPI_THREAD_FUNNELED");
    if (self.count != launched)
        return fail_input(error,
                          "the launcher started %zu ranks, but MPI sees %zu; use `srun --mpi=pmix`, or the mpirun of "
                          "the MPI that ctrain was built with",
                          launched, self.count);

    hosts = calloc(self.count, sizeof *hosts);
    if (!hosts)
        return fail_memory(error);
    gethostname(hosts[index], sizeof *hosts - 1);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, hosts, sizeof *hosts, MPI_BYTE, MPI_COMM_WORLD);
    return meet_neighbours(error);
}

static void name_this_rank(Error *error) {
    error_prefix(error, "rank %zu on %s", self.index, hosts ? hosts[self.index] : "its host");
}

bool ranks_claim_failure(Error *error) {
    if (self.count == 1)
        return true;
    // All ranks have the same message only if the maxima of its hash and of the complement equal this rank's values.
    static uint64_t hashes[2]; // outlives a collective that is never completed
    const uint64_t hash = random_key(0, error->message);
    hashes[0] = hash;
    hashes[1] = ~hash;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, hashes, 2, MPI_UINT64_T, MPI_MAX, side_channel, &request);
    failed_alone = !completes_within(&request, SHARED_FAILURE_SECONDS);
    if (!failed_alone && hashes[0] == hash && hashes[1] == ~hash)
        return ranks_is_first();
    name_this_rank(error);
    return true;
}

void ranks_abort(Error *error) {
    log_progress_end();
    name_this_rank(error);
    log_error(error);
    MPI_Abort(MPI_COMM_WORLD, (int)error->status);
}

void ranks_finish(int status) {
    if (!self.joined)
        return;
    if (failed_alone)
        MPI_Abort(MPI_COMM_WORLD, status);
    if (status == STATUS_OK || status > STATUS_DIVERGED)
        ranks_any(false); // unlike MPI_Finalize, notices a rank that stalls at the very end
    MPI_Comm_free(&side_channel);
    MPI_Finalize();
    free(hosts);
}

#endif
