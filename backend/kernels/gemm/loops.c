/* The loops around a tile, after Goto's GEMM.
 *
 *     parallel for batch, block of tiles, group, chunk of panels:
 *         pack the block's rows of A                      unless the microkernel reads them in place
 *         for panel in chunk:
 *             pack the panel of B                         unless that is done already
 *             for tile in block:
 *                 the microkernel                         while fetching a part of the next panel
 *
 * A block's rows stay in cache while the panels pass by. Unlike Goto's, these loops never split k, so C is written once
 * and the epilogue applies to sums that are still in registers. */
#include "backend/kernels/gemm/loops.h"

#include "backend/kernels/stream.h"
#include "ir/loop/interleave.h"

Gemm gemm_of(const Node *layer)
{
    Shape result = shape_of(layer);
    Shape right = shape_of(layer->in.at[1]);
    Gemm gemm = {.groups = 1, .batches = DIM(1), .segments = DIM(1), .max_rows = MAX_TILE_ROWS};
    gemm.m = shape_product(result, 0, result.len - 1);
    gemm.n = dim_of(layer, -1);
    if (layer->op != OP_MATMUL) { /* the weights have a row for each column */
        gemm.groups = max_i64(layer->attrs.group, 1);
        gemm.matrices = DIM(gemm.groups);
        gemm.n = dim_div(gemm.n, gemm.groups);
        gemm.k = shape_product(right, 1, right.len);
        return gemm;
    }
    gemm.k = right.at[right.len - 2];
    gemm.matrices = shape_product(right, 0, right.len - 2);
    if (!dim_equal(gemm.matrices, 1)) { /* batches that share one B are just more rows */
        gemm.batches = shape_product(result, 0, result.len - 2);
        gemm.m = dim_of(layer, -2);
    }
    return gemm;
}

Dim gemm_steps(const Gemm *gemm)
{
    return dim_ceil_div(gemm->k, gemm->dot.group);
}

Expr *gemm_matrix_number(const GemmLoops *at)
{
    const Node *layer = at->ctx->k->anchor;
    return layer->op == OP_MATMUL ? matmul_batch(at->ctx->b, layer, 1, at->origin.batch) : at->origin.group;
}

Matrix gemm_unpacked_panel(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const Operand *right = &at->ctx->k->in[1];
    Expr *corner = operand_offset(b, right, ix_times(b, gemm_matrix_number(at), dim_mul(at->gemm->k, at->gemm->n)));
    Matrix source = at->gemm->right;
    source.elem = right->type.elem;
    source.pointer = ex_let(
        b, ex_offset(b, right->pointer, source.elem, ix_madd(b, at->columns.start, source.column_stride, corner)));
    return source;
}

Expr *gemm_result_index(const GemmLoops *at, int row)
{
    Builder *b = at->ctx->b;
    const Gemm *gemm = at->gemm;
    Expr *segment = ix_madd(b, at->origin.batch, gemm->segments, at->origin.segment);
    Expr *line = ix_madd(b, segment, gemm->m, ix_plus(b, at->origin.row, row));
    return ix_times(b, ix_madd(b, line, gemm->groups, at->origin.group), gemm->n);
}

void gemm_result_rows(const GemmLoops *at, int count, Expr **rows, Expr **exists)
{
    for (int r = 0; r < count; r++) {
        exists[r] = ex_int(at->ctx->b, BOOL, true);
        rows[r] = at->gemm->result_index ? at->gemm->result_index(at, r, &exists[r]) : gemm_result_index(at, r);
    }
}

void gemm_store_tile(const GemmLoops *at, const Tile *tile, const Operand *bias)
{
    Kernel *k = at->ctx->k;
    Builder *b = k->b;
    const Gemm *gemm = at->gemm;
    Expr *rows[MAX_TILE_ROWS] = {0};
    Expr *exists[MAX_TILE_ROWS] = {0};
    gemm_result_rows(at, tile->rows, rows, exists);
    Tile finished = *tile;
    Interleaver interleaver = {0};
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++) {
            interleave_sequence(b, &interleaver);
            Expr *column = ix_plus(b, at->columns.start, v * tile->lanes);
            Lanes lanes = tile_lanes(tile, v);
            Expr *sum = tile->sums[r][v];
            if (bias)
                sum = ex_add(b, sum, operand_load(b, bias, ix_madd(b, at->origin.group, gemm->n, column), lanes));
            Expr *index = ex_add(b, rows[r], column);
            if (gemm->sink)
                finished.sums[r][v] = ex_splat(b, kernel_finish_value(k, index, sum, lanes), lanes.count);
            else
                IF (b, exists[r])
                    kernel_store(k, index, sum, lanes);
        }
    interleave_finish(b, &interleaver);
    if (gemm->sink)
        gemm->sink->take(gemm->sink, at, &finished);
}

