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
    FEW_TILES = 64,   /* which may be one block, whatever the cache holds */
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

/* The most tiles in a block. Each block reads all of U, or makes it anew, so blocks should be large; but V is read
 * again for each panel of filters, so it should fit in a quarter of the second cache, beside U and M. */
static int64_t largest_block(const WinogradPlan *plan, const Machine *machine)
{
    enum {
        ROWS = 6, /* of AVX2's usual register tile, so that a block is whole register tiles */
        MIN_BLOCK = 5 * ROWS,
        MIN_BLOCK_MAKING_U = 10 * ROWS,
        MAX_BLOCK = 16 * ROWS,
    };
    int64_t tile_bytes = (int64_t)plan->y.points * plan->x.points * (plan->depth * LANE_BYTES + CACHE_LINE);
    int64_t fitting = machine->l2_bytes / 4 / tile_bytes / ROWS * ROWS;
    return min_i64(max_i64(fitting, plan->transforms_late ? MIN_BLOCK_MAKING_U : MIN_BLOCK), MAX_BLOCK);
}

/* A few tiles can be one block, whose panels the threads divide. Each thread then reads the part of V that the others
 * wrote. With a block for each thread, each reads all of U instead, which is better if U is small. */
static int64_t most_tiles_to_share(const Window *w, int tasks)
{
    enum { SHARED_READ_COST = 4 }; /* of a float that another core wrote, over that of a weight */
    return w->filters * (tasks - 1) / SHARED_READ_COST;
}

/* Divides the tiles into equal blocks, the same number for each thread. */
static int64_t choose_block(const WinogradPlan *plan, int64_t tiles, const Window *w, const Machine *machine, int tasks)
{
    int64_t most = largest_block(plan, machine);
    if (tiles > max_i64(FEW_TILES, most))
        return ceil_div(tiles, round_up(ceil_div(tiles, most), tasks));
    return ceil_div(tiles, tiles > most_tiles_to_share(w, tasks) ? tasks : 1);
}

Dim tiles_along(const Axis *axis, const WinogradAxis *tile_axis)
{
    if (axis->dilation == 1)
        return dim_ceil_div(axis->output, tile_axis->outputs);
    int64_t span = tile_axis->outputs * axis->dilation;
    return dim_add(dim_mul(dim_div(axis->output, span), axis->dilation),
                   dim_smaller(dim_mod(axis->output, span), axis->dilation));
}

/* Where the size varies, the last tile is half empty on average, whatever the typical size happens to leave of it. */
static double expected_tiles_along(const Axis *axis, const WinogradAxis *tile_axis)
{
    if (dim_is_fixed(axis->output))
        return (double)dim_fixed(tiles_along(axis, tile_axis));
    return ((double)typical_size(axis->output) + (double)(axis->dilation * (tile_axis->outputs - 1)) / 2) /
           tile_axis->outputs;
}

static int64_t expected_tiles(const WinogradPlan *plan, const Window *w)
{
    double in_image = (double)typical_size(w->z.output) * expected_tiles_along(&w->y, &plan->y) *
                      expected_tiles_along(&w->x, &plan->x);
    return (int64_t)ceil((double)typical_size(w->images) * in_image);
}

static Tiling choose_product(const WinogradPlan *plan, Dim rows, const WinogradLayer *layer, const Target *target)
{
    const Window *w = &layer->w;
    Tiling tiling = choose_dot_tiling(target, layer->dot, rows, plan->depth, w->filters, MAX_TILE_ROWS);
    /* To make U at run time, a panel's taps and their transforms must fit in the first cache together. If the panel is
     * too wide for that, choose the register tile for one narrow panel, and scale its cycles to all the filters. */
    enum { MAX_TRANSFORMED = 32 }; /* filters */
    if (plan->transforms_late && tiling.panels.size > MAX_TRANSFORMED) {
        tiling = choose_dot_tiling(target, layer->dot, rows, 0, MAX_TRANSFORMED, MAX_TILE_ROWS);
        tiling.cycles *= (double)w->filters / tiling.panels.size / (double)dim_fixed(tiling.panels.count);
        tiling.panels = partition_greedily(w->filters, tiling.panels.size);
    }
    return tiling;
}

static void divide_fixed_work(WinogradPlan *plan, int64_t tiles, const WinogradLayer *layer, const Target *target,
                              int tasks)
{
    plan->block = choose_block(plan, tiles, &layer->w, &target->machine, tasks);
    plan->tiling = choose_product(plan, DIM(plan->block), layer, target);
    plan->blocks = DIM(ceil_div(tiles, plan->block));
    plan->shares = DIM(1);
}

