/* A product whose result is only reduced, by a sum, a mean, a maximum or a minimum: over runs of its rows, as PointNet
 * pools its points, or over its columns. That result is never stored.
 *
 *     the GEMM, whose tiles go through its epilogue and then into partial totals:
 *         over rows:     partial[run of rows][block][column] takes in the tile's rows
 *         over columns:  partial[row][panel] = the total of the tile's columns
 *     combine the partial totals, and take them through the reduction's epilogue
 *
 * Each partial total belongs to one unit of the threads' work, so the result does not depend on their number. */
#include "backend/kernels/gemm/loops.h"

typedef struct ReducedProduct {
    TileSink sink;
    KernelContext product, reduction; /* the two stages */
    Gemm gemm;
    Shape around; /* the product as [outer, what is reduced, inner] */
    ScalarOp op;
    Elem elem;
    Shape partials_shape; /* [outer, blocks or panels, inner] */
    Expr *partials;
} ReducedProduct;

static Expr *identity(Builder *b, ScalarOp op, Elem elem, int lanes)
{
    return ex_splat(b, ex_const(b, elem, scalar_identity(op, elem)), lanes);
}

/* In pairs, so that few steps wait for one another. Overwrites the values. */
static Expr *combine(Builder *b, ScalarOp op, Expr **values, int count)
{
    for (int step = 1; step < count; step *= 2)
        for (int i = 0; i + step < count; i += 2 * step)
            values[i] = scalar_binary(b, op, values[i], values[i + step]);
    return values[0];
}

static void reduce_rows(const TileSink *sink, const GemmLoops *at, const Tile *tile)
{
    const ReducedProduct *p = (const ReducedProduct *)sink;
    Builder *b = at->ctx->b;
    Expr *is_first = ex_eq(b, at->tile_in_block, ix(b, 0));
    for (int v = 0; v < tile->vectors; v++) {
        Lanes lanes = tile_lanes(tile, v);
        Expr *column = ix_plus(b, at->columns.start, v * tile->lanes);
        Expr *index = index_around(b, p->partials_shape, at->origin.batch, at->block, column);
        Expr *values[MAX_TILE_ROWS + 1];
        for (int r = 0; r < tile->rows; r++)
            values[r] = tile->sums[r][v];
        values[tile->rows] = ex_select(b, is_first, identity(b, p->op, p->elem, tile->lanes),
                                       ex_load(b, p->elem, p->partials, index, lanes));
        st_store_part(b, p->partials, index, combine(b, p->op, values, tile->rows + 1), lanes);
    }
}

static void reduce_columns(const TileSink *sink, const GemmLoops *at, const Tile *tile)
{
    const ReducedProduct *p = (const ReducedProduct *)sink;
    Builder *b = at->ctx->b;
    Expr *segment = ix_madd(b, at->origin.batch, p->gemm.segments, at->origin.segment);
    for (int r = 0; r < tile->rows; r++) {
        Expr *values[MAX_TILE_VECTORS] = {0};
        for (int v = 0; v < tile->vectors; v++)
            values[v] = ex_fill_tail(b, tile->sums[r][v], tile_lanes(tile, v), identity(b, p->op, p->elem, 1));
        Expr *row = ix_madd(b, segment, p->gemm.m, ix_plus(b, at->origin.row, r));
        st_store(b, p->partials, index_around(b, p->partials_shape, row, at->columns.number, ix(b, 0)),
                 scalar_across(b, p->op, combine(b, p->op, values, tile->vectors)));
    }
}

/* Makes each run of rows a batch of the GEMM, so that no tile has rows of two. */
static bool split_into_runs(const KernelContext *ctx, ReducedProduct *p)
{
    enum { MAX_BLOCK_ROWS = 1024 }; /* a partial sum then loses no more than the product's own sums do */
    Gemm *gemm = &p->gemm;
    Dim length = p->around.at[1];
    bool shares_b = dim_equal(gemm->matrices, 1);
    if (dim_equal(gemm->m, length) || (shares_b && dim_equal(gemm->segments, 1))) {
        gemm->segments = DIM(1);
        gemm->m = length;
    } else if (!shares_b || !dim_is_multiple(length, gemm->m, &gemm->segments)) {
        return false;
    }
    gemm->batches = p->around.at[0];
    gemm->block_rows = min_i64(rows_in_tall_block(&ctx->target->machine, gemm), MAX_BLOCK_ROWS);
    return true;
}

static bool read_reduced_product(KernelContext *ctx, ReducedProduct *p)
{
    if (ctx->k->stages.len != 2)
        return false;
    *p = (ReducedProduct){.product = stage_context(ctx, 0), .reduction = stage_context(ctx, 1)};
    const Node *layer = p->product.k->anchor;
    if (!reduces_rows_or_columns(p->reduction.k->anchor, layer, &p->around))
        return false;
    p->op = p->reduction.k->anchor->attrs.scalar;
    p->elem = p->product.k->out.type.elem;
    if (!matmul_as_gemm(&p->product, &p->gemm) && !conv_as_gemm(&p->product, &p->gemm, false))
        return false;
    bool over_rows = dim_equal(p->around.at[2], p->gemm.n);
    p->sink.take = over_rows ? reduce_rows : reduce_columns;
    p->gemm.sink = &p->sink;
    return !over_rows || split_into_runs(ctx, p);
}

static void combine_partials(const ReducedProduct *p)
{
    Kernel *k = p->reduction.k;
    Builder *b = k->b;
    Dim parts = p->partials_shape.at[1];
    Elem wide = p->op == S_ADD ? sum_type(p->elem, dim_max(parts)) : p->elem;
    FOR_ELEMENTS (k, e, SHAPE(p->around.at[0], p->around.at[2]), k->lanes) {
        Expr *total = ex_local(b, "total", identity(b, p->op, wide, e.lanes.count));
        FOR (b, part, parts) {
            Expr *index = index_around(b, p->partials_shape, e.at[0], part, e.at[1]);
            Expr *partial = ex_convert(b, ex_load(b, p->elem, p->partials, index, e.lanes), wide);
            st_set(b, total, scalar_binary(b, p->op, total, partial));
        }
        Expr *value = k->anchor->attrs.mean ? ex_div(b, total, ex_size(b, wide, p->around.at[1])) : total;
        kernel_store(k, e.index, ex_convert(b, value, p->elem), e.lanes);
    }
}

bool generate_reduced_product(KernelContext *ctx)
{
    ReducedProduct p;
    if (!read_reduced_product(ctx, &p))
        return false;
    bool over_rows = p.sink.take == reduce_rows;
    bool is_matmul = p.product.k->anchor->op == OP_MATMUL;
    if (is_matmul)
        prefer_inner_products(&p.product, &p.gemm);
    GemmPlan plan = plan_gemm(&p.product, &p.gemm, NULL);
    p.partials_shape = p.around;
    p.partials_shape.at[1] = over_rows ? plan.blocks : plan.tiling.panels.count;
    p.partials = context_add_scratch(ctx, p.elem, dim_max(shape_count(p.partials_shape)));
    if (!is_matmul || !generate_in_slabs(&p.product, &p.gemm))
        generate_gemm(&p.product, &p.gemm);
    combine_partials(&p);
    context_describe(ctx, "%s, reduced over %s", ctx->instr->plan, over_rows ? "rows" : "columns");
    return true;
}
