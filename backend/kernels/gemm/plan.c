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
    int64_t m, n;
    int64_t column_bytes; /* of a panel that the tiles of a block read in turn; 0 if each tile has to fetch it anyway */
} TileSearch;

/* One step of k takes as long as its multiply-adds, its loads, or the wait for the sums of the step before. */
static double step_cycles(int rows, int vectors)
{
    enum { PER_CYCLE = 2, FMA_LATENCY = 4 };
    const double load_cycles = 1.0 / 16; /* tuned: of two tiles that are otherwise equal, prefer fewer loads */
    double loads = rows + vectors;
    return rows && vectors ? fmax(fmax(rows * vectors, loads) / PER_CYCLE, FMA_LATENCY) + loads * load_cycles : 0;
}

static double panel_cycles(Partition rows, int vectors)
{
    return (double)rows.large * step_cycles(rows.size, vectors) +
           (double)(rows.count - rows.large) * step_cycles(rows.small_size, vectors);
}

/* A float32 tile needs registers for its sums, a row of the panel, one broadcast and, without a fused multiply-add, one
 * product. One too many halves the speed. Compilers spill from a tile that fills 32 exactly, so that leaves two free.
 */
static int rows_by_registers(const Target *target, int vectors)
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
        return s->m == 1 && vectors <= 2 * tile.vectors;
    return s->n <= s->dot.lanes && s->dot.lanes > 1 && tile.rows > 2 ? ONE_VECTOR_ROWS : tile.rows;
}

static Tiling estimate(const TileSearch *s, Partition rows, int vectors)
{
    const double l2_line_cycles = 0.1;      /* tuned: lost to each line of a panel that comes from the second cache */
    const double split_line_penalty = 1.02; /* tuned: for panels that write parts of the result's cache lines */
    /* A dot product has one width, while a multiply-add can also take a narrower vector. */
    int lanes = s->dot.tile.rows ? s->dot.lanes : lanes_for(s->n, s->dot.lanes);
    Tiling t = {rows, partition_greedily(s->n, vectors * lanes), lanes};
    t.cycles = (double)t.panels.large * panel_cycles(rows, (int)ceil_div(t.panels.size, lanes)) +
               panel_cycles(rows, (int)ceil_div(t.panels.small_size, lanes));
    if (s->column_bytes * t.panels.size > s->target->machine.l1_bytes)
        t.cycles += l2_line_cycles * (double)rows.count * (double)s->n * LANE_BYTES / CACHE_LINE;
    if (t.panels.count > 1 && vectors * lanes * LANE_BYTES % CACHE_LINE)
        t.cycles *= split_line_penalty;
    return t;
}

/* The cheapest width for tiles of the given heights. */
static Tiling search_widths(const TileSearch *s, Partition rows)
{
    Tiling best = estimate(s, rows, 1);
    for (int vectors = 2; vectors <= MAX_TILE_VECTORS && max_tile_rows(s, vectors) >= rows.size; vectors++) {
        Tiling t = estimate(s, rows, vectors);
        best = t.cycles < best.cycles ? t : best;
    }
    return best;
}

static Tiling search_tiles(const TileSearch *s, int max_rows)
{
    Tiling best = {.cycles = INFINITY};
    for (int vectors = 1; vectors <= MAX_TILE_VECTORS && max_tile_rows(s, vectors); vectors++) {
        Tiling t = search_widths(s, partition_evenly(s->m, (int)min_i64(max_tile_rows(s, vectors), max_rows)));
        best = t.cycles < best.cycles ? t : best;
    }
    return best;
}

Tiling choose_tiling(const Target *target, int64_t m, int64_t k, int64_t n, int max_rows)
{
    return search_tiles(&(TileSearch){target, float_dot(target), m, n, k * elem_size(F32)}, max_rows);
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
        bool has_vectors = gemm->right.column_stride == 1 || gemm->n == 1;
        bool avoids_copy = plan->tiles < MIN_TILES_TO_PACK || ctx->options->small;
        plan->panels = has_vectors && avoids_copy ? PANELS_IN_PLACE : PANELS_PACKED_LATE;
    }
}

