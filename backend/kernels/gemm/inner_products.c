/* The microkernel for a matrix that meets only a few vectors, and whose lines lie along k: a table of embeddings
 * against some queries, on either side of the product. Packing it would cost more than the product does, so each result
 * is an inner product of two lines where they lie:
 *
 *     for a vector's worth of k:
 *         sums[r][c] += row r of A * column c of B
 *     result[r][c] = the total of the lanes of sums[r][c] */
#include "backend/kernels/gemm/loops.h"

/* Of a tile, or twice as many for a single row. Their totals are one short vector. */
enum { TILE_COLUMNS = SHUFFLE_LANES };

static int lanes_along_k(const KernelContext *ctx, const Gemm *gemm)
{
    return real_dot(ctx->target, gemm->dot.factor).lanes;
}

/* The tile's columns, each of which lies along k. */
static Matrix open_columns(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const Gemm *gemm = at->gemm;
    if (at->plan->panels == PANELS_IN_PLACE)
        return gemm_unpacked_panel(at);
    Expr *first = ix_times(b, ix_madd(b, gemm_matrix_number(at), gemm->n, at->columns.start), gemm->k);
    return (Matrix){ex_offset(b, at->plan->packed_b, gemm->dot.factor, first), DIM(1), gemm->k, gemm->dot.factor};
}

/* If B is the few vectors, they may lie the other way, and are then transposed first. */
static void prepare(KernelContext *ctx, const Gemm *gemm, GemmPlan *plan)
{
    Builder *b = ctx->b;
    plan->panels = dim_equal(gemm->right.row_stride, 1) ? PANELS_IN_PLACE : PANELS_PACKED_FIRST;
    if (plan->panels == PANELS_IN_PLACE)
        return;
    Shape shape = SHAPE(gemm->matrices, gemm->k, gemm->n);
    plan->packed_b = context_add_scratch(ctx, gemm->dot.factor, dim_max(shape_count(shape)));
    Expr *at[3];
    FOR_ALL (b, at, shape)
        st_store(b, plan->packed_b, ix_madd(b, ix_madd(b, at[0], gemm->n, at[2]), gemm->k, at[1]),
                 operand_load(b, &ctx->k->in[1], ix_flatten(b, at, shape), SCALAR));
}

/* The lines that a tile multiplies. */
typedef struct Lines {
    Expr *rows[MAX_TILE_ROWS], *columns[MAX_TILE_VECTORS];
    Elem column_elem;
    Prefetch prefetch;
} Lines;

static void multiply_step(Builder *b, const Tile *tile, const Lines *lines, Expr *k, Lanes lanes)
{
    Expr *columns[MAX_TILE_VECTORS];
    for (int c = 0; c < tile->vectors; c++)
        columns[c] = storage_load(b, lines->column_elem, lines->columns[c], k, lanes);
    for (int r = 0; r < tile->rows; r++) {
        Expr *row = ex_load(b, tile->sums[r][0]->elem, lines->rows[r], k, lanes);
        for (int c = 0; c < tile->vectors; c++)
            st_set(b, tile->sums[r][c], ex_fma(b, row, columns[c], tile->sums[r][c]));
    }
}

/* Each of this tile's vectors is one column, whose lanes hold partial sums. */
static Tile multiply_lines(const GemmLoops *at, const Lines *lines)
{
    Builder *b = at->ctx->b;
    Dim k = at->gemm->k;
    int lanes = lanes_along_k(at->ctx, at->gemm);
    Tile tile = tile_open_as(b, at->gemm->dot.factor, at->rows, (Part){.size = at->columns.size * lanes}, lanes, NULL);
    Dim steps = dim_div(k, lanes);
    tile_begin_sums(b, &tile, steps);
    FOR_STEPS (b, step, &tile, steps, 1) {
        prefetch_steps(b, lines->prefetch, ix_times(b, step, lanes), lanes);
        multiply_step(b, &tile, lines, ix_times(b, step, lanes), FULL(lanes));
    }
    FOR_VECTORS (b, rest, dim_mod(k, lanes), lanes) {
        Lanes masked = {lanes, rest.lanes.active, rest.lanes.actual};
        multiply_step(b, &tile, lines, ix_plus(b, rest.at, dim_mul(steps, lanes)), masked);
    }
    tile_end_sums(b, &tile);
    return tile;
}

/* The large operand's lines that come after the tile's. Several streams side by side come from memory faster than one
 * does. The tiles that pass over the same columns each fetch some of the next. */
