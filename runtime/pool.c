/* The thread pool, for POSIX and Windows. It is one file, so that users can build it with their own toolchain.
 *
 * A job is cut into one share for each thread: share t is the tasks t, t + threads, ..., so a thread's part of a
 * layer's output stays in its cache. The caller offers each worker its share, runs its own, and then takes back every
 * share that is still on offer. So it waits only for work that has begun, never for a worker that the system has not
 * scheduled.
 *
 * Layers follow one another within microseconds, and a sleeper takes tens of them to wake, so a waiting thread spins
 * first. A barrier then costs two trips of one cache line, and no system call. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for sched_getaffinity */
#endif
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "nncc_model.h"

struct Worker;
static void work(struct Worker *worker);

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef SRWLOCK Mutex;
typedef CONDITION_VARIABLE Condition;
typedef HANDLE Thread;
#define MUTEX_INITIALIZER SRWLOCK_INIT
#define mutex_init InitializeSRWLock
#define mutex_destroy(mutex) (void)(mutex)
#define mutex_lock AcquireSRWLockExclusive
#define mutex_unlock ReleaseSRWLockExclusive
#define condition_init InitializeConditionVariable
#define condition_destroy(condition) (void)(condition)
#define condition_wait(condition, mutex) SleepConditionVariableSRW(condition, mutex, INFINITE, 0)
#define condition_signal WakeConditionVariable
#define thread_start(thread, worker) ((*(thread) = CreateThread(NULL, 0, thread_main, worker, 0, NULL)) != NULL)
#define thread_join(thread) (WaitForSingleObject(thread, INFINITE), CloseHandle(thread))
#define thread_yield SwitchToThread
#define on_fork_in_child(handler) ((void)(handler), true)

static DWORD WINAPI thread_main(void *worker)
{
    work(worker);
    return 0;
}