/* Each block reads all of B again. If B is large, blocks are as high as half the second cache allows. If B takes at
 * most a quarter of that cache, reading it again is cheap, and a block's rows of A and C take half of the first. */
static int64_t rows_in_cache(const Machine *machine, const Gemm *gemm, const GemmPlan *plan, int64_t b_bytes)
{
    enum { MIN_ROWS = 96, MIN_TILES = 4 }; /* tuned: to repay fetching a panel from memory, and from the second cache */
    if (plan->panels != PANELS_CONSTANT || b_bytes > machine->l2_bytes / 4)
        return max_i64(machine->l2_bytes / 2 / gemm->row_bytes, MIN_ROWS);
    int64_t min_tiles = b_bytes <= machine->l1_bytes / 2 ? 1 : MIN_TILES;
    int64_t c_row_bytes = gemm->groups * gemm->n * LANE_BYTES;
    return max_i64(machine->l1_bytes / 2 / (gemm->row_bytes + c_row_bytes), min_tiles * plan->tiling.rows.size);
}

/* Rows that are read in place cost nothing to come back to, so every panel is a unit of work. Threads take blocks of
 * their own, unless there is one block, B is the larger operand, and its panels divide well among them. */
static void block_rows_in_place(const KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    enum { MANY_PER_TASK = 8 }; /* with so many items each, one more delays a thread by at most an eighth */
    const Machine *machine = &ctx->target->machine;
    int64_t matrix_bytes = gemm->k * gemm->n * elem_size(gemm->dot.factor);
    int64_t b_bytes = gemm->groups * matrix_bytes;
    int64_t tiles_in_block = ceil_div(rows_in_cache(machine, gemm, plan, b_bytes), plan->tiling.rows.size);
    int64_t blocks = ceil_div(plan->tiles, tiles_in_block);
    int64_t items = gemm->batches * gemm->groups * plan->tiling.panels.count;
    bool divides_well = items % ctx->tasks == 0 || items >= MANY_PER_TASK * ctx->tasks;
    bool a_is_larger = gemm->segments * gemm->m * gemm->row_bytes > b_bytes;
    if ((blocks > 1 || a_is_larger || !divides_well) && gemm->batches % ctx->tasks)
        blocks = round_up(blocks, ctx->tasks);
    plan->blocks = min_i64(blocks, plan->tiles);
    plan->chunks = plan->tiling.panels.count;
    plan->prefetches = plan->panels == PANELS_CONSTANT && plan->tiling.lanes > 1 && matrix_bytes > machine->l1_bytes;
}

/* Packed rows cost scratch and time, so a block is one tile, which meets all the panels. If that gives the threads too
 * little to share, each packs all the rows, and takes a chunk of the panels. */
static void block_packed_rows(const KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    enum { ENOUGH_PER_TASK = 4 }; /* with so many items each, one more delays a thread by at most a quarter */
    bool is_enough = gemm->batches * gemm->groups * plan->tiles >= ENOUGH_PER_TASK * ctx->tasks;
    plan->chunks = is_enough ? 1 : min_i64(ctx->tasks, plan->tiling.panels.count);
    plan->blocks = plan->chunks == ctx->tasks && ctx->tasks > 1 ? 1 : plan->tiles;
    int64_t size = plan->tiles / plan->blocks * plan->tiling.rows.size * gemm->packed_k;
    plan->block_size = round_up(size, ctx->tasks > 1 ? CACHE_LINE : 1); /* threads share no line */
}

GemmPlan plan_gemm(const KernelContext *ctx, const Gemm *gemm, const Partition *rows)
{
    bool packs_rows = gemm->microkernel->pack_row != NULL;
    TileSearch search = {ctx->target, gemm->dot, gemm->m, gemm->n,
                         packs_rows ? 0 : gemm->k * elem_size(gemm->dot.factor)};
    GemmPlan plan = {.tiling = rows ? search_widths(&search, *rows) : search_tiles(&search, gemm->max_rows)};
    plan.tiles = gemm->segments * plan.tiling.rows.count;
    choose_panel_source(ctx, gemm, &plan);
    (packs_rows ? block_packed_rows : block_rows_in_place)(ctx, gemm, &plan);
    return plan;
}
