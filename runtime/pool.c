/* The pthread pool. Layers follow one another within microseconds, so a waiting thread spins briefly before it sleeps.
 * Thread t always takes the tasks t, t + threads, ..., so its share of a layer's output stays in its cache. */
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "nncc_model.h"

enum { CACHE_LINE = 64, SPINS = 1 << 14, SPINS_PER_YIELD = 1 << 10 };

/* A counter that one thread advances and one other waits for. */
typedef struct Signal {
    alignas(CACHE_LINE) atomic_uint value;
    atomic_int sleeping;
    /* The work that goes with the signal, in the same cache line. No task means stop. */
    void (*task)(void *context, int index);
    void *context;
    int count;
    pthread_cond_t wake; /* its own, so that workers with no task sleep on */
} Signal;

typedef struct Worker {
    Signal started, finished;
    struct Pool *pool;
    int number;
    pthread_t thread;
} Worker;

typedef struct Pool {
    nncc_pool interface;
    pthread_mutex_t busy, lock;
    int threads;
    Worker *workers; /* the first is unused: it stands for the caller */
} Pool;

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void await(Pool *pool, Signal *signal, unsigned value)
{
    for (int spin = 1; spin <= SPINS; spin++) {
        if (atomic_load_explicit(&signal->value, memory_order_acquire) == value)
            return;
        if (spin % SPINS_PER_YIELD == 0)
            sched_yield(); /* the thread that we wait for may need this core */
        relax();
    }
    pthread_mutex_lock(&pool->lock);
    atomic_store(&signal->sleeping, 1);
    while (atomic_load(&signal->value) != value)
        pthread_cond_wait(&signal->wake, &pool->lock);
    atomic_store(&signal->sleeping, 0);
    pthread_mutex_unlock(&pool->lock);
}

static void advance(Pool *pool, Signal *signal)
{
    atomic_fetch_add(&signal->value, 1);
    if (!atomic_load(&signal->sleeping))
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_signal(&signal->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument)
{
    Worker *worker = argument;
    Signal *job = &worker->started;
    int threads = worker->pool->threads;
    for (unsigned round = 1;; round++) {
        await(worker->pool, job, round);
        if (!job->task)
            return NULL;
        for (int i = worker->number; i < job->count; i += threads)
            job->task(job->context, i);
        advance(worker->pool, &worker->finished);
    }
}

static void start(Worker *worker, void (*task)(void *, int), void *context, int count)
{
    worker->started.task = task;
    worker->started.context = context;
    worker->started.count = count;
    advance(worker->pool, &worker->started);
}

static void parallel_for(nncc_pool *interface, void (*task)(void *, int), void *context, int count)
{
    Pool *pool = (Pool *)interface;
    int needed = count < pool->threads ? count : pool->threads;
    pthread_mutex_lock(&pool->busy);
    for (int t = 1; t < needed; t++)
        start(&pool->workers[t], task, context, count);
    for (int i = 0; i < count; i += pool->threads)
        task(context, i);
    for (int t = 1; t < needed; t++)
        await(pool, &pool->workers[t].finished, atomic_load(&pool->workers[t].started.value));
    pthread_mutex_unlock(&pool->busy);
}

static void stop(Pool *pool, int started)
{
    for (int t = 1; t < started; t++) {
        start(&pool->workers[t], NULL, NULL, 0);
        pthread_join(pool->workers[t].thread, NULL);
    }
    for (int t = 1; t < pool->threads; t++) {
        pthread_cond_destroy(&pool->workers[t].started.wake);
        pthread_cond_destroy(&pool->workers[t].finished.wake);
    }
    pthread_mutex_destroy(&pool->lock);
    pthread_mutex_destroy(&pool->busy);
    free(pool->workers);
    free(pool);
}

nncc_pool *nncc_pool_create(int threads)
{
    Pool *pool = threads >= 1 ? calloc(1, sizeof *pool) : NULL;
    Worker *workers = pool ? aligned_alloc(CACHE_LINE, (size_t)threads * sizeof *workers) : NULL;
    if (!workers) {
        free(pool);
        return NULL;
    }
    memset(workers, 0, (size_t)threads * sizeof *workers);
    pool->interface.parallel_for = parallel_for;
    pool->threads = threads;
    pool->workers = workers;
    pthread_mutex_init(&pool->busy, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    for (int t = 1; t < threads; t++) {
        pthread_cond_init(&workers[t].started.wake, NULL);
        pthread_cond_init(&workers[t].finished.wake, NULL);
    }
    for (int t = 1; t < threads; t++) {
        workers[t].pool = pool;
        workers[t].number = t;
        if (pthread_create(&workers[t].thread, NULL, work, &workers[t]) != 0) {
            stop(pool, t);
            return NULL;
        }
    }
    return &pool->interface;
}

void nncc_pool_destroy(nncc_pool *pool)
{
    if (pool)
        stop((Pool *)pool, ((Pool *)pool)->threads);
}
