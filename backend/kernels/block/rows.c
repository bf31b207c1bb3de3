/* Rounds all the rows of activations into scratch, block by block, in the form that block.h describes. */
#include "backend/kernels/block/block.h"
#include "backend/kernels/quant/dot.h"

int64_t run_bytes(const BlockFormat *f)
{
    return f->run * elem_size(f->factor) + 2 * LANE_BYTES;
}

int64_t row_bytes(const BlockFormat *f)
{
    return f->blocks * (f->block / f->run) * run_bytes(f);
}

static Expr *load_terms(Kernel *k, Expr *first, const Strip *v)
{
    return ex_splat(k->b, operand_load(k->b, &k->in[BLOCK_X], ex_add(k->b, first, v->at), v->lanes), v->lanes.count);
}

/* From the sums of the terms in each lane. EX_DOT_HALVES sums the first two of every four terms apart from the others,
 * so each half gets its own correction, and then still fits. */
static Expr *correction_of(Builder *b, const Gemm *gemm, Expr *sums)
{
    const BlockFormat *f = gemm->context;
    if (f->has_zeros)
        return ex_convert(b, ex_sub(b, ex_int(b, I32, 0), scalar_across(b, S_ADD, sums)), F32);
    Expr *factor = ex_int(b, I32, -f->zero);
    if (gemm->dot.kind != EX_DOT_HALVES)
        return ex_mul(b, scalar_across(b, S_ADD, sums), factor);
    for (int half = sums->lanes / 2; half >= 4; half /= 2) {
        Expr *low = ex_lanes(b, sums, 0, half);
        sums = ex_add(b, low, ex_lanes(b, sums, half, half));
    }
    Expr *even = ex_shuffle(b, sums, sums, (int[]){0, 2}, 2);
    Expr *pairs = ex_add(b, even, ex_shuffle(b, sums, sums, (int[]){1, 3}, 2));
    return ex_bitcast(b, ex_convert(b, ex_mul(b, pairs, factor), I16), I32);
}

static void round_run(Kernel *k, const Gemm *gemm, int lanes, BlockRounding rounding, Expr *first, Expr *to)
{
    Builder *b = k->b;
    const BlockFormat *f = gemm->context;
    Expr *sum = ex_local(b, "sum", ex_splat(b, ex_int(b, I32, 0), lanes));
    FOR_VECTORS (b, v, f->run, lanes) {
        Expr *steps = round_to_steps(b, load_terms(k, first, &v), rounding);
        st_store(b, to, v.at, ex_convert(b, steps, f->factor));
        st_set(b, sum, ex_add(b, sum, steps));
    }
    Expr *after = ex_offset(b, to, f->factor, ix(b, f->run));
    st_store(b, after, ix(b, 0), rounding.step);
    st_store(b, after, ix(b, 1), correction_of(b, gemm, sum));
}

/* `number` counts the blocks of all rows. */
static void round_block(Kernel *k, const Gemm *gemm, int lanes, Expr *number)
{
    Builder *b = k->b;
    const BlockFormat *f = gemm->context;
    Expr *first = ix_times(b, number, f->block);
    Expr *largest = ex_local(b, "largest", ex_splat(b, ex_int(b, I32, 0), lanes));
    FOR_VECTORS (b, v, f->block, lanes)
        st_set(b, largest, ex_max(b, largest, magnitude_bits(b, load_terms(k, first, &v))));
    BlockRounding rounding = block_rounding(b, scalar_across(b, S_MAX, largest));
    int64_t runs = f->block / f->run;
    FOR (b, run, runs) {
        Expr *to = ex_offset(b, f->rows, U8, ix_times(b, ix_madd(b, number, runs, run), run_bytes(f)));
        round_run(k, gemm, lanes, rounding, ix_madd(b, run, f->run, first), to);
    }
}

void round_rows(KernelContext *ctx, const Gemm *gemm)
{
    enum { SHARED_TERMS = 8192 }; /* rounding fewer takes less time than handing them to another thread */
    Builder *b = ctx->b;
    BlockFormat *f = gemm->context;
    f->rows = context_add_scratch(ctx, U8, dim_max(gemm->m) * row_bytes(f));
    /* Four vectors of floats narrow to one of bytes. */
    int lanes = lanes_for(f->run, ctx->target->lanes * (takes_double_vectors(ctx, &gemm->dot) ? 4 : 1));
    Dim shares = dim_smaller(dim_ceil_div(dim_mul(gemm->m, gemm->k), SHARED_TERMS), dim_smaller(gemm->m, ctx->tasks));
    PARALLEL_FOR (ctx->k, share, shares) {
        Range rows = chunk_range(b, share, shares, gemm->m);
        FOR_IN (b, row, rows)
            FOR (b, block, f->blocks)
                round_block(ctx->k, gemm, lanes, ix_madd(b, ix_assume(b, row, gemm->m), f->blocks, block));
    }
}