/* All the tiles are divided into register tiles, and those into blocks, so no product has a row to spare. Threads that
 * share a block each make all of its V, which saves a second copy of the code. */
static void divide_varying_work(WinogradPlan *plan, const WinogradLayer *layer, const Target *target, int tasks)
{
    plan->tiling = choose_product(plan, plan->tiles, layer, target);
    Partition rows = plan->tiling.rows;
    int64_t most = min_i64(largest_block(plan, &target->machine) / rows.size, dim_max(rows.count));
    plan->block = most * rows.size;
    Dim is_shared =
        dim_is_less(plan->tiles, tasks > 1 ? min_i64(most_tiles_to_share(&layer->w, tasks), plan->block) : 0);
    Dim blocks = dim_smaller(dim_round_up(dim_ceil_div(rows.count, most), tasks), rows.count);
    plan->blocks = dim_add(is_shared, dim_mul(dim_sub(1, is_shared), blocks));
    plan->shares = dim_add(1, dim_mul(is_shared, min_i64(tasks, dim_fixed(plan->tiling.panels.count)) - 1));
}

/* A dot product that does not add to the sum itself takes a second instruction, and so many times as long. */
static double dot_cost(const DotInstruction *dot)
{
    const double with_addition = 1.33;
    return dot->intrinsic && dot->form == DOT_WITHOUT_SUM ? with_addition : 1;
}

/* Intel's processors with AVX-512 have two ports for all vector arithmetic, where AMD's add on two more, and their last
 * cache is far slower. The constants that depend on this were measured on Ice Lake. */
static bool is_like_ice_lake(const Target *target)
{
    enum { AVX512_LANES = 16 };
    return target->lanes >= AVX512_LANES && target_has(target, "avx512f") && !strstr(target->cpu, "znver");
}

/* How many times as long a transform takes as the constants above say. */
static double transform_cost(const Target *target)
{
    const double on_two_ports = 2.2;
    return is_like_ice_lake(target) ? on_two_ports : 1;
}

/* The cycles for reading the same data again, if it is too large for the second cache. That has twice the size that the
 * Machine counts on wherever this matters. */
static double rereading(const Target *target, double bytes, double times)
{
    enum { BYTES_PER_CYCLE = 5 };
    return is_like_ice_lake(target) && bytes > 2 * (double)target->machine.l2_bytes ? bytes * times / BYTES_PER_CYCLE
                                                                                    : 0;
}

static int64_t weight_size(const WinogradLayer *layer)
{
    return is_integer_layer(layer) ? elem_size(I8) : elem_size(F32);
}

static int64_t filter_depth(const Window *w)
{
    return w->z.kernel * w->y.kernel * w->x.kernel * w->channels;
}

/* Fills in the cycles, the bytes and the division of the work. */
static void estimate(WinogradPlan *plan, const WinogradLayer *layer, const Target *target, const WeightBudget *budget)
{
    enum { TILE_OVERHEAD = 3 }; /* to start and store a register tile, in steps of the GEMM's inner loop */
    const Window *w = &layer->w;
    int64_t tiles = expected_tiles(plan, w);
    divide_fixed_work(plan, tiles, layer, target, 1);
    double points = plan->y.points * plan->x.points;
    double taps = plan->y.kernel.columns * plan->x.kernel.columns;
    double blocks = (double)dim_fixed(plan->blocks);
    double in_vectors = (double)(plan->slices * ceil_div(plan->depth / plan->slices, layer->dot.lanes));
    double out_vectors = (double)ceil_div(w->filters, layer->dot.lanes);
    /* Of one tap or one point. */
    double matrix_bytes = (double)(weight_size(layer) * layer->dot.group * plan->depth * w->filters);

    double products =
        blocks * points * plan->tiling.cycles * dot_cost(&layer->dot) * (double)(plan->depth + TILE_OVERHEAD);
    if (plan->transforms_late)
        products += blocks * points * (double)plan->depth * out_vectors * WEIGHT_CYCLES * transform_cost(target);
    double stored = matrix_bytes * (plan->transforms_late ? taps : points);
    double v_bytes = points * (double)(plan->block * plan->depth * LANE_BYTES);
    products += rereading(target, v_bytes, blocks * (double)dim_fixed(plan->tiling.panels.count)); /* not prefetched */
    plan->cycles =
        overlapped(products, stored / weight_bandwidth(target, budget)) +
        (double)tiles * points * (in_vectors * INPUT_CYCLES + out_vectors * OUTPUT_CYCLES) * transform_cost(target);
    plan->extra_bytes = (int64_t)stored - weight_size(layer) * filter_depth(w) * w->filters;
}

