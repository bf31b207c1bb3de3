/* -bench and -profile. Kernels are timed inside whole runs, so each finds the caches as it would in use.
 * Runs follow one another with no pause, since a core that has slept starts slowly. */
#include "tools/run/timing.h"

#include <time.h>

enum { WARM_UP_MS = 200, MEASURE_MS = 1000, MIN_RUNS = 5, MAX_RUNS = 100000, MAX_PROFILED_RUNS = 1000 };

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/* Sets *runs, unless it is set, from the pace of the warm-up. */
static bool warm_up(const Runner *r, int *runs, int most, Error *err)
{
    double start = now_ms();
    int done = 0;
    for (; done == 0 || (now_ms() - start < WARM_UP_MS && done < (*runs ? *runs : most)); done++)
        if (!runner_run(r, err))
            return false;
    double fitting = done * (double)MEASURE_MS / (now_ms() - start + 1e-6);
    if (!*runs)
        *runs = fitting > most ? most : (int)max_i64(MIN_RUNS, (int64_t)fitting);
    return true;
}

static int compare_times(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Leaves the times sorted. */
static double median(double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static int thread_count(const Runner *r)
{
    return (int)max_i64(1, r->m->options.threads);
}

static const char *method(Arena *arena, const Runner *r, int runs)
{
    const char *sizes = runner_sizes_text(arena, r);
    return arena_printf(arena, "%d run%s on %d thread%s%s%s", runs, runs == 1 ? "" : "s", thread_count(r),
                        thread_count(r) == 1 ? "" : "s", sizes[0] ? ", at " : "", sizes);
}

bool time_runs(const Runner *r, int runs, Table *table, const char **summary, Error *err)
{
    static const Column columns[] = {{"median_ms", true},
                                     {"min_ms", true},
                                     {"p90_ms", true},
                                     {"max_ms", true},
                                     {"runs", true},
                                     {"threads", true},
                                     {0}};
    if (!warm_up(r, &runs, MAX_RUNS, err))
        return false;
    double *times = NEW_ARRAY(table->arena, double, runs);
    for (int i = 0; i < runs; i++) {
        double start = now_ms();
        if (!runner_run(r, err))
            return false;
        times[i] = now_ms() - start;
    }
    double middle = median(times, runs);
    double p90 = times[ceil_div(runs * INT64_C(9), 10) - 1];
    table->columns = columns;
    const double figures[] = {middle, times[0], p90, times[runs - 1]};
    for (int i = 0; i < COUNT_OF(figures); i++)
        table_real(table, figures[i], 6);
    table_int(table, runs);
    table_int(table, thread_count(r));
    *summary = arena_printf(table->arena, "median %.5g ms, min %.5g ms, 90th percentile %.5g ms; %s", middle, times[0],
                            p90, method(table->arena, r, runs));
    return true;
}

/* One instruction. Inside a loop it is called many times a run. */
typedef struct KernelTimes {
    double *by_run;
    int64_t calls; /* in all the runs */
    double median;
} KernelTimes;

typedef struct Stopwatch {
    KernelTimes *kernels; /* by place in the code */
    int run;
    int running; /* the instruction, or -1 */
    double since;
} Stopwatch;

static void lap(void *context, int at)
{
    Stopwatch *watch = context;
    double now = now_ms();
    if (watch->running >= 0) {
        watch->kernels[watch->running].by_run[watch->run] += now - watch->since;
        watch->kernels[watch->running].calls++;
    }
    watch->running = at;
    watch->since = now;
}

static const char *origin_names(Arena *arena, const Instr *instr)
{
    Strings names = {0};
    for (int i = 0; instr->node && i < instr->node->origins.len; i++)
        PUSH(arena, names, instr->node->origins.at[i]->name);
    return join_strings(arena, names, " ");
}

static double gigaflops(int64_t macs, double ms)
{
    return 2e-6 * (double)macs / ms;
}

/* Returns the multiply-accumulates of one run. */
static int64_t add_kernel_row(Table *table, const Runner *r, const Instr *instr, const KernelTimes *times, int runs,
                              double total)
{
    int64_t macs =
        instr->kind == INSTR_COMPUTE ? sat_mul(runner_size(r, node_macs(instr->node)), times->calls / runs) : 0;
    table_real(table, times->median, 4);
    table_real(table, 100 * times->median / total, 1);
    table_real(table, gigaflops(macs, times->median), 1);
    table_int(table, times->calls / runs);
    table_text(table, instr_kind_name(instr));
    Type result = runner_type(r, &instr->operands.at[0].buffer->type);
    table_shape(table, type_fixed_shape(&result));
    table_text(table, instr->plan ? instr->plan : "");
    table_text(table, origin_names(table->arena, instr));
    return macs;
}

bool time_kernels(const Runner *r, int runs, Table *table, const char **summary, Error *err)
{
    static const Column columns[] = {{"ms", true},    {"percent", true}, {"gflops", true},
                                     {"calls", true}, {"kernel"},        {"output_shape"},
                                     {"algorithm"},   {"nodes"},         {0}};
    if (!warm_up(r, &runs, MAX_PROFILED_RUNS, err))
        return false;
    Instrs code = r->m->program->code;
    KernelTimes *kernels = NEW_ARRAY(table->arena, KernelTimes, code.len);
    for (int at = 0; at < code.len; at++)
        kernels[at].by_run = NEW_ARRAY(table->arena, double, runs);
    for (int run = 0; run < runs; run++)
        if (!runner_run_probed(r, lap, &(Stopwatch){kernels, run, .running = -1}, err))
            return false;

    double total = 0;
    for (int at = 0; at < code.len; at++)
        total += kernels[at].median = median(kernels[at].by_run, runs);
    table->columns = columns;
    int64_t macs = 0;
    int count = 0;
    for (int at = 0; at < code.len; at++) {
        if (!kernels[at].calls)
            continue;
        macs = sat_add(macs, add_kernel_row(table, r, code.at[at], &kernels[at], runs, total));
        count++;
    }
    *summary = arena_printf(table->arena, "Total: %.5g ms in %d kernel%s, %.1f GFLOP/s; medians of %s", total, count,
                            count == 1 ? "" : "s", macs ? gigaflops(macs, total) : 0, method(table->arena, r, runs));
    return true;
}
