/* Chooses a layer's Winograd tile, or direct convolution, by estimating the cycles of each.
 *
 * A larger tile saves more multiplications, but its transformed weights are larger: 4 times for F(4x4, 3x3). So the
 * choice is a knapsack problem over the whole model, which is solved by putting a price, in cycles, on each added byte.
 * budget_weights finds the lowest price at which the model stays within MAX_GROWTH, and each layer then takes the plan
 * that is cheapest at that price.
 *
 * Constants that have no formula were fitted to timings on Zen 3, and those for AVX-512 on Zen 5. */
#include <math.h>

#include "backend/kernels/winograd/winograd.h"

enum {
    MAX_OUTPUTS = 4,  /* of a tile along one axis; with 3 taps, more would take more points than are accurate */
    MIN_CHANNELS = 8, /* the transforms have vectors along the channels, and fewer would not fill one of AVX2 */
    FLOAT_BYTES = sizeof(float),
};

/* To take one vector through a transform, for each point. */
#define INPUT_CYCLES 3.5
#define OUTPUT_CYCLES 3.0
#define WEIGHT_CYCLES 2.6
/* Winograd rounds worse than direct convolution, so it must save at least 8% of the cycles. */
#define MAX_SHARE_OF_DIRECT 0.92

/* The bytes that may be added, over those that the model has. docs/performance.md promises this bound. */
#define MAX_GROWTH 1.2
/* The prices that are tried, in cycles for a byte: 0, FIRST_PRICE, and from there on PRICE_STEP times the last. */
#define FIRST_PRICE 0.005
#define PRICE_STEP 1.25

/* The bytes of weights that arrive in a cycle. A run reads each weight once, so they come from the last cache if the
 * whole model fits there, and else from memory, which is faster on processors that have AVX-512. */
static double weight_bandwidth(const Target *target, const WeightBudget *budget)
{
    enum { FROM_CACHE = 16, FROM_MEMORY = 6, FROM_MEMORY_AVX512 = 9, AVX512_LANES = 16 };
    if (budget->model_bytes <= target->machine.l3_bytes)
        return FROM_CACHE;
    return target->lanes >= AVX512_LANES ? FROM_MEMORY_AVX512 : FROM_MEMORY;
}

/* The cycles for computing while the next weights are prefetched: the longer of the two, and a part of the shorter. */
static double overlapped(double computing, double fetching)
{
    const double not_hidden = 0.15;
    return fmax(computing, fetching) + not_hidden * fmin(computing, fetching);
}

/* The most tiles in a block. Each block reads all of U, or makes it anew, so blocks should be large; but V is read
 * again for each panel of filters, so it should fit in a quarter of the second cache, beside U and M. */
static int64_t largest_block(const WinogradPlan *plan, const Window *w, const Machine *machine)
{
    enum {
        ROWS = 6, /* of AVX2's usual register tile, so that a block is whole register tiles */
        MIN_BLOCK = 5 * ROWS,
        MIN_BLOCK_MAKING_U = 10 * ROWS,
        MAX_BLOCK = 16 * ROWS,
    };
    int64_t tile_bytes = (int64_t)plan->y.points * plan->x.points * (w->channels * FLOAT_BYTES + CACHE_LINE);
    int64_t fitting = machine->l2_bytes / 4 / tile_bytes / ROWS * ROWS;
    return min_i64(max_i64(fitting, plan->transforms_late ? MIN_BLOCK_MAKING_U : MIN_BLOCK), MAX_BLOCK);
}

/* Divides the tiles into equal blocks, the same number for each thread. */
static int64_t choose_block(const WinogradPlan *plan, const Window *w, const Machine *machine, int tasks)
{
    enum { FEW_TILES = 64, SHARED_READ_COST = 4 /* of a float that another core wrote, over that of a weight */ };
    int64_t most = largest_block(plan, w, machine);
    if (plan->tiles > max_i64(FEW_TILES, most))
        return ceil_div(plan->tiles, round_up(ceil_div(plan->tiles, most), tasks));
    /* A few tiles can be one block, whose panels the threads divide. Each thread then reads the part of V that the
     * others wrote. With a block for each thread, each reads all of U instead, which is better if U is small. */
    bool has_few_filters = w->filters * (tasks - 1) < SHARED_READ_COST * plan->tiles;
    return ceil_div(plan->tiles, has_few_filters ? tasks : 1);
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
    /* To make U at run time, a panel's taps and their transforms must fit in the first cache together. If the panel is
     * too wide for that, choose the register tile for one narrow panel, and scale its cycles to all the filters. */
    enum { MAX_TRANSFORMED = 32 }; /* filters */
    if (plan->transforms_late && plan->tiling.panels.size > MAX_TRANSFORMED) {
        plan->tiling = choose_tiling(target, plan->block, 0, MAX_TRANSFORMED, MAX_TILE_ROWS);
        plan->tiling.cycles *=
            (double)w->filters / plan->tiling.panels.size / (double)dim_fixed(plan->tiling.panels.count);
        plan->tiling.panels = partition_greedily(w->filters, plan->tiling.panels.size);
    }
}

