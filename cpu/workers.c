// Each thread starts on its own run of tasks, which keeps data in its cache from one operation to the next, and then
// takes what the others have left. Unlike an OpenMP barrier, a job never waits for a thread that has not turned up, so
// sharing the cores with the loader or another program costs only the time that they take.
#include "cpu/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { CACHE_LINE = 64, SPINS_BEFORE_YIELDING = 256, SPINS_BEFORE_SLEEPING = 2048 };

typedef struct {
    alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
    pthread_t thread;
    Workers *workers;
} Worker;

struct Workers {
    Worker *each;
    size_t threads;
    Task task;
    const void *context;
    uint64_t jobs;
    atomic_uint_fast64_t open_job; // the number of the job that threads may join, or 0
    atomic_size_t inside, asleep;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

// Denormal operands cost a hundred cycles each on many processors, and decaying momentum is full of them.
#if defined(__x86_64__)
static const uint64_t FLUSH_DENORMALS = 0x8040;
static uint64_t float_mode(void) {
    return _mm_getcsr();
}
static void set_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
static const uint64_t FLUSH_DENORMALS = 1U << 24;
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
static const uint64_t FLUSH_DENORMALS = 0;
static uint64_t float_mode(void) {
    return 0;
}
static void set_float_mode(uint64_t mode) {
    (void)mode;
}
#endif

static void relax(size_t spins) {
    if (spins >= SPINS_BEFORE_YIELDING)
        sched_yield();
#ifdef __x86_64__
    _mm_pause();
#endif
}

static void take_tasks(Workers *workers, size_t thread) {
    for (size_t i = 0; i < workers->threads; i++) {
        Worker *owner = &workers->each[(thread + i) % workers->threads];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            const size_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (task < owner->end)
                workers->task(workers->context, task, thread);
        }
    }
}

static bool has_news(Workers *workers, uint64_t last_job) {
    const uint64_t job = workers->open_job;
    return (job != 0 && job != last_job) || workers->stopping;
}

static void await_news(Workers *workers, uint64_t last_job) {
    for (size_t spins = 0; !has_news(workers, last_job); spins++) {
        relax(spins);
        if (spins == SPINS_BEFORE_SLEEPING) {
            pthread_mutex_lock(&workers->lock);
            workers->asleep++;
            if (!has_news(workers, last_job))
                pthread_cond_wait(&workers->wake, &workers->lock);
            workers->asleep--;
            pthread_mutex_unlock(&workers->lock);
            spins = 0;
        }
    }
}

static void *work(void *argument) {
    const Worker *self = argument;
    Workers *workers = self->workers;
    set_float_mode(float_mode() | FLUSH_DENORMALS);
    for (uint64_t last_job = 0; !workers->stopping; await_news(workers, last_job)) {
        workers->inside++; // before looking, so that a job seen open stays valid
        const uint64_t job = workers->open_job;
        if (job != 0) {
            take_tasks(workers, (size_t)(self - workers->each));
            last_job = job;
        }
        workers->inside--;
    }
    return NULL;
}

static void wake_all(Workers *workers) {
    pthread_mutex_lock(&workers->lock);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->lock);
}

static void share(Workers *workers, size_t count, Task task, const void *context) {
    workers->task = task;
    workers->context = context;
    for (size_t i = 0; i < workers->threads; i++) {
        atomic_store_explicit(&workers->each[i].next, count * i / workers->threads, memory_order_relaxed);
        workers->each[i].end = count * (i + 1) / workers->threads;
    }
    workers->open_job = ++workers->jobs;
    if (workers->asleep)
        wake_all(workers);
    take_tasks(workers, 0);
    workers->open_job = 0;
    for (size_t spins = 0; workers->inside; spins++)
        relax(spins);
}

void workers_run(Workers *workers, size_t count, Task task, const void *context) {
    const uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    if (count == 1)
        task(context, 0, 0);
    else
        share(workers, count, task, context);
    set_float_mode(mode);
}

Workers *workers_start(size_t threads, Error *error) {
    Workers *workers = malloc(sizeof *workers);
    Worker *each = aligned_alloc(CACHE_LINE, threads * sizeof *each);
    if (!workers || !each) {
        free(workers);
        free(each);
        (void)fail_memory(error);
        return NULL;
    }
    *workers =
        (Workers){.each = each, .threads = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

    // Signals are for the main thread.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = 0;
    while (workers->threads < threads && !failure) {
        Worker *worker = &each[workers->threads];
        worker->workers = workers;
        failure = pthread_create(&worker->thread, NULL, work, worker);
        workers->threads += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        error_set(error, STATUS_MACHINE,
                  "cannot start %zu threads: %s; lower --threads, or raise `ulimit -u` or `ulimit -v`", threads,
                  strerror(failure));
        workers_stop(workers);
        return NULL;
    }
    return workers;
}

void workers_stop(Workers *workers) {
    workers->stopping = true;
    wake_all(workers);
    for (size_t i = 1; i < workers->threads; i++)
        pthread_join(workers->each[i].thread, NULL);
    free(workers->each);
    free(workers);
}