/* The rows of the tiles from `first` on are packed one after the other, in the task's own scratch. */
static Expr *packed_row(const GemmLoops *at, Expr *row_in_block)
{
    Builder *b = at->ctx->b;
    Expr *index = ix_madd(b, b->task, at->plan->block_size, ix_times(b, row_in_block, at->gemm->packed_k));
    return ex_offset(b, at->plan->packed_a, at->gemm->dot.factor, index);
}

static void pack_block(const GemmLoops *at, Range block)
{
    Builder *b = at->ctx->b;
    Partition heights = at->plan->tiling.rows;
    FOR_IN (b, number, block) {
        Expr *tile = ix_assume(b, number, at->plan->tiles);
        Expr *segment = ex_let(b, ix_div(b, tile, heights.count));
        FOR_EACH_SIZE (b, rows, heights, ix_mod(b, tile, heights.count))
            FOR (b, r, rows.size) {
                Expr *to = packed_row(at, ix_madd(b, ex_sub(b, number, block.first), heights.size, r));
                at->gemm->microkernel->pack_row(at, ix_madd(b, segment, at->gemm->m, ex_add(b, rows.start, r)), to);
            }
    }
}

/* Where m varies, several tiles of even heights are each at least half as high as a tile can be. */
static bool is_lone_tile(const GemmLoops *at)
{
    Partition heights = at->plan->tiling.rows;
    bool is_low = !dim_is_fixed(heights.small_size) && 2 * at->rows < heights.size;
    return dim_equal(at->plan->tiles, 1) || (is_low && dim_equal(at->gemm->segments, 1));
}

/* The next panel follows this one in memory. Each tile of the block fetches an equal part of it. If their number
 * varies, the code is made for blocks of a few tiles at least, and shorter ones fetch only the start of the panel.
 * A lone tile reads each weight once, so it fetches them as a stream: a whole panel would crowd the caches. */
static Prefetch part_of_next_panel(const GemmLoops *at)
{
    enum { FEW_TILES = 2 };
    Builder *b = at->ctx->b;
    Dim k = gemm_steps(at->gemm);
    Dim width = at->panel.strip ? DIM(round_up(at->columns.size, at->panel.strip)) : at->panel.stride;
    Dim bytes_per_k = dim_mul(width, elem_size(at->plan->stored));
    if (is_lone_tile(at) && !at->panel.strip)
        return (Prefetch){at->panel.pointer, bytes_per_k, .stream_pages = weight_stream_pages(at->ctx)};
    Dim tiles = dim_div(at->plan->tiles, at->plan->blocks);
    Dim bytes = dim_ceil_div(bytes_per_k, dim_is_fixed(tiles) ? tiles : dim_larger(tiles, FEW_TILES));
    Expr *offset = ix_madd(b, at->tile_in_block, dim_mul(bytes, k), ix(b, dim_mul(bytes_per_k, k)));
    return (Prefetch){ex_let(b, ex_offset(b, at->panel.pointer, U8, offset)), bytes};
}

static void multiply_block_by_panel(GemmLoops *at, Range block)
{
    Builder *b = at->ctx->b;
    const Microkernel *microkernel = at->gemm->microkernel;
    Partition heights = at->plan->tiling.rows;
    if (at->plan->panels == PANELS_PACKED_LATE)
        microkernel->pack_panel(at);
    if (microkernel->open_panel)
        microkernel->open_panel(at);
    FOR_IN (b, number, block) {
        at->tile_in_block = ex_sub(b, number, block.first);
        if (microkernel->pack_row)
            at->packed_rows = packed_row(at, ix_times(b, at->tile_in_block, heights.size));
        Expr *tile = ix_assume(b, number, at->plan->tiles);
        at->origin.segment = ex_let(b, ix_div(b, tile, heights.count));
        FOR_EACH_SIZE (b, rows, heights, ix_mod(b, tile, heights.count)) {
            at->origin.row = rows.start;
            at->rows = rows.size;
            if (at->plan->prefetches && at->panel.pointer)
                at->prefetch = part_of_next_panel(at);
            microkernel->compute_tile(at);
        }
    }
}

