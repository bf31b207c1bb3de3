/* Generates the code of a register tile. */
#include "backend/kernels/gemm/microkernel.h"

#include "backend/kernels/stream.h"

/* The sums of a deep product take about this many terms at a time. They then lose at most 1024 x 2^-24 of their size,
 * and handing them over takes a few instructions for each 1024 multiply-adds. */
enum { TERMS_PER_RUN = 1024 };

Tile tile_new(int rows, Part columns, int lanes)
{
    return (Tile){rows, lanes, .vectors = (int)ceil_div(columns.size, lanes), columns};
}

Lanes tile_lanes(const Tile *tile, int vector)
{
    return part_lanes(tile->columns, vector * tile->lanes, tile->lanes);
}

void tile_begin_sums(Builder *b, Tile *tile, Dim k)
{
    if (dim_max(k) <= MAX_SHALLOW_K || tile->sums[0][0]->elem != F32)
        return;
    tile->terms = ex_local(b, "terms", ix(b, 0));
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            tile->totals[r][v] = ex_local(b, "total", ex_splat(b, ex_number(b, F64, 0), tile->lanes));
}

static Expr *whole_sum(Builder *b, const Tile *tile, int row, int vector)
{
    return ex_add(b, tile->totals[row][vector], ex_convert(b, tile->sums[row][vector], F64));
}

void tile_end_sums(Builder *b, const Tile *tile)
{
    for (int r = 0; tile->terms && r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            st_set(b, tile->sums[r][v], ex_convert(b, whole_sum(b, tile, r, v), F32));
}

/* Notes that the sums have taken more terms, and moves them into the totals if that makes a run. The count is kept at
 * run time because one run may span many short loops, such as those over the taps of a convolution. */
static void count_terms(Builder *b, const Tile *tile, Dim terms)
{
    if (!tile->terms || dim_equal(terms, 0))
        return;
    st_set(b, tile->terms, ix_plus(b, ex_let(b, tile->terms), terms));
    IF (b, ex_le(b, ix(b, TERMS_PER_RUN), ex_let(b, tile->terms))) {
        st_set(b, tile->terms, ix(b, 0));
        for (int r = 0; r < tile->rows; r++)
            for (int v = 0; v < tile->vectors; v++) {
                st_set(b, tile->totals[r][v], whole_sum(b, tile, r, v));
                st_set(b, tile->sums[r][v], ex_like(b, tile->sums[r][v], 0));
            }
    }
}

static int64_t steps_per_run(Dim steps, int terms)
{
    return min_i64(dim_max(steps), ceil_div(TERMS_PER_RUN, terms));
}

/* All the steps, of so many terms each, but for those at the end that would add only zeros. */
static Expr *needed_steps(Builder *b, const Tile *tile, Dim steps, int terms)
{
    Expr *all = ix(b, steps);
    return tile->nonzero_terms ? ex_min(b, ix_div(b, ix_plus(b, tile->nonzero_terms, terms - 1), terms), all) : all;
}

Expr *steps_open(Builder *b, const char *name, const Tile *tile, Dim steps, int terms)
{
    Expr *end = needed_steps(b, tile, steps, terms);
    if (!tile->terms || dim_max(steps) == 0)
        return loop_open(b, ST_FOR, name, ix(b, 0), end);
    int64_t length = steps_per_run(steps, terms);
    Expr *run = loop_open(b, ST_FOR, "run", ix(b, 0), ix(b, dim_ceil_div(steps, length)));
    Expr *first = ix_times(b, run, length);
    return loop_open(b, ST_FOR, name, first, ex_min(b, ix_plus(b, first, length), end));
}

Expr *steps_close(Builder *b, const Tile *tile, Dim steps, int terms)
{
    if (tile->terms) {
        block_close(b);
        count_terms(b, tile, DIM(steps_per_run(steps, terms) * terms));
    }
    return block_close(b);
}

static Expr *load_panel(Builder *b, Elem elem, const Tile *tile, const Panel *panel, Expr *k, int vector)
{
    Lanes lanes = panel->padded ? FULL(tile->lanes) : tile_lanes(tile, vector);
    return storage_load(b, panel->elem == F32 ? elem : panel->elem, panel->pointer,
                        ix_madd(b, k, panel->stride, ix(b, panel_column(panel, vector * tile->lanes))), lanes);
}

Tile tile_open(Builder *b, int rows, Part columns, int lanes, const Panel *start)
{
    return tile_open_as(b, F32, rows, columns, lanes, start);
}

Tile tile_open_as(Builder *b, Elem elem, int rows, Part columns, int lanes, const Panel *start)
{
    Tile tile = tile_new(rows, columns, lanes);
    for (int v = 0; v < tile.vectors; v++) {
        Expr *first = ex_splat(b, ex_number(b, elem, 0), lanes);
        for (int r = 0; r < rows; r++) {
            if (start && (r == 0 || !dim_equal(start->stride, 0)))
                first = load_panel(b, elem, &tile, start, ix(b, r), v);
            tile.sums[r][v] = ex_local(b, "sum", first);
        }
    }
    return tile;
}

static Expr *add_products(Builder *b, Expr *x, Expr *weights, Expr *sum)
{
    if (is_float(x->elem))
        return ex_fma(b, x, weights, sum);
    /* It is the second operand that can be a broadcast from memory, or an element. */
    return sum->elem == F32 ? ex_dot(b, EX_DOT_BF16, weights, x, sum) : ex_dot(b, EX_DOT_I16, x, weights, sum);
}

static void multiply_step(Builder *b, const Tile *tile, Expr *const *rows, Dim step, const Panel *panel, Expr *k)
{
    Elem elem = panel->elem == BFLOAT16_PAIR ? BFLOAT16_PAIR : tile->sums[0][0]->elem;
    Expr *weights[MAX_TILE_VECTORS] = {0};
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; r == 0 && v < tile->vectors; v++)
            weights[v] = load_panel(b, elem, tile, panel, k, v);
        for (int v = 0; r == 0 && panel->copy && v < tile->vectors; v++)
            st_store(b, panel->copy, ix_times(b, ix_madd(b, k, tile->vectors, ix(b, v)), tile->lanes), weights[v]);
        Expr *x = ex_splat(b, ex_load(b, elem, rows[r], ix_times(b, k, step), SCALAR), tile->lanes);
        for (int v = 0; v < tile->vectors; v++)
            st_set(b, tile->sums[r][v], add_products(b, x, weights[v], tile->sums[r][v]));
    }
}

