/* Exact products by x86's pmaddubsw, which takes twice the factors that pmaddwd does, but saturates the sum of each
 * pair.
 *
 * A pair of activations that add up to at most 256 is safe with any weights, and after a ReLU nearly all are. So a row
 * is tested as it is packed. A tile whose rows all pass multiplies their bytes, and any other multiplies widened
 * copies, by pmaddwd. A packed row is four parts of words: its bytes, the even ones widened, the odd ones, and the
 * test's result. */
#include "backend/kernels/quant/gemm.h"

enum { BYTES, EVEN, ODD, VERDICT };

/* The test is repaid by a few panels, and the branch by a few steps. */
bool suits_guarded_dot(const KernelContext *ctx, const Gemm *gemm)
{
    enum { MIN_COLUMNS = 48, MIN_DEPTH = 64 };
    const Kernel *k = ctx->k;
    bool is_rectified = k->anchor->op == OP_CONV && k->anchor->attrs.value.i == elem_lowest(k->in[0].type.elem);
    return is_rectified && !ctx->options->small && k->in[1].constant && k->in[1].type.elem == I8 &&
           block_dot(ctx->target, 4).kind == EX_DOT_HALVES && dim_min(gemm->n) >= MIN_COLUMNS &&
           dim_min(gemm->k) >= MIN_DEPTH;
}

/* Each part is whole vectors. */
static int64_t part_words(const Gemm *gemm)
{
    const QuantPanels *panels = gemm->context;
    return round_up(dim_fixed(panels->steps), gemm->dot.lanes);
}

int64_t guarded_row_bytes(const Gemm *gemm)
{
    return (VERDICT * part_words(gemm) + gemm->dot.lanes) * LANE_BYTES;
}

void guard_row(const GemmLoops *at, Expr *row)
{
    enum { LOW_BYTES = 0x00FF00FF, SAFE_SUM = 256, TO_TOP_BIT = (0x8000 - SAFE_SUM - 1) * 0x10001 };
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    int64_t words = part_words(at->gemm);
    int lanes = at->gemm->dot.lanes;
    Expr *carries = ex_local(b, "carries", ex_splat(b, ex_int(b, I32, 0), lanes_for(dim_fixed(panels->steps), lanes)));
    FOR_VECTORS (b, v, panels->steps, lanes) {
        Expr *x = ex_load(b, I32, row, v.at, v.lanes);
        Expr *even = ex_and(b, x, ex_int(b, I32, LOW_BYTES));
        Expr *odd = ex_and(b, ex_shr(b, x, 8), ex_int(b, I32, LOW_BYTES));
        st_store(b, row, ix_plus(b, v.at, EVEN * words), even);
        st_store(b, row, ix_plus(b, v.at, ODD * words), odd);
        st_set(b, carries, ex_or(b, carries, ex_add(b, ex_add(b, even, odd), ex_int(b, I32, TO_TOP_BIT))));
    }
    st_store(b, row, ix(b, VERDICT * words), ex_and(b, scalar_across(b, S_OR, carries), ex_int(b, I32, 0x80008000)));
}

static Expr *load_word(const GemmLoops *at, int row, int part, Expr *step)
{
    int64_t start = row * guarded_row_bytes(at->gemm) / LANE_BYTES + part * part_words(at->gemm);
    return ex_load(at->ctx->b, I32, at->packed_rows, ix_plus(at->ctx->b, step, start), SCALAR);
}

static void multiply_part(const GemmLoops *at, const Tile *tile, int part, Expr *step)
{
    Builder *b = at->ctx->b;
    Expr *w[MAX_TILE_VECTORS];
    for (int v = 0; v < tile->vectors; v++) {
        w[v] = load_cells(at, step, v * tile->lanes);
        if (part != BYTES) {
            Expr *pairs = ex_bitcast(b, w[v], I16);
            w[v] = ex_bitcast(b, ex_shr(b, part == EVEN ? ex_shl(b, pairs, 8) : pairs, 8), I32);
        }
    }
    for (int r = 0; r < tile->rows; r++) {
        Expr *x = ex_splat(b, load_word(at, r, part, step), tile->lanes);
        for (int v = 0; v < tile->vectors; v++) {
            /* A second dot product, with ones, adds the two halves of each lane. */
            Expr *left = part == BYTES ? ex_dot(b, EX_DOT_HALVES, x, w[v], ex_like(b, x, 0)) : x;
            Expr *right = part == BYTES ? ex_like(b, x, 0x10001) : w[v];
            st_set(b, tile->sums[r][v], ex_dot(b, EX_DOT_I16, left, right, tile->sums[r][v]));
        }
    }
}

void multiply_guarded_tile(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    const QuantPanels *panels = at->gemm->context;
    Expr *verdict = load_word(at, 0, VERDICT, ix(b, 0));
    for (int r = 1; r < tile->rows; r++)
        verdict = ex_or(b, verdict, load_word(at, r, VERDICT, ix(b, 0)));
    IF (b, ex_eq(b, verdict, ex_int(b, I32, 0))) {
        FOR (b, step, panels->steps) {
            prefetch_quant_steps(at, step, 1);
            multiply_part(at, tile, BYTES, step);
        }
        st_else(b);
        for (int part = EVEN; part <= ODD; part++)
            FOR (b, step, panels->steps)
                multiply_part(at, tile, part, step);
    }
}
