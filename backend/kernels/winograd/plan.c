/* Chooses a layer's Winograd tile, or none, from an estimate of its cycles and a price on the weights that it adds. */
#include <math.h>

#include "backend/kernels/winograd/winograd.h"

enum { MAX_OUTPUTS = 4, MIN_CHANNELS = 8 };

/* To take one vector through a transform, for each point; measured on Zen 3. */
#define INPUT_CYCLES 3.5
#define OUTPUT_CYCLES 3.0
#define WEIGHT_CYCLES 2.6
/* How much of the model's size may be added, and the factor between the prices that are tried. */
#define MAX_GROWTH 1.2
#define PRICE_STEP 1.25

/* Bytes a cycle, for weights that are read once in a run. Processors with the widest vectors have faster memory. */
static double weight_bandwidth(const Target *target, const WeightBudget *budget)
{
    return budget->model_bytes <= target->machine.l3_bytes ? 16 : target->lanes >= 16 ? 9 : 6;
}

/* Prefetching overlaps the two, though never perfectly. */
static double overlapped(double computing, double fetching)
{
    return fmax(computing, fetching) + 0.15 * fmin(computing, fetching);
}

/* A block is many tiles, so that each weight is used often; but few enough that their transforms stay in cache. */
static int64_t choose_block(const WinogradPlan *plan, const Window *w, const Machine *machine, int tasks)
{
    enum { MAX_ALONE = 64, LEAST = 30, MOST = 96 };
    int64_t tile_bytes = (int64_t)plan->y.points * plan->x.points * (w->channels + 16) * 4;
    int64_t most =
        min_i64(max_i64(machine->l2_bytes / 4 / tile_bytes / 6 * 6, plan->transforms_late ? 2 * LEAST : LEAST), MOST);
    /* Threads that share a block read one another's transforms. It is cheaper for each to read all of small weights. */
    if (plan->tiles <= max_i64(MAX_ALONE, most))
        return ceil_div(plan->tiles, w->filters * (tasks - 1) < 4 * plan->tiles ? tasks : 1);
    return ceil_div(plan->tiles, round_up(ceil_div(plan->tiles, most), tasks));
}

int64_t tiles_along(const Axis *axis, const WinogradAxis *tile_axis)
{
    int64_t span = tile_axis->outputs * axis->dilation;
    return axis->output / span * axis->dilation + min_i64(axis->output % span, axis->dilation);
}

static void divide_work(WinogradPlan *plan, const Window *w, const Target *target, int tasks)
{
    plan->tiles = w->images * tiles_along(&w->y, &plan->y) * tiles_along(&w->x, &plan->x);
    plan->block = choose_block(plan, w, &target->machine, tasks);
    plan->tiling = choose_tiling(target, plan->block, w->channels, w->filters, MAX_TILE_ROWS);
    /* A panel's taps and their transforms must share the first cache. */
    enum { MAX_TRANSFORMED = 32 };
    if (plan->transforms_late && plan->tiling.panels.size > MAX_TRANSFORMED) {
        plan->tiling = choose_tiling(target, plan->block, 0, MAX_TRANSFORMED, MAX_TILE_ROWS);
        plan->tiling.cycles *= (double)w->filters / plan->tiling.panels.size / (double)plan->tiling.panels.count;
        plan->tiling.panels = partition_greedily(w->filters, plan->tiling.panels.size);
    }
}

static void estimate(WinogradPlan *plan, const Window *w, const Target *target, const WeightBudget *budget)
{
    divide_work(plan, w, target, 1);
    double points = plan->y.points * plan->x.points;
    double taps = (double)(w->y.kernel * w->x.kernel);
    double blocks = (double)ceil_div(plan->tiles, plan->block);
    double in_vectors = (double)ceil_div(w->channels, target->lanes);
    double out_vectors = (double)ceil_div(w->filters, target->lanes);
    double pair_bytes = 4.0 * (double)w->channels * (double)w->filters;

    double products = blocks * points * plan->tiling.cycles * (double)(w->channels + 3);
    if (plan->transforms_late)
        products += blocks * points * (double)w->channels * out_vectors * WEIGHT_CYCLES;
    double stored = pair_bytes * (plan->transforms_late ? taps : points);
    plan->cycles = overlapped(products, stored / weight_bandwidth(target, budget)) +
                   (double)plan->tiles * points * (in_vectors * INPUT_CYCLES + out_vectors * OUTPUT_CYCLES);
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
    int64_t depth = w->y.kernel * w->x.kernel * w->channels;
    Tiling tiling = choose_tiling(target, w->images * w->y.output * w->x.output, depth, w->filters, 8);
    return overlapped(tiling.cycles * (double)depth * inside_share(&w->y),
                      4 * (double)depth * (double)w->filters / weight_bandwidth(target, budget));
}

