/* The inner loop of a tile with narrow weights. For most instructions, a lane of a sum is one column:
 *
 *     for each step of k:
 *         w[v] = expand(panel[step][v])                 for each vector v
 *         sums[r][v] += dot(rows[r][step], w[v])        for each row r, with rows[r][step] broadcast
 *
 * Helium's instruction adds a whole vector of products into one scalar, and Arm's i8mm multiplies 2 x 8 by 8 x 2. Their
 * sums take another arrangement before the loop, and go back to this one after it. */
#include "backend/kernels/quant/gemm.h"
#include "ir/quant/weight_only.h"

/* A tile while it is multiplied. */
typedef struct Sums {
    const GemmLoops *at;
    const Tile *tile;
    Expr *scale_block;
    Expr *const *rows; /* if they are read in place: where each has its factors for the step `origin` */
    Expr *origin;
    /* As the instruction arranges them, if that is not the tile's way. */
    Expr *arranged[MAX_TILE_ROWS][2 * MAX_TILE_VECTORS];
} Sums;

/* Adds `count` steps of k, from `first` on. */
typedef void MultiplySteps(const Sums *s, Expr *first, int count);

/* So many of a packed row's words, or of its factors if the instruction takes them singly. */
static Expr *load_row(const GemmLoops *at, int row, Expr *index, int count)
{
    Builder *b = at->ctx->b;
    const DotInstruction *dot = &at->gemm->dot;
    Elem elem = dot->group > 1 ? I32 : dot->factor;
    Dim length = dim_div(at->gemm->packed_k, elem_size(elem) / elem_size(dot->factor));
    Lanes lanes = {lanes_for(count, MAX_LANES), count};
    return ex_load(b, elem, at->packed_rows, ix_plus(b, index, dim_mul(row, length)), lanes);
}

/* One word, or one factor, of a row. */
static Expr *load_factors(const Sums *s, int row, Expr *index)
{
    Builder *b = s->at->ctx->b;
    return s->rows ? load_word_of(b, &s->at->gemm->dot, s->rows[row], ex_sub(b, index, s->origin))
                   : load_row(s->at, row, index, 1);
}

void prefetch_quant_steps(const GemmLoops *at, Expr *first, int count)
{
    if (at->prefetch.pointer && !at->panel.strip)
        prefetch_steps(at->ctx->b, at->prefetch, first, count);
}

/* Shifted to the top of a word and back, which extends its sign. */
Expr *code_in_cells(Builder *b, const QuantPanels *panels, Expr *cells, int term)
{
    int bits = 8 / panels->step;
    Expr *wide = ex_convert(b, cells, is_signed(panels->stored) ? I32 : U32);
    return ex_shr(b, ex_shl(b, wide, 32 - bits * (term + 1)), 32 - bits);
}

static Expr *dequantize(const Sums *s, Expr *cells, int vector, int term)
{
    Expr *q = code_in_cells(s->at->ctx->b, s->at->gemm->context, cells, term);
    return scaled_weights(s->at->ctx->k, q, s->scale_block, tile_channel(s->at, vector), tile_lanes(s->tile, vector));
}

/* Cells as the instruction takes them. */
static Expr *expand(const Sums *s, Expr *cells, int vector, int term)
{
    Builder *b = s->at->ctx->b;
    const DotInstruction *dot = &s->at->gemm->dot;
    if (dot->factor == F32)
        return dequantize(s, cells, vector, term);
    return as_factors(b, dot, cells);
}

static void multiply_lanes(const Sums *s, Expr *first, int count)
{
    const GemmLoops *at = s->at;
    const Tile *tile = s->tile;
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    const DotInstruction *dot = &at->gemm->dot;
    int terms = panels->step / dot->group; /* instructions that use up a cell */
    Expr *rows[MAX_TILE_ROWS] = {0};
    for (int r = 0; dot->by_element && r < tile->rows; r++)
        rows[r] = load_row(at, r, first, count);
    prefetch_quant_steps(at, first, count);
    Expr *cells[MAX_TILE_VECTORS] = {0};
    for (int i = 0; i < count * terms; i++) {
        Expr *w[MAX_TILE_VECTORS];
        for (int v = 0; i % terms == 0 && v < tile->vectors; v++)
            cells[v] = load_cells(at, ix_plus(b, first, i / terms), v * tile->lanes);
        for (int v = 0; v < tile->vectors; v++)
            w[v] = expand(s, cells[v], v, i % terms);
        for (int r = 0; r < tile->rows; r++) {
            Expr *x = rows[r] ? ex_lanes(b, rows[r], i, 1) : load_factors(s, r, ix_madd(b, first, terms, ix(b, i)));
            for (int v = 0; v < tile->vectors; v++)
                st_set(b, tile->sums[r][v], multiply_add(b, dot, x, w[v], tile->sums[r][v]));
        }
    }
}