/* Direct convolution skips the kernel rows that fall on padding. This estimates the share that it does not skip, from
 * a kernel of 3 rows, where each output row that touches padding skips a third of its taps. */
static double inside_share(const Axis *axis)
{
    double outside = (double)(max_i64(axis->before, 0) + max_i64(axis->after, 0)) / (double)axis->stride;
    return fmax(1 - outside / 3 / (double)typical_size(axis->output), 1.0 / (double)axis->kernel);
}

/* The integer kernel skips no padding, and may have an instruction that takes more products at once. */
static double direct_cycles(const WinogradLayer *layer, const Target *target, const WeightBudget *budget)
{
    const Window *w = &layer->w;
    int64_t depth = filter_depth(w);
    int64_t pixels = typical_size(shape_count(SHAPE(w->images, w->z.output, w->y.output, w->x.output)));
    bool is_integer = is_integer_layer(layer);
    DotInstruction dot = is_integer ? integer_dot(target, (DotLimits){MAX_LANES, target->lanes, pixels}) : layer->dot;
    dot = with_tall_tiles(dot);
    int64_t steps = ceil_div(depth, dot.group);
    Tiling tiling = choose_dot_tiling(target, dot, DIM(pixels), steps, w->filters, MAX_ROW_POINTERS);
    double share = is_integer ? 1 : inside_share(&w->y) * inside_share(&w->z);
    /* Where many taps fall on padding, as with a wide dilation, neighbouring tiles skip the same ones. What they read
     * of a panel then stays in cache. */
    const double mostly_inside = 0.75;
    double panel_bytes = share < mostly_inside ? 0 : (double)(weight_size(layer) * depth * tiling.panels.size);
    double passes = (double)(dim_fixed(tiling.rows.count) * dim_fixed(tiling.panels.count));
    double products = tiling.cycles * dot_cost(&dot) * (double)steps * share;
    return overlapped(overlapped(products, rereading(target, panel_bytes, passes)),
                      (double)(weight_size(layer) * depth * w->filters) / weight_bandwidth(target, budget));
}

/* The transforms read the nearest input pixel in place of padding, so there must be one whenever there is an output. */
static bool suits_axis(const Axis *axis)
{
    bool has_input = dim_min(axis->input) > 0 || axis->before + axis->after < axis_reach(axis);
    return has_input && (axis->dilation == 1 || axis->stride == 1);
}

static DotInstruction layer_dot(const Kernel *k, const Target *target)
{
    return k->anchor->type.elem == F32 ? float_dot(target)
                                       : with_tall_tiles(integer_dot(target, (DotLimits){2, target->lanes, 1}));
}

static bool is_candidate(Arena *arena, const Kernel *k, const Target *target, WinogradLayer *layer)
{
    Window *w = &layer->w;
    if (target->lanes == 1 || !defined_by(k->anchor, OP_CONV) || !layer_window(k->anchor, 3, w) || w->group != 1 ||
        !k->in[1].constant || !suits_axis(&w->z) || !suits_axis(&w->y) || !suits_axis(&w->x) ||
        w->channels < MIN_CHANNELS || w->y.kernel * w->x.kernel == 1)
        return false;
    layer->k = k;
    layer->dot = layer_dot(k, target);
    if (k->anchor->type.elem == F32)
        return !k->anchor->attrs.direct;
    if (!is_byte(k->in[0].type.elem) || k->in[1].type.elem != I8 || layer->dot.group != 2)
        return false;
    layer->largest_sum = largest_centred_sum(arena, k);
    return true;
}

/* The most by which a transform can enlarge its inputs. */
static double gain(const Transform *t)
{
    double most = 0;
    for (int i = 0; i < t->rows; i++) {
        double sum = 0;
        for (int j = 0; j < t->columns; j++)
            sum += fabs(t->at[i][j]);
        most = fmax(most, sum);
    }
    return most;
}

