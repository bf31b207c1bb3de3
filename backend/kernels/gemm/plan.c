/* The cost model of a GEMM: the tile from the registers, the block from the caches, and the work of each thread.
 *
 * Times are in cycles of a core that starts two vector multiply-adds and two vector loads in each, as Zen 3 does. A
 * constant that is called tuned has no formula: the plans were tuned on Zen 3 and, for AVX-512, on Zen 5. */
#include <math.h>

#include "backend/kernels/gemm/loops.h"

/* What a tile is chosen for. */
typedef struct TileSearch {
    const Target *target;
    DotInstruction dot;
    Dim m, n;
    int64_t column_bytes; /* of a panel that the tiles of a block read in turn; 0 if each tile has to fetch it anyway */
    bool has_few_heights;
    int strip; /* as in a Tiling */
} TileSearch;

/* One step of k takes as long as its multiply-adds, its loads, or the wait for the sums of the step before. */
static double step_cycles(const DotInstruction *dot, int rows, int vectors)
{
    enum { PER_CYCLE = 2, FMA_LATENCY = 4 };
    const double load_cycles = 1.0 / 16; /* tuned: of two tiles that are otherwise equal, prefer fewer loads */
    double loads = rows + vectors;
    double latency = fmax(dot->latency, FMA_LATENCY);
    return rows && vectors ? fmax(fmax(rows * vectors, loads) / PER_CYCLE, latency) + loads * load_cycles : 0;
}

/* Where m is this number. A rest that goes in single rows is left out: such an m is large, or speed matters little. */
static double panel_cycles(const DotInstruction *dot, Partition rows, int64_t m, int vectors)
{
    Partition at = dim_is_fixed(rows.total) ? rows : partition_evenly(m, rows.size);
    return (double)at.large.constant * step_cycles(dot, at.size, vectors) +
           (double)(at.count.constant - at.large.constant) * step_cycles(dot, (int)at.small_size.constant, vectors);
}

/* A float32 tile needs registers for its sums, a row of the panel, one broadcast and, without a fused multiply-add, one
 * product. One too many halves the speed. Compilers spill from a tile that fills 32 exactly, so that leaves two free.
 */
int rows_by_registers(const Target *target, int vectors)
{
    int others = target->registers > 16 && target->lanes > 1 ? 3 : target->has_fma ? 1 : 2;
    return (int)max_i64((target->registers - others - vectors) / vectors, 1);
}

/* The most rows that a tile of so many vectors can have; 0 if it is too wide. An instruction's own tile has two
 * variants that fit the same registers: twice as wide for a single row, and taller for a single vector. */
static int max_tile_rows(const TileSearch *s, int vectors)
{
    TileShape tile = s->dot.tile;
    if (!tile.rows)
        return vectors < s->target->registers - 1 ? rows_by_registers(s->target, vectors) : 0;
    enum { ONE_VECTOR_ROWS = 8 }; /* PER_CYCLE x FMA_LATENCY sums keep the multipliers busy */
    if (vectors > tile.vectors)
        return dim_equal(s->m, 1) && tile.rows > 1 && vectors <= 2 * tile.vectors;
    if (tile.sums)
        return tile.sums / vectors;
    bool is_one_vector = dim_max(s->n) <= s->dot.lanes && s->dot.lanes > 1 && tile.rows > 2;
    return is_one_vector ? (int)min_i64(ONE_VECTOR_ROWS, tile.rows * tile.vectors) : tile.rows;
}