void prefetch_steps(Builder *b, Prefetch prefetch, Expr *first, int64_t steps)
{
    if (prefetch.stream_pages) {
        Expr *here = ex_offset(b, prefetch.pointer, U8, ix_times(b, first, prefetch.bytes));
        prefetch_stream(b, prefetch.stream_pages, here, steps * dim_max(prefetch.bytes));
        return;
    }
    for (int64_t ahead = 0; prefetch.pointer && ahead < steps * dim_max(prefetch.bytes); ahead += CACHE_LINE)
        for (int strip = 0; strip <= prefetch.more_strips; strip++) {
            Expr *offset = ix_madd(b, first, prefetch.bytes, ix(b, ahead + strip * prefetch.strip_bytes));
            st_prefetch(b, ex_offset(b, prefetch.pointer, U8, offset));
        }
}

void tile_multiply(Builder *b, const Tile *tile, Expr *const *rows, Dim step, Panel panel, Dim depth, Prefetch prefetch)
{
    enum { VECTOR_UNROLL = 4 }; /* shares the loop's own instructions among four steps. Scalar code stays small */
    /* LLVM regroups the sums of unrolled integer steps, and then runs out of registers. */
    int unroll = tile->lanes == 1 || tile->sums[0][0]->elem == I32 ? 1 : VECTOR_UNROLL;
    int terms = panel.elem == BFLOAT16_PAIR ? 2 : 1; /* in a step */
    FOR_STEPS (b, k, tile, dim_div(depth, unroll), unroll * terms) {
        prefetch_steps(b, prefetch, ix_times(b, k, unroll), unroll);
        for (int i = 0; i < unroll; i++)
            multiply_step(b, tile, rows, step, &panel, ix_madd(b, k, unroll, ix(b, i)));
    }
    Dim rest = dim_mod(depth, unroll);
    Expr *first = ix(b, dim_sub(depth, rest));
    if (prefetch.pointer && !dim_equal(rest, 0))
        st_prefetch(b, ex_offset(b, prefetch.pointer, U8, ix_times(b, first, prefetch.bytes)));
    Expr *end = needed_steps(b, tile, depth, terms);
    bool is_known = dim_is_fixed(rest) && !tile->nonzero_terms;
    for (int i = 0; is_known && i < rest.constant; i++)
        multiply_step(b, tile, rows, step, &panel, ix_plus(b, first, i));
    if (!is_known)
        FOR_RANGE (b, k, first, end)
            multiply_step(b, tile, rows, step, &panel, k);
    count_terms(b, tile, dim_mul(rest, terms));
}

void tile_spill(Builder *b, const Tile *tile, Expr *pointer, int64_t stride)
{
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            st_store(b, pointer, ix(b, r * stride + v * tile->lanes), tile->sums[r][v]);
}
