// NCCL's sum between processes of one machine, through a mapped file that the group's id names.
#include "gpu/libraries.h"
#include "test/gpu/stand_in/stand_in.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROTOTYPE(Result, name, ...) Result name(__VA_ARGS__);
NCCL_FUNCTIONS(PROTOTYPE)

static size_t recordings; // of a sum, by this rank; NCCL needs all ranks to make each

enum { CHUNK = 1 << 18, FLOAT32 = 7, SUM = 0 };

typedef struct {
    atomic_bool ready;
    pthread_barrier_t barrier;
    size_t count;
    size_t recordings;
    bool recorded;
    float sums[CHUNK];
} Shared;

typedef struct {
    Shared *shared;
    int rank, ranks;
} Group;

typedef struct {
    Group group;
    float *values;
    size_t count;
    bool recorded; // in a graph
} Sum;

int ncclGetVersion(int *version) {
    *version = 20900;
    return 0;
}

const char *ncclGetErrorString(int result) {
    return "planted fault";
}

int ncclGetUniqueId(GpuGroupId *id) {
    const char *folder = getenv("TMPDIR");
    snprintf(id->bytes, sizeof id->bytes, "%s/stand-in-XXXXXX", folder ? folder : "/tmp");
    const int file = mkstemp(id->bytes);
    REQUIRE(file >= 0 && ftruncate(file, sizeof(Shared)) == 0);
    return close(file);
}

int ncclCommInitRank(void **group, int ranks, GpuGroupId id, int rank) {
    if (is_faulty(__func__))
        return 1;
    const int file = open(id.bytes, O_RDWR);
    Shared *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    Group *own = malloc(sizeof *own);
    REQUIRE(has_context() && rank < ranks && shared != MAP_FAILED && own);
    close(file);
    if (rank == 0) {
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&shared->barrier, &attributes, (unsigned)ranks);
        shared->ready = true;
    }
    while (!shared->ready)
        usleep(1000);
    pthread_barrier_wait(&shared->barrier);
    unlink(id.bytes);
    stop_deferring();
    *own = (Group){shared, rank, ranks};
    *group = own;
    return 0;
}

int ncclCommGetAsyncError(void *group, int *result) {
    *result = is_faulty(__func__);
    return 0;
}

static int leave(void *group) {
    munmap(((Group *)group)->shared, sizeof(Shared));
    free(group);
    return 0;
}

int ncclCommAbort(void *group) {
    counters.aborts++;
    return leave(group);
}

int ncclCommDestroy(void *group) {
    REQUIRE(is_idle());
    return leave(group);
}

// The ranks add their chunk in turn, and then all read the sum.
static void run_sum(const void *data) {
    const Sum *sum = data;
    Shared *shared = sum->group.shared;
    for (size_t first = 0; first < sum->count; first += CHUNK) {
        const size_t count = min_size(CHUNK, sum->count - first);
        for (int turn = 0; turn < sum->group.ranks; turn++) {
            for (size_t i = 0; turn == sum->group.rank && i < count; i++)
                shared->sums[i] = (turn ? shared->sums[i] : 0.0F) + sum->values[first + i];
            if (sum->group.rank == 0 && turn == 0) {
                shared->count = sum->count;
                shared->recorded = sum->recorded;
                shared->recordings = recordings;
            }
            pthread_barrier_wait(&shared->barrier);
        }
        REQUIRE(shared->count == sum->count && shared->recorded == sum->recorded && shared->recordings == recordings);
        memcpy(sum->values + first, shared->sums, count * sizeof(float));
        pthread_barrier_wait(&shared->barrier);
    }
    counters.all_reduces++;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, void *group, CUstream stream) {
    REQUIRE(from == to && type == FLOAT32 && op == SUM && is_device_memory(to, count * sizeof(float)));
    recordings += is_capturing();
    enqueue(stream, (Call){"nccl_sum", 2 * count * sizeof(float), run_sum},
            &(Sum){*(Group *)group, to, count, is_capturing()}, sizeof(Sum));
    return is_capturing() ? 0 : (int)cuStreamSynchronize(stream);
}