static double cycles_at(const TileSearch *s, const Tiling *t, int64_t m, int64_t n)
{
    const double l2_line_cycles = 0.1;      /* tuned: lost to each line of a panel that comes from the second cache */
    const double split_line_penalty = 1.02; /* tuned: for panels that write parts of the result's cache lines */
    int width = t->panels.size;
    int lane_bytes = (int)max_i64(elem_size(s->dot.factor), LANE_BYTES);
    int64_t whole = n / width;
    int rest = (int)ceil_div(n % width, t->lanes);
    double cycles =
        (double)whole * panel_cycles(&s->dot, t->rows, m, (int)ceil_div(width, t->lanes)) +
        (t->panels.overshoots ? rest * panel_cycles(&s->dot, t->rows, m, 1) : panel_cycles(&s->dot, t->rows, m, rest));
    if (!s->dot.tile.rows && s->column_bytes * width > s->target->machine.l1_bytes)
        cycles += l2_line_cycles * (double)ceil_div(m, t->rows.size) * (double)n * lane_bytes / CACHE_LINE;
    return n > width && width * lane_bytes % CACHE_LINE ? cycles * split_line_penalty : cycles;
}

static Tiling estimate(const TileSearch *s, Partition rows, int vectors)
{
    /* A dot product has one width, while a multiply-add can also take a narrower vector. */
    int lanes = s->dot.tile.rows || s->dot.group > 1 ? s->dot.lanes : lanes_for(dim_max(s->n), s->dot.lanes);
    Tiling t = {rows, partition_in_steps(s->n, vectors * lanes, lanes), lanes, .strip = s->strip};
    t.cycles = cycles_at(s, &t, typical_size(s->m), typical_size(s->n));
    return t;
}

/* A tile must suit all sizes, so the time for each element of the largest result counts as much as the typical one's.
 */
static double cost(const TileSearch *s, const Tiling *t)
{
    double scale =
        (double)typical_size(s->m) / (double)dim_max(s->m) * (double)typical_size(s->n) / (double)dim_max(s->n);
    return t->cycles + cycles_at(s, t, dim_max(s->m), dim_max(s->n)) * scale;
}

/* The cheapest width for tiles of the given heights. */
static Tiling search_widths(const TileSearch *s, Partition rows)
{
    Tiling best = estimate(s, rows, 1);
    for (int vectors = 2; vectors <= MAX_TILE_VECTORS && max_tile_rows(s, vectors) >= rows.size; vectors++) {
        Tiling t = estimate(s, rows, vectors);
        if (width_suits_strips(s->strip, vectors * t.lanes, dim_max(s->n)) && cost(s, &t) < cost(s, &best))
            best = t;
    }
    return best;
}

/* Even heights waste the least time. Where m varies each height needs code of its own, so there are only so many. */
static Partition partition_rows(const TileSearch *s, int max_rows)
{
    enum { MAX_HEIGHTS = 8 }; /* which keeps the multipliers busy even with one vector */
    if (dim_is_fixed(s->m))
        return partition_evenly(s->m, max_rows);
    return s->has_few_heights ? partition_in_steps(s->m, max_rows, 1)
                              : partition_evenly(s->m, (int)min_i64(max_rows, MAX_HEIGHTS));
}

static Tiling search_tiles(const TileSearch *s, int max_rows)
{
    Tiling best = search_widths(s, partition_rows(s, (int)min_i64(max_tile_rows(s, 1), max_rows)));
    for (int vectors = 2; vectors <= MAX_TILE_VECTORS && max_tile_rows(s, vectors); vectors++) {
        Tiling t = search_widths(s, partition_rows(s, (int)min_i64(max_tile_rows(s, vectors), max_rows)));
        best = cost(s, &t) < cost(s, &best) ? t : best;
    }
    return best;
}

Tiling choose_dot_tiling(const Target *target, DotInstruction dot, Dim m, int64_t k, int64_t n, int max_rows)
{
    return search_tiles(&(TileSearch){target, dot, m, DIM(n), k * elem_size(F32), .strip = strip_width(target, n)},
                        max_rows);
}

/* The longer of the two, and a part of the shorter. */
double overlapped(double computing, double fetching)
{
    const double not_hidden = 0.15;
    return fmax(computing, fetching) + not_hidden * fmin(computing, fetching);
}