/* Floats keep their precision in sums of a limited length. Integers must fit, whatever the input is. */
static bool is_accurate(const WinogradPlan *plan, const WinogradLayer *layer)
{
    if (!is_integer_layer(layer))
        return plan->depth <= MAX_SHALLOW_K;
    int64_t scale = plan->y.scale * plan->x.scale;
    int64_t power_of_two = scale & -scale;
    return gain(&plan->y.input) * gain(&plan->x.input) * UINT8_MAX <= INT16_MAX &&
           gain(&plan->y.kernel) * gain(&plan->x.kernel) * -INT8_MIN <= INT16_MAX &&
           layer->largest_sum <= INT32_MAX / power_of_two;
}

/* Tries each height and width of a tile, with U stored and with U made at run time. Integers have only the latter,
 * since their U would be 8 times as large. If direct convolution is cheaper than all of them, the plan has no block. */
static WinogradPlan cheapest_plan(const WinogradLayer *layer, const Target *target, const WeightBudget *budget,
                                  double price)
{
    const Window *w = &layer->w;
    bool is_integer = is_integer_layer(layer);
    double least = fmin(MAX_SHARE_OF_DIRECT * direct_cycles(layer, target, budget),
                        bfloat16_cycles(layer->k, budget->bfloat16_target, weight_bandwidth(target, budget)));
    WinogradPlan best = {0};
    WinogradPlan plan;
    for (int choice = 0; choice < 2 * MAX_OUTPUTS * MAX_OUTPUTS; choice++) {
        plan.transforms_late = choice % 2;
        if ((is_integer && !plan.transforms_late) ||
            !make_winograd_axis(1 + choice / 2 / MAX_OUTPUTS, w->y.kernel, w->y.stride, is_integer, &plan.y) ||
            !make_winograd_axis(1 + choice / 2 % MAX_OUTPUTS, w->x.kernel, w->x.stride, is_integer, &plan.x))
            continue;
        plan.slices = w->z.kernel * plan.y.slices * plan.x.slices;
        plan.depth = plan.slices * ceil_div(w->channels, layer->dot.group);
        if (!is_accurate(&plan, layer))
            continue;
        estimate(&plan, layer, target, budget);
        double cost = plan.cycles + price * (double)plan.extra_bytes;
        if (cost < least) {
            least = cost;
            best = plan;
        }
    }
    return best;
}

/* The choice does not depend on the number of threads, and so neither do the results. Several processors
 * all take the choice of the newest, and so share its weights. */
bool plan_winograd(KernelContext *ctx, WinogradLayer *layer, WinogradPlan *plan)
{
    WeightBudget *budget = ctx->budget;
    const Window *w = &layer->w;
    if (!is_candidate(ctx->temp_arena, ctx->k, ctx->target, layer))
        return false;
    const Target *newest = target_newest(ctx->target);
    WinogradLayer on_newest = *layer;
    on_newest.dot = layer_dot(ctx->k, newest);
    *plan = cheapest_plan(&on_newest, newest, budget, budget->cycles_per_byte);
    /* Layers of one shape all switch plans at the same price, so part of the budget is left over. The first layers that
     * it suffices for get the plan of the next lower price. */
    WinogradPlan richer = cheapest_plan(&on_newest, newest, budget, budget->cycles_per_byte / PRICE_STEP);
    if (richer.extra_bytes - plan->extra_bytes <= budget->spare_bytes) {
        budget->spare_bytes -= richer.extra_bytes - plan->extra_bytes;
        *plan = richer;
    }
    if (!plan->block)
        return false;
    plan->tiles =
        shape_count(SHAPE(w->images, w->z.output, tiles_along(&w->y, &plan->y), tiles_along(&w->x, &plan->x)));
    if (dim_is_fixed(plan->tiles))
        divide_fixed_work(plan, plan->tiles.constant, layer, ctx->target, ctx->tasks);
    else
        divide_varying_work(plan, layer, ctx->target, ctx->tasks);
    return true;
}

/* Raises the price until the layers' cheapest plans together fit the budget. */
WeightBudget budget_weights(const Program *p, const CodegenOptions *options)
{
    const Target *target = target_newest(options->target);
    Arena arena = {0};
    WeightBudget budget = {.model_bytes = constant_bytes(p), .bfloat16_target = options->bfloat16_target};
    LIST(WinogradLayer) layers = {0};
    EACH (const Instr, instr, p->code) {
        WinogradLayer layer = {0};
        if (instr->node && defined_by(anchor_of(instr->node), OP_CONV) &&
            is_candidate(&arena, instr_open_kernel(&arena, instr), target, &layer))
            PUSH(&arena, layers, layer);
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
