#include "cpu/blas.h"

#include <cblas.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// OpenBLAS's pool of buffers (driver/others/memory.c), which it exports but does not declare. A freed one stays mapped.
void *blas_memory_alloc(int unused);
void blas_memory_free(void *buffer);

enum {
    BUFFER_BYTES = 129 << 20, // BUFFER_SIZE on x86-64, which is the largest, and its guard
    LEAST_POOL = 48,          // the pool holds twice MAX_THREADS buffers, and at least 50
    MOST_CALLERS = 256,
    ROOM_PER_BUFFER = 4, // under a limit, buffers get a quarter of the address space that is left
};

static cpu_set_t own_cores;
static bool knows_own_cores;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t vacancy = PTHREAD_COND_INITIALIZER;
static size_t buffers, callers;

static bool can_map(size_t bytes) {
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

// The OpenMP build's constructor maps a buffer for each of these, whatever the process's affinity.
static size_t openmp_threads(char *const *environment) {
    static const char name[] = "OMP_NUM_THREADS=";
    const long cores = sysconf(_SC_NPROCESSORS_CONF);
    for (; *environment; environment++) {
        const long asked =
            strncmp(*environment, name, strlen(name)) ? 0 : strtol(*environment + strlen(name), NULL, 10);
        if (asked > 0 && asked < cores)
            return (size_t)asked;
    }
    return (size_t)cores;
}

const char *blas_before_loading(char *const *environment) {
    knows_own_cores = sched_getaffinity(0, sizeof own_cores, &own_cores) == 0;
    // The pthread build starts a thread, with a buffer, for each further core that it finds the process allowed on.
    const int core = sched_getcpu();
    if (openblas_get_parallel() == OPENBLAS_THREAD && knows_own_cores && core >= 0) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    if (openblas_get_parallel() != OPENBLAS_OPENMP || can_map(openmp_threads(environment) * BUFFER_BYTES))
        return NULL;
    return "OpenBLAS's OpenMP build needs 128 MiB of address space for each core, which `ulimit -v` or `ulimit -d` "
           "does not leave; set OMP_NUM_THREADS=1, raise the limit, or install its pthread build";
}

// This also undoes OMP_PROC_BIND, by which the OpenMP runtime holds the main thread, and so all of ours, to one core.
void blas_after_loading(void) {
    if (knows_own_cores)
        sched_setaffinity(0, sizeof own_cores, &own_cores);
}

// That build hands out its buffers without a lock, so two calls at once may get the same one.
bool blas_is_serial(void) {
    return openblas_get_parallel() == OPENBLAS_SEQUENTIAL;
}

const char *blas_description(void) {
    return openblas_get_config();
}

static size_t most_callers(void) {
    static const char label[] = "MAX_THREADS=";
    if (blas_is_serial())
        return 1;
    const char *found = strstr(blas_description(), label);
    return min_size(max_size(found ? strtoul(found + strlen(label), NULL, 10) : 0, LEAST_POOL), MOST_CALLERS);
}

bool blas_prepare(size_t threads) {
    pthread_mutex_lock(&lock);
    openblas_set_num_threads(1);
    size_t wanted = min_size(threads, most_callers());
    while (wanted > buffers && !can_map(wanted * ROOM_PER_BUFFER * BUFFER_BYTES))
        wanted--;
    if (wanted > buffers) {
        void *held[MOST_CALLERS];
        for (size_t i = 0; i < wanted; i++)
            held[i] = blas_memory_alloc(0);
        for (size_t i = 0; i < wanted; i++)
            blas_memory_free(held[i]);
        buffers = wanted;
    }
    const bool usable = buffers > 0;
    pthread_mutex_unlock(&lock);
    return usable;
}

void blas_enter(void) {
    static _Thread_local bool computes_alone; // in the OpenMP build, each calling thread has its own number of threads
    pthread_mutex_lock(&lock);
    if (!computes_alone && openblas_get_parallel() == OPENBLAS_OPENMP)
        openblas_set_num_threads(1);
    computes_alone = true;
    while (callers == buffers)
        pthread_cond_wait(&vacancy, &lock);
    callers++;
    pthread_mutex_unlock(&lock);
}

void blas_leave(void) {
    pthread_mutex_lock(&lock);
    callers--;
    pthread_cond_signal(&vacancy);
    pthread_mutex_unlock(&lock);
}
