/* The GEMM microkernel for weights of 8 bits or fewer, with integer or float activations. Both operands are packed: the
 * rows by im2col.c, and the panels by pack.c.
 *
 *     sums = bias
 *     for each step of k:
 *         w[v] = expand(panel[step][v])                 for each vector v
 *         sums[r][v] += dot(rows[r][step], w[v])        for each row r, with rows[r][step] broadcast
 *     store epilogue(sums) */
#include "backend/kernels/quant/gemm.h"

#include "ir/quant/weight_only.h"

static Expr *column_of(const GemmLoops *at, int vector)
{
    return ix_plus(at->ctx->b, at->columns.start, (int64_t)vector * at->gemm->dot.lanes);
}

/* The column among those of all groups, by which biases and scales are indexed. */
static Expr *channel_of(const GemmLoops *at, int vector)
{
    return ix_madd(at->ctx->b, at->origin.group, at->gemm->n, column_of(at, vector));
}

static Tile open_tile(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    Tile tile = tile_new(at->rows, at->columns, at->gemm->dot.lanes);
    for (int v = 0; v < tile.vectors; v++) {
        Expr *start = initial_sums(at->ctx->k, channel_of(at, v), tile_lanes(&tile, v));
        if (panels->corrections) {
            Expr *index = ix_madd(b, gemm_matrix_number(at), at->gemm->n, column_of(at, v));
            start = ex_add(b, start, ex_load(b, I32, panels->corrections, index, tile_lanes(&tile, v)));
        }
        for (int r = 0; r < tile.rows; r++)
            tile.sums[r][v] = ex_local(b, "sum", start);
    }
    return tile;
}

/* Cells as the integer instruction takes them. */
static Expr *widen(const GemmLoops *at, Expr *cells)
{
    Builder *b = at->ctx->b;
    return at->gemm->dot.group == 2 ? ex_bitcast(b, ex_convert(b, cells, I16), I32) : cells;
}

/* Weight number `term` of each cell, as a float: shifted to the top of a word and back, which extends its sign. */
static Expr *dequantize(const GemmLoops *at, const Tile *tile, Expr *cells, int vector, Expr *scale_block, int term)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    int bits = 8 / panels->step;
    Expr *wide = ex_convert(b, cells, is_signed(panels->stored) ? I32 : U32);
    Expr *q = ex_shr(b, ex_shl(b, wide, 32 - bits * (term + 1)), 32 - bits);
    return scaled_weights(at->ctx->k, q, scale_block, channel_of(at, vector), tile_lanes(tile, vector));
}

static void multiply_step(const GemmLoops *at, const Tile *tile, Expr *scale_block, Expr *step)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    const DotInstruction *dot = &at->gemm->dot;
    int terms = panels->step / dot->group; /* instructions that use up a cell */
    Expr *cells[MAX_TILE_VECTORS];
    for (int v = 0; v < tile->vectors; v++)
        cells[v] = load_cells(at, step, v * tile->lanes);
    for (int term = 0; term < terms; term++) {
        Expr *w[MAX_TILE_VECTORS];
        for (int v = 0; v < tile->vectors; v++)
            w[v] = dot->factor == F32 ? dequantize(at, tile, cells[v], v, scale_block, term) : widen(at, cells[v]);
        for (int r = 0; r < tile->rows; r++) {
            Expr *index = ix_madd(b, ix_plus(b, step, dim_mul(r, panels->steps)), terms, ix(b, term));
            Expr *x = ex_load(b, dot->group > 1 ? I32 : dot->factor, at->packed_rows, index, SCALAR);
            x = ex_splat(b, x, tile->lanes);
            for (int v = 0; v < tile->vectors; v++)
                st_set(b, tile->sums[r][v], multiply_add(b, dot, x, w[v], tile->sums[r][v]));
        }
    }
}

/* Weights that share a scale have a loop of their own, which loads that scale once. */
static void multiply(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    const Node *anchor = at->ctx->k->anchor;
    const QuantPanels *panels = at->gemm->context;
    int64_t scale_blocks = anchor->op == OP_WEIGHT_ONLY_CONV ? dim_fixed(at->gemm->k) / scaled_block(anchor) : 1;
    Dim steps = dim_div(panels->steps, scale_blocks);
    FOR (b, block, scale_blocks)
        FOR_STEPS (b, step, tile, steps, panels->step)
            multiply_step(at, tile, block, ix_madd(b, block, steps, step));
}

/* Two vectors narrow to bytes in fewer instructions than one at a time. All rows are finished before any is stored,
 * so that the compiler may reuse what the epilogue loads for each column. */
static void store_tile(const GemmLoops *at, const Tile *tile)
{
    Kernel *k = at->ctx->k;
    Builder *b = k->b;
    bool joins = takes_double_vectors(at->ctx, &at->gemm->dot) && elem_size(k->out.type.elem) == 1;
    for (int v = 0, count = 0; v < tile->vectors; v += count) {
        count = joins && v + 1 < tile->vectors ? 2 : 1;
        Lanes lanes = part_lanes(tile->columns, v * tile->lanes, count * tile->lanes);
        Expr *indices[MAX_TILE_ROWS];
        Expr *values[MAX_TILE_ROWS];
        for (int r = 0; r < tile->rows; r++) {
            indices[r] = ex_add(b, gemm_result_index(at, r), column_of(at, v));
            values[r] = kernel_finish_value(k, indices[r], ex_join(b, &tile->sums[r][v], count), lanes);
        }
        for (int r = 0; r < tile->rows; r++)
            operand_store(b, &k->out, indices[r], values[r], lanes);
    }
}

static void compute_tile(const GemmLoops *at)
{
    Tile tile = open_tile(at);
    tile_begin_sums(at->ctx->b, &tile, at->gemm->k);
    multiply(at, &tile);
    tile_end_sums(at->ctx->b, &tile);
    store_tile(at, &tile);
}

static const Microkernel quant_microkernel = {
    .prepare = pack_quant_panels,
    .pack_row = pack_quant_row,
    .open_panel = open_quant_panel,
    .compute_tile = compute_tile,
};

/* Groups of four need weights of type I8. An offset on the activations needs the sums of the weights, and so needs them
 * to be constant. */
static DotInstruction choose_gemm_dot(const KernelContext *ctx)
{
    const Operand *in = ctx->k->in;
    DotInstruction dot = choose_dot(ctx, in[1].type.elem == I8 ? 4 : 2);
    return in[1].constant || !factor_offset(&dot, in[0].type.elem) ? dot : choose_dot(ctx, 2);
}

bool generate_quant_gemm(KernelContext *ctx)
{
    const Kernel *k = ctx->k;
    if (!has_narrow_weights(k) || (k->anchor->op != OP_MATMUL && !type_is_fixed(&k->in[1].type)))
        return false;
    Gemm gemm = gemm_of(k->anchor);
    gemm.microkernel = &quant_microkernel;
    gemm.dot = choose_gemm_dot(ctx);
    gemm.name = arena_printf(ctx->temp_arena, "int%d %s", elem_bits(k->in[1].type.elem), gemm.dot.name);
    QuantPanels panels = choose_storage(k, &gemm);
    gemm.context = &panels;
    gemm.packed_k = dim_mul(panels.steps, panels.step);
    generate_gemm(ctx, &gemm);
    return true;
}
