/* A few rows times a large matrix that is given at run time, and whose lines lie along n. Reading it is all the cost.
 * A panel would take a short piece from each of its rows, which memory delivers at a fraction of its speed. So here k
 * is split after all, into slabs of a few rows that are read from end to end, and the sums wait in scratch meanwhile:
 *
 *     parallel for batch, chunk of panels:
 *         for slab:
 *             for panel in chunk, tile:   sums += the tile's part of A x the slab's part of the panel
 *         for panel in chunk, tile:       the epilogue */
#include "backend/kernels/gemm/loops.h"

typedef struct Slabs {
    GemmLoops at;
    Range chunk;
    Expr *sums; /* the task's: [panel in chunk][row][column] */
    Part slab;
} Slabs;

static Panel waiting_sums(const Slabs *s)
{
    const GemmLoops *at = &s->at;
    Builder *b = at->ctx->b;
    int width = (int)round_up(at->plan->tiling.panels.size, at->plan->tiling.lanes);
    Expr *row = ix_madd(b, ex_sub(b, at->columns.number, s->chunk.first), dim_max(at->gemm->m), at->origin.row);
    return (Panel){ex_let(b, ex_offset(b, s->sums, at->gemm->dot.factor, ix_times(b, row, width))), DIM(width), true};
}

static Tile open_tile(const GemmLoops *at, const Panel *start)
{
    return tile_open_as(at->ctx->b, at->gemm->dot.factor, at->rows, at->columns, at->plan->tiling.lanes, start);
}

static void clear_tile(const Slabs *s)
{
    Panel sums = waiting_sums(s);
    Tile tile = open_tile(&s->at, NULL);
    tile_spill(s->at.ctx->b, &tile, sums.pointer, sums.stride.constant);
}

static void add_slab_to_tile(const Slabs *s)
{
    const GemmLoops *at = &s->at;
    Builder *b = at->ctx->b;
    const Matrix *left = at->gemm->context;
    Elem elem = at->gemm->dot.factor;
    Expr *rows[MAX_TILE_ROWS];
    matmul_tile_rows(at, rows);
    for (int r = 0; r < at->rows; r++)
        rows[r] = ex_offset(b, rows[r], elem, ix_times(b, s->slab.start, left->column_stride));
    Matrix right = gemm_unpacked_panel(at);
    Panel panel = {ex_offset(b, right.pointer, elem, ix_times(b, s->slab.start, right.row_stride)), right.row_stride};
    Panel sums = waiting_sums(s);
    Tile tile = open_tile(at, &sums);
    tile_multiply(b, &tile, rows, left->column_stride, panel, DIM(s->slab.size), (Prefetch){0});
    tile_spill(b, &tile, sums.pointer, sums.stride.constant);
}

static void finish_tile(const Slabs *s)
{
    const Kernel *k = s->at.ctx->k;
    Panel sums = waiting_sums(s);
    Tile tile = open_tile(&s->at, &sums);
    gemm_store_tile(&s->at, &tile, k->anchor->in.len > 2 ? &k->in[2] : NULL);
}

static void for_each_tile(Slabs *s, void (*step)(const Slabs *s))
{
    GemmLoops *at = &s->at;
    Builder *b = at->ctx->b;
    const Tiling *tiling = &at->plan->tiling;
    FOR_IN (b, panel, s->chunk)
        FOR_EACH_SIZE (b, columns, tiling->panels, panel)
            FOR (b, tile, tiling->rows.count)
                FOR_EACH_SIZE (b, rows, tiling->rows, tile) {
                    at->columns = columns;
                    at->origin.row = rows.start;
                    at->rows = rows.size;
                    at->tile_in_block = tile;
                    step(s);
                }
}

static bool suits_slabs(const KernelContext *ctx, const Gemm *gemm)
{
    enum { MAX_ROWS = 32 }; /* on Ice Lake. With more, packing is a small part of the time */
    enum { PAGE = 4096 };   /* much shorter rows share a page, within which processors fetch ahead on their own */
    const Operand *right = &ctx->k->in[1];
    int64_t row_bytes = typical_size(gemm->n) * elem_size(gemm->dot.factor);
    return !ctx->options->small && !gemm->microkernel->pack_row && !right->constant &&
           right->type.elem == gemm->dot.factor && dim_equal(gemm->right.column_stride, 1) &&
           dim_equal(gemm->segments, 1) && dim_max(gemm->m) <= MAX_ROWS && dim_max(gemm->k) <= MAX_SHALLOW_K &&
           row_bytes >= PAGE / 2 && row_bytes * typical_size(gemm->k) > 2 * ctx->target->machine.l2_bytes;
}

bool generate_in_slabs(KernelContext *ctx, const Gemm *gemm)
{
    enum { SLAB_ROWS = 16 }; /* each is a stream for the processor to follow; 8 were 5% slower on Ice Lake */
    Builder *b = ctx->b;
    if (!suits_slabs(ctx, gemm))
        return false;
    GemmPlan plan = plan_gemm(ctx, gemm, NULL);
    Partition panels = plan.tiling.panels;
    context_describe(ctx, "%s in slabs, tile %dx%d", gemm->name, plan.tiling.rows.size, panels.size);
    /* A chunk's sums take at most a quarter of the second cache. */
    int64_t panel_size = dim_max(gemm->m) * round_up(panels.size, plan.tiling.lanes);
    int64_t most = max_i64(ctx->target->machine.l2_bytes / 4 / (panel_size * elem_size(gemm->dot.factor)), 1);
    most = min_i64(most, ceil_div(dim_max(panels.count), ctx->tasks));
    Expr *scratch = context_add_scratch(ctx, gemm->dot.factor, ctx->tasks * most * panel_size);
    Dim chunks = dim_smaller(dim_round_up(dim_ceil_div(panels.count, most), ctx->tasks), panels.count);
    Partition slabs = partition_in_steps(gemm->k, SLAB_ROWS, 1);

    PARALLEL_FOR (ctx->k, item, dim_mul(gemm->batches, chunks)) {
        Slabs s = {{ctx, gemm, &plan, {ex_let(b, ix_div(b, item, chunks)), ix(b, 0), ix(b, 0)}}};
        s.at.block = ix(b, 0);
        s.chunk = chunk_range(b, ix_mod(b, item, chunks), chunks, panels.count);
        s.sums = ex_let(b, ex_offset(b, scratch, gemm->dot.factor, ix_times(b, b->task, most * panel_size)));
        for_each_tile(&s, clear_tile);
        FOR (b, number, slabs.count)
            FOR_EACH_SIZE (b, slab, slabs, number) {
                s.slab = slab;
                for_each_tile(&s, add_slab_to_tile);
            }
        for_each_tile(&s, finish_tile);
    }
    return true;
}
