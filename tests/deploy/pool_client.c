/* Gives the thread pool one of several hard times, chosen by name. Exits with 0 if each task ran exactly once. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/nncc_model.h"

enum { THREADS = 4, MAX_TASKS = 9, PATIENCE = 60 /* seconds, after which a hang ends the process */ };

static nncc_pool *pool;
static atomic_bool is_over;

static void count_run(void *runs, int index)
{
    ((int *)runs)[index]++;
}

static bool runs_jobs(int jobs)
{
    for (int job = 0; job < jobs; job++) {
        int runs[MAX_TASKS] = {0};
        int count = job % (MAX_TASKS + 1);
        pool->parallel_for(pool, count_run, runs, count);
        for (int i = 0; i < MAX_TASKS; i++)
            if (runs[i] != (i < count))
                return false;
    }
    return true;
}

static void *keep_busy(void *ok)
{
    while (!is_over && *(bool *)ok)
        *(bool *)ok = runs_jobs(MAX_TASKS);
    return NULL;
}

static bool in_child(bool (*test)(void))
{
    if (fork() == 0) {
        alarm(PATIENCE);
        _exit(!test());
    }
    int status = 1;
    return wait(&status) > 0 && status == 0;
}

static bool only_destroys(void)
{
    nncc_pool_destroy(pool);
    return true;
}

static bool runs_and_destroys(void)
{
    return runs_jobs(100) && only_destroys();
}

static bool forks_again(void)
{
    return runs_jobs(100) && in_child(runs_and_destroys);
}

/* Another thread is in the middle of a run at each fork, so the child inherits locks that are held. */
static bool survives_forks(void)
{
    bool ok = true;
    pthread_t other;
    pthread_create(&other, NULL, keep_busy, &ok);
    bool children_ok = in_child(only_destroys) && in_child(runs_and_destroys) && in_child(forks_again);
    is_over = true;
    pthread_join(other, NULL);
    return ok && children_ok;
}

static bool serves_two_callers(void)
{
    bool ok = true;
    pthread_t other;
    pthread_create(&other, NULL, keep_busy, &ok);
    bool own_ok = runs_jobs(2000);
    is_over = true;
    pthread_join(other, NULL);
    return ok && own_ok;
}

static atomic_int stalled;

static void stall(int signal)
{
    (void)signal;
    stalled++;
    while (!is_over)
        usleep(1000);
}

/* A worker that sits in a signal handler stands for one that the system gives no processor. */
static bool does_without_a_worker(void)
{
    usleep(200000); /* until the workers sleep, and hold no lock */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGUSR1, stall);
    kill(getpid(), SIGUSR1);
    while (!stalled)
        usleep(1000);
    bool ok = runs_jobs(100);
    is_over = true;
    return ok;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*test)(void);
    } tests[] = {{"fork", survives_forks}, {"callers", serves_two_callers}, {"stall", does_without_a_worker}};
    alarm(PATIENCE);
    pool = nncc_pool_create(THREADS);
    bool ok = false;
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++)
        ok = ok || (strcmp(argv[1], tests[i].name) == 0 && runs_jobs(100) && tests[i].test());
    nncc_pool_destroy(pool);
    return !ok;
}