static void multiply_block(GemmLoops *at, Range block, Range panels)
{
    Builder *b = at->ctx->b;
    Expr *wanted = at->plan->wanted_columns;
    if (at->gemm->microkernel->pack_row)
        pack_block(at, block);
    FOR_IN (b, panel, panels)
        FOR_EACH_SIZE (b, columns, at->plan->tiling.panels, panel) {
            at->columns = columns;
            IF (b, wanted ? ex_lt(b, columns.start, wanted) : ex_int(b, BOOL, true))
                multiply_block_by_panel(at, block);
        }
}

static void describe(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan)
{
    context_describe(ctx, "%s, tile %dx%d", gemm->name, plan->tiling.rows.size, plan->tiling.panels.size);
    if (gemm->microkernel->pack_row && !gemm->microkernel->has_tall_blocks)
        return;
    if (dim_is_fixed(plan->blocks))
        context_describe(ctx, "%s, %" PRId64 " block%s", ctx->instr->plan, plan->blocks.constant,
                         plan->blocks.constant > 1 ? "s" : "");
    if (plan->panels == PANELS_PACKED_LATE)
        context_describe(ctx, "%s, packed at run time", ctx->instr->plan);
    if (is_16_bit_float(plan->stored))
        context_describe(ctx, "%s, %s widened %s", ctx->instr->plan, elem_name(plan->stored),
                         plan->widened ? "once a block" : "in each tile");
}

void gemm_reserve_rows(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan, int64_t tiles)
{
    if (!gemm->microkernel->pack_row)
        return;
    int64_t size = tiles * plan->tiling.rows.size * dim_max(gemm->packed_k);
    plan->block_size = round_up(size, ctx->tasks > 1 ? CACHE_LINE : 1); /* threads share no line */
    plan->packed_a = context_add_scratch(ctx, gemm->dot.factor, ctx->tasks * plan->block_size);
}

void generate_gemm(KernelContext *ctx, const Gemm *gemm)
{
    Builder *b = ctx->b;
    GemmPlan plan = plan_gemm(ctx, gemm, NULL);
    gemm->microkernel->prepare(ctx, gemm, &plan);
    gemm_reserve_rows(ctx, gemm, &plan, plan.block_tiles);
    describe(ctx, gemm, &plan);

    if (dim_equal(gemm->batches, 1))
        allow_trailing_result(ctx, dim_max(dim_ceil_div(plan.tiles, plan.blocks)) * plan.tiling.rows.size);

    Shape items = SHAPE(gemm->batches, plan.blocks, gemm->groups, plan.chunks);
    PARALLEL_FOR (ctx->k, item, shape_count(items)) {
        Expr *of[MAX_RANK];
        ix_unflatten(b, item, items, of);
        GemmLoops at = {ctx, gemm, &plan, .origin.batch = ex_let(b, of[0])};
        at.origin.group = ex_let(b, of[2]);
        at.block = of[1];
        Range block = chunk_range(b, of[1], plan.blocks, plan.tiles);
        Range panels = chunk_range(b, of[3], plan.chunks, plan.tiling.panels.count);
        if (block.end || !gemm->microkernel->pack_row || !dim_is_fixed(gemm->m))
            multiply_block(&at, block, panels);
        else /* One tile meets many panels, so branch on its two heights once, outside them. */
            FOR_EACH_SIZE (b, tile, plan.tiling.rows, block.first)
                multiply_block(&at, (Range){.first = tile.number}, panels);
    }
}

GemmPlan gemm_prepare(KernelContext *ctx, const Gemm *gemm, const Partition *rows)
{
    GemmPlan plan = plan_gemm(ctx, gemm, rows);
    /* A chain comes back to the same panels for every few rows, so they are packed once, and are then in cache. */
    plan.panels = plan.panels == PANELS_PACKED_LATE ? PANELS_PACKED_BY_TASK : plan.panels;
    plan.prefetches = false;
    gemm->microkernel->prepare(ctx, gemm, &plan);
    return plan;
}

void gemm_pack(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan, Expr *batch)
{
    Builder *b = ctx->b;
    FOR (b, group, plan->panels == PANELS_PACKED_BY_TASK ? gemm->groups : 0)
        FOR (b, panel, plan->tiling.panels.count)
            FOR_EACH_SIZE (b, columns, plan->tiling.panels, panel)
                gemm->microkernel->pack_panel(&(GemmLoops){ctx, gemm, plan, {batch, group}, columns});
}

void gemm_tiles(KernelContext *ctx, const Gemm *gemm, const GemmPlan *plan, Expr *batch, Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    Range panels = {ix(b, 0), ix(b, plan->tiling.panels.count)};
    FOR (b, group, gemm->groups)
        multiply_block(&(GemmLoops){ctx, gemm, plan, {batch, group}}, (Range){first, end}, panels);
}
