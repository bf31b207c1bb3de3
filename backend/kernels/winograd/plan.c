/* Chooses a layer's Winograd tile, or none, from an estimate of its cycles and a price on the weights that it adds. */
#include <math.h>

#include "backend/kernels/winograd/winograd.h"

enum { MOST_OUTPUTS = 4, LEAST_CHANNELS = 8 };

/* Bytes a cycle, for weights that are read once in a run. */
static double weight_bandwidth(const WeightBudget *budget)
{
    enum { LAST_CACHE_BYTES = 10 << 20 };
    return budget->model_bytes > LAST_CACHE_BYTES ? 6 : 16;
}

/* Prefetching overlaps the two, though never perfectly. */
static double overlapped(double computing, double fetching)
{
    return fmax(computing, fetching) + 0.15 * fmin(computing, fetching);
}

/* A block is many tiles, so that each weight is used often; but few enough that their transforms stay in cache. */
static int64_t choose_block(const WinogradPlan *plan, const Window *w, int tasks)
{
    int64_t most_alone = 64;
    int64_t tile_bytes = (int64_t)plan->y.points * plan->x.points * (w->channels + 16) * 4;
    int64_t least = plan->transforms_late ? 60 : 30;
    int64_t most = min_i64(max_i64(L2_BYTES / 4 / tile_bytes / 6 * 6, least), 96);
    if (plan->tiles <= max_i64(most_alone, most))
        return plan->tiles;
    return ceil_div(plan->tiles, round_up(ceil_div(plan->tiles, most), tasks));
}

int64_t tiles_along(const Axis *axis, const Algorithm *algorithm)
{
    int64_t span = algorithm->outputs * axis->dilation;
    return axis->output / span * axis->dilation + min_i64(axis->output % span, axis->dilation);
}

static void divide_work(WinogradPlan *plan, const Window *w, const Target *target, int tasks)
{
    plan->tiles = w->images * tiles_along(&w->y, &plan->y) * tiles_along(&w->x, &plan->x);
    plan->block = choose_block(plan, w, tasks);
    plan->tiling = choose_tiling(target, plan->block, w->filters, MAX_TILE_ROWS);
}

static void estimate(WinogradPlan *plan, const Window *w, const Target *target, const WeightBudget *budget)
{
    /* Cycles to take one vector through a transform, for each point. */
    double per_input = 3.5, per_output = 3, per_weight = 2.2;
    divide_work(plan, w, target, 1);
    double points = plan->y.points * plan->x.points;
    double taps = (double)(w->y.kernel * w->x.kernel);
    double blocks = (double)ceil_div(plan->tiles, plan->block);
    double in_vectors = (double)ceil_div(w->channels, target->lanes);
    double out_vectors = (double)ceil_div(w->filters, target->lanes);
    double pair_bytes = 4.0 * (double)w->channels * (double)w->filters;

    double products = blocks * points * plan->tiling.cycles * (double)(w->channels + 3);
    if (plan->transforms_late)
        products += blocks * points * (double)w->channels * out_vectors * per_weight;
    double stored = pair_bytes * (plan->transforms_late ? taps : points);
    plan->cycles = overlapped(products, stored / weight_bandwidth(budget)) +
                   (double)plan->tiles * points * (in_vectors * per_input + out_vectors * per_output);
    plan->extra_bytes = (int64_t)(stored - pair_bytes * taps);
}

/* Roughly the share of taps that fall inside the input. Direct tiles skip the rows of the others. */
static double inside_share(const Axis *axis)
{
    double outside = (double)(max_i64(axis->before, 0) + max_i64(axis->after, 0)) / (double)axis->stride;
    return fmax(1 - outside / 3 / (double)axis->output, 1.0 / (double)axis->kernel);
}

static double direct_cycles(const Window *w, const Target *target, const WeightBudget *budget)
{
    double depth = (double)(w->y.kernel * w->x.kernel * w->channels);
    double products = choose_tiling(target, w->images * w->y.output * w->x.output, w->filters, 8).cycles * depth;
    return overlapped(products * inside_share(&w->y), 4 * depth * (double)w->filters / weight_bandwidth(budget));
}

static bool is_candidate(const Kernel *k, const Target *target, Window *w)
{
    return target->lanes > 1 && window_of(k, w) && k->in[1].constant && w->group == 1 &&
           (w->y.dilation == 1 || w->y.stride == 1) && (w->x.dilation == 1 || w->x.stride == 1) &&
           w->channels >= LEAST_CHANNELS && w->y.kernel * w->x.kernel > 1;
}

/* The choice does not depend on the number of threads, and so neither do the results. */
bool plan_winograd(const Kernel *k, const Target *target, const WeightBudget *budget, int tasks, Window *w,
                   WinogradPlan *best)
{
    if (!is_candidate(k, target, w))
        return false;
    double least = 0.92 * direct_cycles(w, target, budget); /* a small gain is not worth the accuracy */
    bool found = false;
    WinogradPlan plan;
    for (int choice = 0; choice < 2 * MOST_OUTPUTS * MOST_OUTPUTS; choice++) {
        plan.transforms_late = choice % 2;
        if (!find_algorithm(1 + choice / 2 / MOST_OUTPUTS, w->y.kernel, w->y.stride, &plan.y) ||
            !find_algorithm(1 + choice / 2 % MOST_OUTPUTS, w->x.kernel, w->x.stride, &plan.x))
            continue;
        estimate(&plan, w, target, budget);
        double cost = plan.cycles + budget->cycles_per_byte * (double)plan.extra_bytes;
        if (cost < least) {
            least = cost;
            *best = plan;
            found = true;
        }
    }
    if (found)
        divide_work(best, w, target, tasks);
    return found;
}

static int64_t extra_bytes(const Kernel *const *layers, int count, const Target *target, const WeightBudget *budget)
{
    int64_t total = 0;
    Window w;
    WinogradPlan plan;
    for (int i = 0; i < count; i++)
        if (plan_winograd(layers[i], target, budget, 1, &w, &plan))
            total += plan.extra_bytes;
    return total;
}

/* Raises the price until the layers that gain least from larger weights have given them up. */
WeightBudget budget_weights(const Program *p, const Target *target)
{
    const double most_growth = 1.2;
    Arena arena = {0};
    WeightBudget budget = {0};
    LIST(const Kernel *) layers = {0};
    EACH (const Buffer, buffer, p->buffers)
        budget.model_bytes += buffer->kind == BUFFER_CONSTANT ? type_bytes(&buffer->type) : 0;
    EACH (const Instr, instr, p->code) {
        const Kernel *k =
            instr->node && defined_by(anchor_of(instr->node), OP_CONV) ? instr_open_kernel(&arena, instr) : NULL;
        if (k && is_candidate(k, target, &(Window){0}))
            PUSH(&arena, layers, k);
    }
    while ((double)extra_bytes(layers.at, layers.len, target, &budget) > most_growth * (double)budget.model_bytes)
        budget.cycles_per_byte = fmax(budget.cycles_per_byte * 1.25, 0.005);
    arena_free(&arena);
    return budget;
}