static void choose_panel_source(const KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    enum { MIN_TILES_TO_PACK = 3 }; /* tuned: fewer tiles do not repay a copy of the panel */
    const Kernel *k = ctx->k;
    if (!gemm->microkernel->pack_panel) {
        plan->panels = k->in[1].constant ? PANELS_CONSTANT : PANELS_PACKED_FIRST;
    } else if (k->in[1].constant && (k->anchor->in.len <= 2 || k->in[2].constant)) { /* the bias is packed too */
        plan->panels = PANELS_CONSTANT;
    } else {
        bool has_vectors = dim_equal(gemm->right.column_stride, 1) || dim_equal(gemm->n, 1);
        bool avoids_copy = dim_typical(plan->tiles) < MIN_TILES_TO_PACK || ctx->options->small;
        bool is_ready = k->in[1].type.elem == gemm->dot.factor && gemm->dot.group == 1;
        plan->panels = has_vectors && avoids_copy && is_ready ? PANELS_IN_PLACE : PANELS_PACKED_LATE;
    }
}

int64_t rows_in_tall_block(const Machine *machine, const Gemm *gemm)
{
    enum { MIN_ROWS = 96 }; /* tuned: to repay fetching a panel from memory */
    return max_i64(machine->l2_bytes / 2 / gemm->row_bytes, MIN_ROWS);
}

/* Each block reads all of B again. If B is large, blocks are as high as half the second cache allows. If B takes at
 * most a quarter of that cache, reading it again is cheap, and a block's rows of A and C take half of the first. */
static int64_t rows_in_cache(const Machine *machine, const Gemm *gemm, const GemmPlan *plan, int64_t b_bytes)
{
    enum { MIN_TILES = 4 };          /* tuned: to repay fetching a panel from the second cache */
    enum { MIN_ROWS_TO_PACK = 384 }; /* measured on Ice Lake: to repay copying the panel for each block */
    if (plan->panels == PANELS_PACKED_LATE && !gemm->microkernel->pack_row)
        return max_i64(machine->l2_bytes / 2 / gemm->row_bytes, MIN_ROWS_TO_PACK);
    if (plan->panels != PANELS_CONSTANT || b_bytes > machine->l2_bytes / 4)
        return rows_in_tall_block(machine, gemm);
    int64_t min_tiles = b_bytes <= machine->l1_bytes / 2 ? 1 : MIN_TILES;
    int64_t c_row_bytes = gemm->groups * typical_size(gemm->n) * LANE_BYTES;
    return max_i64(machine->l1_bytes / 2 / (gemm->row_bytes + c_row_bytes), min_tiles * plan->tiling.rows.size);
}

/* Rows that are read in place cost nothing to come back to, so every panel is a unit of work. Threads take blocks of
 * their own, unless there is one block, B is the larger operand, and its panels divide well among them. Where
 * sizes vary, that is judged at the least ones: with many blocks the threads' shares come out even anyway. */