static Expr *widen(Builder *b, Expr *word, int half)
{
    return ex_binary(b, EX_WIDEN_I8, word, ex_int(b, I32, half));
}

/* Scalars, on Arm's DSP extension. There is hardly a register to spare, and LLVM 19 spills least with this order: a
 * square tile loads its weights first, and a single row loads each as it comes to it. */
static void multiply_pairs(const Sums *s, Expr *first, int count)
{
    const GemmLoops *at = s->at;
    const Tile *tile = s->tile;
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    for (int i = 0; i < count; i++) {
        Expr *step = ix_plus(b, first, i);
        Expr *cells[MAX_TILE_VECTORS] = {0};
        for (int v = 0; tile->rows > 1 && v < tile->vectors; v++)
            cells[v] = load_cells(at, step, v);
        Expr *x[MAX_TILE_ROWS][2] = {0};
        for (int r = 0; r < tile->rows; r++) {
            Expr *bytes = panels->rows_are_wide ? NULL : load_row(at, r, step, 1);
            for (int half = 0; half < 2; half++)
                x[r][half] = bytes ? widen(b, bytes, half) : load_row(at, r, ix_madd(b, step, 2, ix(b, half)), 1);
        }
        for (int v = 0; v < tile->vectors; v++) {
            Expr *cell = cells[v] ? cells[v] : load_cells(at, step, v);
            for (int half = 0; half < 2; half++) {
                Expr *w = widen(b, cell, half);
                for (int r = 0; r < tile->rows; r++)
                    st_set(b, tile->sums[r][v], ex_dot(b, EX_DOT_I16, x[r][half], w, tile->sums[r][v]));
            }
        }
    }
}

/* arranged[r][column] is a scalar. */
static void multiply_across(const Sums *s, Expr *first, int count)
{
    Builder *b = s->at->ctx->b;
    int words = s->at->gemm->dot.group / LANE_BYTES;
    for (int i = 0; i < count * s->tile->rows; i++) {
        Expr *step = ix_plus(b, first, i / s->tile->rows);
        Expr *const *sums = s->arranged[i % s->tile->rows];
        Expr *x = load_row(s->at, i % s->tile->rows, ix_times(b, step, words), words);
        for (int column = 0; column < s->tile->columns.size; column++)
            st_set(b, sums[column], ex_dot(b, EX_DOT_ACROSS, x, load_cells(s->at, step, column), sums[column]));
    }
}

/* The low halves of x and of y, or the high ones. This turns two rows into 2 x 2 squares, and back. */
static Expr *join_halves(Builder *b, Expr *x, Expr *y, int half)
{
    return ex_shuffle(b, x, y, (int[]){2 * half, 2 * half + 1, x->lanes + 2 * half, x->lanes + 2 * half + 1}, 4);
}

/* arranged[r][c] is the square of rows r and r + 1 and of columns 2c and 2c + 1. A last row stands in for its partner.
 */
static void multiply_squares(const Sums *s, Expr *first, int count)
{
    Builder *b = s->at->ctx->b;
    const Tile *tile = s->tile;
    Expr *rows[MAX_TILE_ROWS] = {0};
    for (int r = 0; r < tile->rows; r++)
        rows[r] = load_row(s->at, r, ix_times(b, first, 2), 2 * count);
    for (int i = 0; i < count; i++) {
        Expr *x[MAX_TILE_ROWS] = {0};
        for (int r = 0; r < tile->rows; r += 2)
            x[r] = join_halves(b, rows[r], rows[min_i64(r + 1, tile->rows - 1)], i);
        for (int c = 0; 2 * c < tile->columns.size; c++) {
            Expr *w = load_cells(s->at, ix_plus(b, first, i), 2 * c);
            for (int r = 0; r < tile->rows; r += 2)
                st_set(b, s->arranged[r][c], ex_dot(b, EX_DOT_MATRIX, x[r], w, s->arranged[r][c]));
        }
    }
}