static long usable_processors(void)
{
    return (long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}
#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_t Thread;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define mutex_init(mutex) pthread_mutex_init(mutex, NULL)
#define mutex_destroy pthread_mutex_destroy
#define mutex_lock pthread_mutex_lock
#define mutex_unlock pthread_mutex_unlock
#define condition_init(condition) pthread_cond_init(condition, NULL)
#define condition_destroy pthread_cond_destroy
#define condition_wait pthread_cond_wait
#define condition_signal pthread_cond_signal
#define thread_start(thread, worker) (pthread_create(thread, NULL, thread_main, worker) == 0)
#define thread_join(thread) pthread_join(thread, NULL)
#define thread_yield sched_yield
#define on_fork_in_child(handler) (pthread_atfork(NULL, NULL, handler) == 0)

static void *thread_main(void *worker)
{
    work(worker);
    return NULL;
}

static long usable_processors(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}
#endif

enum {
    CACHE_LINE = 64,
    /* A spin takes 20 ns on a Zen 3, so these are 0.3 ms, 0.08 ms and 5 us. The worker outlasts the layers that run on
     * one thread. The caller gives up sooner, since its core is what a preempted worker needs. */
    WORKER_SPINS = 1 << 14,
    CALLER_SPINS = 1 << 12,
    SPINS_PER_YIELD = 1 << 8,
    MAX_BACKOFF = 64, /* jobs */
};

/* The caller moves a share from DONE to OFFERED. Whoever takes it moves it to TAKEN, and then to DONE. */
typedef enum State { DONE, OFFERED, TAKEN, STOP } State;

typedef struct Sleeper {
    atomic_bool is_asleep;
    Mutex lock;
    Condition wake;
} Sleeper;

typedef struct Worker {
    /* Its share, in one cache line. */
    alignas(CACHE_LINE) _Atomic State state;
    void (*task)(void *context, int index);
    void *context;
    int count;

    alignas(CACHE_LINE) Sleeper sleeper;
    struct Pool *pool;
    int number;
    Thread thread;
} Worker;

typedef struct Pool {
    nncc_pool base;
    void *allocation;
    int threads;            /* that are running, the caller included */
    atomic_uint generation; /* of the process that they are running in */
    alignas(CACHE_LINE) Mutex busy;
    Worker workers[]; /* the first stands for the caller, and only its sleeper is used */
} Pool;

/* How many forks lie behind this process, and the lock for making a pool from before one of them this process's own.
 * NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): a fork handler takes no argument. */
static unsigned generation;
static Mutex adoption = MUTEX_INITIALIZER;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static void relax(void)
{
#if defined(_WIN32)
    YieldProcessor();
#elif defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* takes about as long as x86's pause, whereas yield takes no time */
#endif
}

static bool has_news(State state)
{
    return state == OFFERED || state == STOP;
}

static bool is_done(State state)
{
    return state == DONE;
}

static void sleep_until(Sleeper *sleeper, const Worker *share, bool (*holds)(State))
{
    mutex_lock(&sleeper->lock);
    atomic_store(&sleeper->is_asleep, true);
    while (!holds(atomic_load(&share->state))) {
        condition_wait(&sleeper->wake, &sleeper->lock);
        atomic_store(&sleeper->is_asleep, true);
    }
    atomic_store(&sleeper->is_asleep, false);
    mutex_unlock(&sleeper->lock);
}

/* Either the sleeper sees the new state, or this sees that it sleeps. It is woken once, however late it gets a core. */
static void announce(Worker *share, State state, Sleeper *sleeper)
{
    atomic_store(&share->state, state);
    if (!atomic_load(&sleeper->is_asleep) || !atomic_exchange(&sleeper->is_asleep, false))
        return;
    mutex_lock(&sleeper->lock); /* once this is free, the sleeper is in its wait */
    mutex_unlock(&sleeper->lock);
    condition_signal(&sleeper->wake);
}

/* Runs a share if it is still on offer. */
static bool take(Worker *share)
{
    State offered = OFFERED;
    if (atomic_load_explicit(&share->state, memory_order_relaxed) != OFFERED ||
        !atomic_compare_exchange_strong(&share->state, &offered, TAKEN))
        return false;
    Pool *pool = share->pool;
    for (int i = share->number; i < share->count; i += pool->threads)
        share->task(share->context, i);
    announce(share, DONE, &pool->workers[0].sleeper);
    return true;
}

/* A worker yields as it spins, so that on a shared core it loses its turn between tasks and not in the middle of one.
 */
static bool spin_for_news(const Worker *worker)
{
    for (int spin = 1; spin <= WORKER_SPINS; spin++) {
        if (has_news(atomic_load_explicit(&worker->state, memory_order_relaxed)))
            return true;
        if (spin % SPINS_PER_YIELD == 0)
            thread_yield();
        relax();
    }
    return false;
}

/* Spinning in vain again and again may be what keeps the caller from its core. So after each such spin the worker
 * sleeps at once for twice as many jobs as before. */
static void work(Worker *worker)
{
    const Pool *pool = worker->pool;
    int backoff = 0;
    for (int skips = 0;;) {
        if (skips > 0) {
            skips--;
            sleep_until(&worker->sleeper, worker, has_news);
        } else if (spin_for_news(worker)) {
            backoff = 0;
        } else {
            skips = backoff;
            backoff = backoff < MAX_BACKOFF ? 2 * backoff + 1 : backoff;
            sleep_until(&worker->sleeper, worker, has_news);
        }
        if (atomic_load(&worker->state) == STOP)
            return;
        /* Its own share, and then those of the absent workers after it. */
        for (Worker *share = worker; take(share) && share->number + 1 < pool->threads;)
            share++;
    }
}

/* The caller does not yield: beside another busy program, that would give away a whole time slice. */
static void wait_until_done(Pool *pool, const Worker *share)
{
    for (int spin = 0; spin < CALLER_SPINS; spin++) {
        if (is_done(atomic_load_explicit(&share->state, memory_order_acquire)))
            return;
        relax();
    }
    sleep_until(&pool->workers[0].sleeper, share, is_done);
}

static void init_worker(Pool *pool, int number)
{
    Worker *worker = &pool->workers[number];
    *worker = (Worker){.pool = pool, .number = number};
    mutex_init(&worker->sleeper.lock);
    condition_init(&worker->sleeper.wake);
}

static void destroy_worker(Worker *worker)
{
    condition_destroy(&worker->sleeper.wake);
    mutex_destroy(&worker->sleeper.lock);
}

/* Overwrites whatever a parent process left. Returns false if fewer threads than wanted could be started. */
static bool start(Pool *pool, int wanted)
{
    mutex_init(&pool->busy);
    init_worker(pool, 0);
    for (pool->threads = 1; pool->threads < wanted; pool->threads++) {
        Worker *worker = &pool->workers[pool->threads];
        init_worker(pool, pool->threads);
        if (!thread_start(&worker->thread, worker)) {
            destroy_worker(worker);
            break;
        }
    }
    atomic_store(&pool->generation, generation);
    return pool->threads == wanted;
}

static void stop(Pool *pool)
{
    for (int t = 1; t < pool->threads; t++)
        announce(&pool->workers[t], STOP, &pool->workers[t].sleeper);
    for (int t = 1; t < pool->threads; t++)
        thread_join(pool->workers[t].thread);
    for (int t = 0; t < pool->threads; t++)
        destroy_worker(&pool->workers[t]);
    mutex_destroy(&pool->busy);
}

static void count_fork(void)
{
    generation++;
    mutex_init(&adoption);
}

static bool watch_forks(void)
{
    static bool is_watching;
    mutex_lock(&adoption);
    bool ok = is_watching = is_watching || on_fork_in_child(count_fork);
    mutex_unlock(&adoption);
    return ok;
}

static bool is_inherited(const Pool *pool)
{
    return atomic_load(&pool->generation) != generation;
}

/* A forked child has the pool's memory, with its locks in any state, but none of its threads. */
static void adopt(Pool *pool)
{
    mutex_lock(&adoption);
    if (is_inherited(pool))
        start(pool, pool->threads);
    mutex_unlock(&adoption);
}

static void parallel_for(nncc_pool *base, void (*task)(void *, int), void *context, int count)
{
    Pool *pool = (Pool *)base;
    if (is_inherited(pool))
        adopt(pool);
    mutex_lock(&pool->busy);
    int shares = count < pool->threads ? count : pool->threads;
    for (int t = 1; t < shares; t++) {
        Worker *worker = &pool->workers[t];
        worker->task = task;
        worker->context = context;
        worker->count = count;
        announce(worker, OFFERED, &worker->sleeper);
    }
    for (int i = 0; i < count; i += pool->threads)
        task(context, i);
    for (int t = 1; t < shares; t++)
        take(&pool->workers[t]);
    for (int t = 1; t < shares; t++)
        wait_until_done(pool, &pool->workers[t]);
    mutex_unlock(&pool->busy);
}

nncc_pool *nncc_pool_create(int threads)
{
    if (threads < 1 || !watch_forks())
        return NULL;
    long processors = usable_processors();
    if (processors >= 1 && threads > processors)
        threads = (int)processors;
    /* Windows has no aligned_alloc. */
    char *allocation = calloc(1, CACHE_LINE + sizeof(Pool) + (size_t)threads * sizeof(Worker));
    if (!allocation)
        return NULL;
    Pool *pool = (Pool *)(allocation + CACHE_LINE - (uintptr_t)allocation % CACHE_LINE);
    pool->base.parallel_for = parallel_for;
    pool->allocation = allocation;
    if (start(pool, threads))
        return &pool->base;
    nncc_pool_destroy(&pool->base);
    return NULL;
}

void nncc_pool_destroy(nncc_pool *pool)
{
    Pool *own = (Pool *)pool;
    if (!own)
        return;
    if (!is_inherited(own))
        stop(own);
    free(own->allocation);
}