static void block_for_cache(const KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    enum { MANY_PER_TASK = 8 }; /* with so many items each, one more delays a thread by at most an eighth */
    const Machine *machine = &ctx->target->machine;
    int64_t matrix_bytes = typical_size(gemm->k) * typical_size(gemm->n) * elem_size(gemm->dot.factor);
    int64_t b_bytes = gemm->groups * matrix_bytes;
    int64_t tiles_in_block = ceil_div(rows_in_cache(machine, gemm, plan, b_bytes), plan->tiling.rows.size);
    Dim blocks = dim_ceil_div(plan->tiles, tiles_in_block);
    Dim items = shape_count(SHAPE(gemm->batches, gemm->groups, plan->tiling.panels.count));
    bool divides_well = dim_is_multiple(items, ctx->tasks, NULL) || dim_min(items) >= MANY_PER_TASK * ctx->tasks;
    bool a_is_larger = dim_min(dim_mul(gemm->segments, gemm->m)) * gemm->row_bytes > b_bytes;
    bool shares_batches = dim_is_multiple(gemm->batches, ctx->tasks, NULL);
    bool shares_panels = !shares_batches && dim_min(blocks) <= 1 && !a_is_larger && divides_well;
    if (!shares_batches && !shares_panels)
        blocks = dim_round_up(blocks, ctx->tasks);
    plan->blocks = dim_smaller(blocks, plan->tiles);
    plan->block_tiles = min_i64(tiles_in_block, dim_max(dim_ceil_div(plan->tiles, plan->blocks)));
    plan->chunks = plan->tiling.panels.count;
    if (gemm->microkernel->pack_row) { /* each chunk packs the block anew, so there is one unless threads need more */
        Dim few = dim_is_less(shape_count(SHAPE(gemm->batches, gemm->groups, plan->blocks)), ctx->tasks);
        Dim more = dim_sub(dim_smaller(ctx->tasks, plan->chunks), 1);
        plan->chunks = dim_add(shares_panels ? more : dim_mul(few, more), 1);
    }
    /* The weights of a recurrent cell are still in cache from the step before. */
    bool is_warm = ctx->is_in_loop && dim_equal(plan->tiles, 1) && b_bytes <= machine->l3_bytes;
    plan->prefetches =
        plan->panels == PANELS_CONSTANT && plan->tiling.lanes > 1 && matrix_bytes > machine->l1_bytes && !is_warm;
}

/* Packed rows cost scratch and time, so a block is one tile, which meets all the panels. If that gives the threads too
 * little to share, each packs all the rows, and takes a chunk of the panels. */
static void block_by_tile(const KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    enum { ENOUGH_PER_TASK = 4 }; /* with so many items each, one more delays a thread by at most a quarter */
    Dim items = shape_count(SHAPE(gemm->batches, gemm->groups, plan->tiles));
    /* 1 if the items are too few, and else 0. */
    Dim lacks = dim_smaller(dim_larger(dim_sub(ENOUGH_PER_TASK * ctx->tasks, items), 0), 1);
    Dim most = dim_smaller(ctx->tasks, plan->tiling.panels.count);
    plan->chunks = dim_add(dim_mul(lacks, dim_sub(most, 1)), 1);
    bool is_one_block = dim_equal(plan->chunks, ctx->tasks) && ctx->tasks > 1;
    plan->blocks = is_one_block ? DIM(1) : plan->tiles;
    plan->block_tiles = is_one_block ? dim_max(plan->tiles) : 1;
}

GemmPlan plan_gemm(const KernelContext *ctx, const Gemm *gemm, const Partition *rows)
{
    bool is_tile_by_tile = gemm->microkernel->pack_row && !gemm->microkernel->has_tall_blocks;
    TileSearch search = {ctx->target,
                         gemm->dot,
                         gemm->m,
                         gemm->n,
                         is_tile_by_tile ? 0 : dim_typical(gemm->k) * elem_size(gemm->dot.factor),
                         gemm->has_few_heights || ctx->options->small};
    search.strip = ctx->k->in[1].constant ? strip_width(ctx->target, dim_max(gemm->n)) : 0;
    GemmPlan plan = {.tiling = rows ? search_widths(&search, *rows) : search_tiles(&search, gemm->max_rows)};
    plan.tiles = dim_mul(gemm->segments, plan.tiling.rows.count);
    choose_panel_source(ctx, gemm, &plan);
    plan.tiling.strip = plan.panels == PANELS_CONSTANT ? search.strip : 0;
    (is_tile_by_tile ? block_by_tile : block_for_cache)(ctx, gemm, &plan);
    if (gemm->block_rows) {
        plan.block_tiles = min_i64(ceil_div(gemm->block_rows, plan.tiling.rows.size), dim_max(plan.tiles));
        plan.blocks = dim_ceil_div(plan.tiles, plan.block_tiles);
    }
    return plan;
}
