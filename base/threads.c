#include "base/threads.h"

#include <signal.h>
#include <string.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, Error *error) {
    static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < LENGTH(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    const int cause = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !cause || fail_machine(error, "cannot start a thread: %s; lower --threads", strerror(cause));
}

typedef struct {
    const OrderedWork *work;
    pthread_mutex_t lock;
    pthread_cond_t turned;
    size_t threads, taken, used;
    bool stopped;
} Queue;

static void *work_through(void *argument) {
    Queue *const queue = argument;
    const OrderedWork *const work = queue->work;
    pthread_mutex_lock(&queue->lock);
    const size_t thread = queue->threads++;
    while (!queue->stopped && queue->taken < work->count) {
        const size_t item = queue->taken++;
        pthread_mutex_unlock(&queue->lock);
        work->make(work->context, thread, item);
        pthread_mutex_lock(&queue->lock);
        while (!queue->stopped && queue->used != item)
            pthread_cond_wait(&queue->turned, &queue->lock);
        queue->stopped = queue->stopped || (work->use && !work->use(work->context, thread, item));
        queue->used++;
        pthread_cond_broadcast(&queue->turned);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

void run_in_order(const OrderedWork *work) {
    Queue queue = {.work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .turned = PTHREAD_COND_INITIALIZER};
    pthread_t others[MAX_DATA_THREADS];
    const size_t wanted = min_size(min_size(work->threads, work->count), MAX_DATA_THREADS);
    size_t started = 0;
    Error ignored; // fewer threads give the same result
    while (started + 1 < wanted && thread_start(&others[started], work_through, &queue, &ignored))
        started++;
    work_through(&queue);
    for (size_t i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    pthread_cond_destroy(&queue.turned);
    pthread_mutex_destroy(&queue.lock);
}