static bool is_candidate(const Kernel *k, const Target *target, Window *w)
{
    return target->lanes > 1 && window_of(k, w) && w->group == 1 && k->in[1].constant &&
           (w->y.dilation == 1 || w->y.stride == 1) && (w->x.dilation == 1 || w->x.stride == 1) &&
           w->channels >= MIN_CHANNELS && w->channels <= MAX_SHALLOW_K && w->y.kernel * w->x.kernel > 1;
}

/* A plan with no tiles stands for direct convolution. */
static WinogradPlan cheapest_plan(const Window *w, const Target *target, const WeightBudget *budget, double price)
{
    double least = 0.92 * direct_cycles(w, target, budget); /* a small gain is not worth the accuracy */
    WinogradPlan best = {0};
    WinogradPlan plan;
    for (int choice = 0; choice < 2 * MAX_OUTPUTS * MAX_OUTPUTS; choice++) {
        plan.transforms_late = choice % 2;
        if (!make_winograd_axis(1 + choice / 2 / MAX_OUTPUTS, w->y.kernel, w->y.stride, &plan.y) ||
            !make_winograd_axis(1 + choice / 2 % MAX_OUTPUTS, w->x.kernel, w->x.stride, &plan.x))
            continue;
        estimate(&plan, w, target, budget);
        double cost = plan.cycles + price * (double)plan.extra_bytes;
        if (cost < least) {
            least = cost;
            best = plan;
        }
    }
    return best;
}

/* The choice does not depend on the number of threads, and so neither do the results. */
bool plan_winograd(KernelContext *ctx, Window *w, WinogradPlan *plan)
{
    WeightBudget *budget = ctx->budget;
    if (!is_candidate(ctx->k, ctx->target, w))
        return false;
    *plan = cheapest_plan(w, ctx->target, budget, budget->cycles_per_byte);
    /* Equal layers all change their minds at one price, which leaves bytes that some of them can still have. */
    WinogradPlan richer = cheapest_plan(w, ctx->target, budget, budget->cycles_per_byte / PRICE_STEP);
    if (richer.extra_bytes - plan->extra_bytes <= budget->spare_bytes) {
        budget->spare_bytes -= richer.extra_bytes - plan->extra_bytes;
        *plan = richer;
    }
    if (plan->tiles)
        divide_work(plan, w, ctx->target, ctx->tasks);
    return plan->tiles > 0;
}

/* Raises the price until the layers that gain least from larger weights have given them up. */
WeightBudget budget_weights(const Program *p, const Target *target)
{
    Arena arena = {0};
    WeightBudget budget = {0};
    LIST(Window) layers = {0};
    EACH (const Buffer, buffer, p->buffers)
        budget.model_bytes += buffer->kind == BUFFER_CONSTANT ? type_bytes(&buffer->type) : 0;
    EACH (const Instr, instr, p->code) {
        Window w;
        if (instr->node && node_is_fixed(instr->node) && defined_by(anchor_of(instr->node), OP_CONV) &&
            is_candidate(instr_open_kernel(&arena, instr), target, &w))
            PUSH(&arena, layers, w);
    }
    for (;;) {
        budget.spare_bytes = (int64_t)(MAX_GROWTH * (double)budget.model_bytes);
        for (int i = 0; i < layers.len; i++)
            budget.spare_bytes -= cheapest_plan(&layers.at[i], target, &budget, budget.cycles_per_byte).extra_bytes;
        if (budget.spare_bytes >= 0)
            break;
        budget.cycles_per_byte = fmax(budget.cycles_per_byte * PRICE_STEP, 0.005);
    }
    arena_free(&arena);
    return budget;
}