/* Fills in the rest of a plan that has its axes and its transforms_late. */
static void estimate(WinogradPlan *plan, const Window *w, const Target *target, const WeightBudget *budget)
{
    enum { TILE_OVERHEAD = 3 }; /* to start and store a register tile, in steps of the GEMM's inner loop */
    divide_work(plan, w, target, 1);
    double points = plan->y.points * plan->x.points;
    double taps = (double)(w->y.kernel * w->x.kernel);
    double blocks = (double)ceil_div(plan->tiles, plan->block);
    double in_vectors = (double)ceil_div(w->channels, target->lanes);
    double out_vectors = (double)ceil_div(w->filters, target->lanes);
    double matrix_bytes = (double)(FLOAT_BYTES * w->channels * w->filters); /* of one tap or one point */

    double products = blocks * points * plan->tiling.cycles * (double)(w->channels + TILE_OVERHEAD);
    if (plan->transforms_late)
        products += blocks * points * (double)w->channels * out_vectors * WEIGHT_CYCLES;
    double stored = matrix_bytes * (plan->transforms_late ? taps : points);
    plan->cycles = overlapped(products, stored / weight_bandwidth(target, budget)) +
                   (double)plan->tiles * points * (in_vectors * INPUT_CYCLES + out_vectors * OUTPUT_CYCLES);
    plan->extra_bytes = (int64_t)(stored - matrix_bytes * taps);
}

/* Direct convolution skips the kernel rows that fall on padding. This estimates the share that it does not skip, from
 * a kernel of 3 rows, where each output row that touches padding skips a third of its taps. */
static double inside_share(const Axis *axis)
{
    double outside = (double)(max_i64(axis->before, 0) + max_i64(axis->after, 0)) / (double)axis->stride;
    return fmax(1 - outside / 3 / (double)axis->output, 1.0 / (double)axis->kernel);
}

static double direct_cycles(const Window *w, const Target *target, const WeightBudget *budget)
{
    enum { DIRECT_ROWS = 8 }; /* the tallest register tile of gemm/indirect_conv.c */
    int64_t depth = w->y.kernel * w->x.kernel * w->channels;
    Tiling tiling = choose_tiling(target, w->images * w->y.output * w->x.output, depth, w->filters, DIRECT_ROWS);
    return overlapped(tiling.cycles * (double)depth * inside_share(&w->y),
                      FLOAT_BYTES * (double)depth * (double)w->filters / weight_bandwidth(target, budget));
}

static bool is_candidate(const Kernel *k, const Target *target, Window *w)
{
    return target->lanes > 1 && window_of(k, w) && w->group == 1 && k->in[1].constant && !k->anchor->attrs.direct &&
           (w->y.dilation == 1 || w->y.stride == 1) && (w->x.dilation == 1 || w->x.stride == 1) &&
           w->channels >= MIN_CHANNELS && w->channels <= MAX_SHALLOW_K && w->y.kernel * w->x.kernel > 1;
}

/* Tries each height and width of a tile, with U stored and with U made at run time. If direct convolution is cheaper
 * than all of them, the plan has no tiles. */
static WinogradPlan cheapest_plan(const Window *w, const Target *target, const WeightBudget *budget, double price)
{
    double least = MAX_SHARE_OF_DIRECT * direct_cycles(w, target, budget);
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
    /* Layers of one shape all switch plans at the same price, so part of the budget is left over. The first layers that
     * it suffices for get the plan of the next lower price. */
    WinogradPlan richer = cheapest_plan(w, ctx->target, budget, budget->cycles_per_byte / PRICE_STEP);
    if (richer.extra_bytes - plan->extra_bytes <= budget->spare_bytes) {
        budget->spare_bytes -= richer.extra_bytes - plan->extra_bytes;
        *plan = richer;
    }
    if (plan->tiles)
        divide_work(plan, w, ctx->target, ctx->tasks);
    return plan->tiles > 0;
}

/* Raises the price until the layers' cheapest plans together fit the budget. */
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
        budget.cycles_per_byte = fmax(budget.cycles_per_byte * PRICE_STEP, FIRST_PRICE);
    }
    arena_free(&arena);
    return budget;
}