/* Weights that share a scale have a loop of their own, which loads that scale once. -Os unrolls only where that also
 * saves loads. */
static void multiply_all(Sums *s, MultiplySteps *multiply)
{
    const KernelContext *ctx = s->at->ctx;
    Builder *b = ctx->b;
    const Gemm *gemm = s->at->gemm;
    const QuantPanels *panels = gemm->context;
    const Node *anchor = ctx->k->anchor;
    int64_t scale_blocks = anchor->op == OP_WEIGHT_ONLY_CONV ? dim_fixed(gemm->k) / scaled_block(anchor) : 1;
    Dim steps = dim_div(panels->steps, scale_blocks);
    bool unrolls = gemm->dot.tile.steps && dim_is_fixed(steps) && (!ctx->options->small || gemm->dot.by_element);
    int unroll = unrolls ? gemm->dot.tile.steps : 1;
    if (gemm->dot.lanes == 1 && s->tile->vectors > gemm->dot.tile.vectors) /* unrolled, so wide a tile spills */
        unroll = 1;
    FOR (b, block, scale_blocks) {
        s->scale_block = block;
        Expr *start = ix_times(b, block, steps);
        FOR_STEPS (b, step, s->tile, dim_div(steps, unroll), unroll * panels->step)
            multiply(s, ix_madd(b, step, unroll, start), unroll);
        int rest = unroll > 1 ? (int)(dim_fixed(steps) % unroll) : 0;
        if (rest)
            multiply(s, ix_plus(b, start, dim_sub(steps, rest)), rest);
    }
}

static void multiply_into_scalars(Sums *s)
{
    Builder *b = s->at->ctx->b;
    const Tile *tile = s->tile;
    assert(tile->vectors * tile->lanes <= COUNT_OF(s->arranged[0]));
    for (int r = 0; r < tile->rows; r++)
        for (int c = 0; c < tile->vectors * tile->lanes; c++)
            s->arranged[r][c] = ex_local(b, "sum", ex_lanes(b, tile->sums[r][c / tile->lanes], c % tile->lanes, 1));
    multiply_all(s, multiply_across);
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            st_set(b, tile->sums[r][v], ex_join(b, &s->arranged[r][v * tile->lanes], tile->lanes));
}

static void multiply_into_squares(Sums *s)
{
    Builder *b = s->at->ctx->b;
    const Tile *tile = s->tile;
    for (int r = 0; r < tile->rows; r += 2)
        for (int c = 0; c < 2 * tile->vectors; c++) {
            Expr *partner = tile->sums[min_i64(r + 1, tile->rows - 1)][c / 2];
            s->arranged[r][c] = ex_local(b, "square", join_halves(b, tile->sums[r][c / 2], partner, c % 2));
        }
    multiply_all(s, multiply_squares);
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++) {
            Expr *const *squares = &s->arranged[r - r % 2][2 * v];
            st_set(b, tile->sums[r][v], join_halves(b, squares[0], squares[1], r % 2));
        }
}

void multiply_quant_run(const GemmLoops *at, const Tile *tile, Expr *const *rows, Expr *first, int64_t steps)
{
    Builder *b = at->ctx->b;
    Sums s = {at, tile, .rows = rows, .origin = first};
    FOR (b, step, steps)
        multiply_lanes(&s, ex_add(b, first, step), 1);
}

void multiply_quant_tile(const GemmLoops *at, const Tile *tile)
{
    const DotInstruction *dot = &at->gemm->dot;
    Sums s = {at, tile};
    if (dot->kind == EX_DOT_ACROSS)
        multiply_into_scalars(&s);
    else if (dot->kind == EX_DOT_MATRIX)
        multiply_into_squares(&s);
    else
        multiply_all(&s, widens_bytes(dot) ? multiply_pairs : multiply_lanes);
}