static Prefetch next_lines(const GemmLoops *at, const Lines *lines)
{
    Builder *b = at->ctx->b;
    const Gemm *gemm = at->gemm;
    const Matrix *left = gemm->context;
    bool of_rows = dim_typical(gemm->m) > dim_typical(gemm->n) || at->plan->panels != PANELS_IN_PLACE;
    Elem elem = of_rows ? gemm->dot.factor : lines->column_elem;
    Dim stride = of_rows ? left->row_stride : gemm->right.column_stride;
    if (!dim_is_fixed(stride))
        return (Prefetch){0};
    int count = of_rows ? at->rows : (int)ceil_div(at->columns.size, typical_size(at->plan->tiles));
    Expr *line = of_rows ? ix(b, count) : ix_madd(b, at->tile_in_block, count, ix(b, at->columns.size));
    Expr *first = ex_offset(b, of_rows ? lines->rows[0] : lines->columns[0], elem, ix_times(b, line, stride));
    return (Prefetch){ex_let(b, first), DIM(elem_size(elem)), count - 1, stride.constant * elem_size(elem)};
}

static void compute_tile(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const Kernel *k = at->ctx->k;
    Matrix right = open_columns(at);
    Tile result = tile_new(at->rows, at->columns, at->plan->tiling.lanes);
    Lines lines = {.column_elem = right.elem};
    matmul_tile_rows(at, lines.rows);
    for (int c = 0; c < at->columns.size; c++) {
        Expr *within = at->columns.actual ? lane_or_last(b, tile_lanes(&result, 0), c) : ix(b, c);
        lines.columns[c] = ex_offset(b, right.pointer, right.elem, ix_times(b, within, right.column_stride));
    }
    lines.prefetch = next_lines(at, &lines);
    Tile partial = multiply_lines(at, &lines);
    for (int r = 0; r < at->rows; r++)
        for (int v = 0, first = 0; v < result.vectors; v++, first += result.lanes)
            result.sums[r][v] = total_each(b, &partial.sums[r][first],
                                           (int)min_i64(partial.vectors - first, result.lanes), result.lanes);
    gemm_store_tile(at, &result, k->anchor->in.len > 2 ? &k->in[2] : NULL);
}

static const Microkernel inner_product_microkernel = {.prepare = prepare, .compute_tile = compute_tile};

/* In instructions, totalling a result's lanes takes about 4, and transposing one vector of B into a panel about 12. The
 * rows are read again for every few columns, so they must be few or stay in the first cache. */
static bool has_few_rows(const KernelContext *ctx, const Gemm *gemm, int tile_rows)
{
    enum { TOTAL_COST = 4, PACK_COST = 12 };
    int64_t rows = dim_max(dim_mul(gemm->segments, gemm->m));
    return !ctx->k->in[1].constant && dim_equal(gemm->right.row_stride, 1) &&
           rows * TOTAL_COST < typical_size(gemm->k) / gemm->dot.lanes * PACK_COST &&
           (rows <= 2 * tile_rows || rows * gemm->row_bytes <= ctx->target->machine.l1_bytes);
}

/* The usual tile would fill at most half of its one vector. A transposed copy of B, element by element, takes about as
 * long as its product with 2 x lanes rows. */
static bool has_few_columns(const Gemm *gemm)
{
    int lanes = gemm->dot.lanes;
    return dim_max(gemm->n) <= min_i64(lanes / 2, TILE_COLUMNS) && typical_size(gemm->k) >= 2 * lanes &&
           (dim_equal(gemm->right.row_stride, 1) || dim_typical(dim_mul(gemm->segments, gemm->m)) >= 2 * lanes);
}

void prefer_inner_products(const KernelContext *ctx, Gemm *gemm)
{
    const Matrix *left = gemm->context;
    int rows = rows_by_registers(ctx->target, TILE_COLUMNS);
    if (gemm->dot.lanes == 1 || gemm->microkernel->pack_row || !dim_equal(left->column_stride, 1) ||
        !(has_few_rows(ctx, gemm, rows) || has_few_columns(gemm)))
        return;
    gemm->name = "inner products";
    gemm->microkernel = &inner_product_microkernel;
    gemm->dot.lanes = lanes_for(dim_max(gemm->n), (int)min_i64(gemm->dot.lanes, TILE_COLUMNS));
    gemm->dot.tile = (TileShape){rows, TILE_COLUMNS / gemm->dot.lanes};
}
