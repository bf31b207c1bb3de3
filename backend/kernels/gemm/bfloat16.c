/* The microkernel for -precision=bf16, whose instruction adds two products of bfloat16 to each float32 sum.
 *
 *     for row in block:  packed[row] = bfloat16(the row of A, or what its window covers)
 *     for panel, tile:
 *         for i in k / 2:  sums[r][v] += packed[r][2i] * panel[i][v].first + packed[r][2i + 1] * panel[i][v].second
 *
 * A pair of factors is as large as a float32, so this is the float32 microkernel with half as many steps, and with A
 * packed. Only the operands are rounded: the bias, the epilogue and the tensors between layers stay float32. */
#include <math.h>

#include "backend/kernels/quant/gemm.h"
#include "ir/graph/window.h"

/* If k is odd, a zero fills up the last pair. */
static void pack_row(const GemmLoops *at, Expr *row, Expr *to)
{
    Builder *b = at->ctx->b;
    gather_row(at, row, to);
    IF (b, ex_lt(b, ix(b, 0), ix(b, dim_mod(at->gemm->k, 2))))
        st_store(b, to, ix(b, at->gemm->k), ex_int(b, U16, 0));
}

/* Whether A is the operand that comes from afar, in whole rows, while a small B stays in cache from block to block. */
static bool streams_rows(const GemmLoops *at)
{
    enum { MANY_BLOCKS = 8 }; /* only the first waits for B */
    const Kernel *k = at->ctx->k;
    const Gemm *gemm = at->gemm;
    bool has_whole_rows = k->anchor->op == OP_MATMUL || conv_is_pointwise(k->anchor);
    return has_whole_rows && layout_is_contiguous(&k->in[0].layout) && !is_chain(at->ctx->instr->node) &&
           k->in[1].constant && dim_equal(gemm->matrices, 1) && dim_typical(at->plan->blocks) >= MANY_BLOCKS &&
           dim_fixed(gemm->k) * dim_fixed(gemm->n) * elem_size(BF16) <= at->ctx->target->machine.l2_bytes / 4;
}

/* Rounding a block has no arithmetic to hide the wait for its rows behind. So the tiles of the block before fetch them:
 * each takes the rows that lie one block further on, and of those the share that its panel has of the columns. */
static Prefetch part_of_next_block(const GemmLoops *at)
{
    Builder *b = at->ctx->b;
    const Operand *left = &at->ctx->k->in[0];
    int64_t terms = dim_fixed(at->gemm->k);
    int64_t n = dim_fixed(at->gemm->n);
    Expr *row = ix_plus(b, at->origin.row, at->plan->block_tiles * at->plan->tiling.rows.size);
    Expr *share = ix_madd(b, at->columns.start, at->rows * terms / n, operand_offset(b, left, ix(b, 0)));
    int64_t bytes = ceil_div((int64_t)at->gemm->dot.group * elem_size(F32) * at->rows * at->columns.size, n);
    return (Prefetch){ex_let(b, ex_offset(b, left->pointer, F32, ix_madd(b, row, terms, share))), DIM(bytes)};
}

static void multiply(const GemmLoops *at, const Tile *tile)
{
    Builder *b = at->ctx->b;
    Expr *first = ex_let(b, at->packed_rows);
    Expr *rows[MAX_TILE_ROWS];
    for (int r = 0; r < tile->rows; r++)
        rows[r] = ex_offset(b, first, BF16, ix(b, dim_mul(at->gemm->packed_k, r)));
    Prefetch prefetch = streams_rows(at) ? part_of_next_block(at) : at->prefetch;
    tile_multiply(b, tile, rows, DIM(1), at->panel, gemm_steps(at->gemm), prefetch);
}

/* Rounding a vector takes a load, a conversion and a store. All three constants are counted from the instructions. */
#define VECTOR_CYCLES 1.5
#define ELEMENT_CYCLES 1.5 /* to gather one element of an operand whose last axis is not dense */
#define TAP_CYCLES 4.0     /* to find a tap's pixel, and test it for padding */

static double row_packing_cycles(const Kernel *k, int64_t terms, int lanes)
{
    int64_t run = k->anchor->op == OP_CONV ? fixed_dim(k->anchor->in.at[1], -1) : terms;
    bool is_dense = dim_equal(layout_run(&k->in[0].layout).stride, 1);
    double copying = is_dense ? VECTOR_CYCLES * (double)ceil_div(run, lanes) : ELEMENT_CYCLES * (double)run;
    return (double)ceil_div(terms, run) * (copying + TAP_CYCLES);
}

/* The multiplying alone, on this instruction. */
static double product_cycles(const Gemm *gemm, const Target *target, DotInstruction dot)
{
    int64_t steps = ceil_div(typical_size(gemm->k), dot.group);
    Tiling tiling =
        choose_dot_tiling(target, dot, DIM(typical_size(gemm->m)), steps, typical_size(gemm->n), MAX_TILE_ROWS);
    return (double)gemm->groups * (double)typical_size(gemm->batches) * tiling.cycles * (double)steps;
}

/* Of all the matrices of B. */
static double weight_count(const Gemm *gemm)
{
    return (double)typical_size(gemm->matrices) * (double)typical_size(gemm->k) * (double)typical_size(gemm->n);
}

/* The rows of a transposed convolution would be mostly zeros. A few columns would leave most of a vector idle, and
 * their strips are narrower than one. A few rows are better off reading a run-time matrix where it lies. */
static bool may_round(const Kernel *k)
{
    enum { FEW_ROWS = 32 }; /* as in slabs.c */
    const Node *layer = k->anchor;
    if (layer->type.elem != F32 || layer->attrs.direct || (layer->op == OP_CONV && conv_is_transposed(layer)))
        return false;
    Gemm gemm = gemm_of(layer);
    return dim_max(gemm.n) > MAX_STRIP / 2 && (k->in[1].constant || dim_typical(gemm.m) > FEW_ROWS);
}

double bfloat16_cycles(const Kernel *k, const Target *target, double bandwidth)
{
    if (!target || !may_round(k))
        return INFINITY;
    Gemm gemm = gemm_of(k->anchor);
    double rows = (double)gemm.groups * (double)typical_size(gemm.batches) * (double)typical_size(gemm.m);
    double packing = rows * row_packing_cycles(k, typical_size(gemm.k), target->lanes);
    double products = product_cycles(&gemm, target, bfloat16_dot(target)) * bfloat16_dot_cost(target);
    if (!k->in[1].constant)
        return packing + products + weight_count(&gemm) / target->lanes * VECTOR_CYCLES;
    return packing + overlapped(products, weight_count(&gemm) * elem_size(BF16) / bandwidth);
}

/* Weights that overflow the second cache are taken to come from the third, at the rate that Winograd's planner has for
 * it. From memory, bfloat16 would gain more. */
static bool is_faster(const Kernel *k, const Gemm *gemm, const Target *target)
{
    enum { FROM_LAST_CACHE = 16 };
    const double max_share = 0.9; /* of the cycles of float32, since it costs accuracy */
    double bytes = k->in[1].constant ? weight_count(gemm) * elem_size(F32) : 0;
    double bandwidth = bytes > (double)target->machine.l2_bytes ? FROM_LAST_CACHE : INFINITY;
    double exact = overlapped(product_cycles(gemm, target, float_dot(target)), bytes / bandwidth);
    return bfloat16_cycles(k, target, bandwidth) <= max_share * exact;
}

/* Rows that lie an odd number of cache lines apart fall into different sets of the cache. */
static int64_t packed_length(const KernelContext *ctx, int64_t terms)
{
    enum { LINE = CACHE_LINE / 2 };
    return ctx->options->small || terms <= LINE ? round_up(terms, 2) : (ceil_div(terms, LINE) | 1) * LINE;
}

/* Several processors all take the choice of one, and so share its weights. */
bool round_to_bfloat16(const KernelContext *ctx, Gemm *gemm)
{
    const Target *decider = ctx->options->bfloat16_target;
    if (!decider || !is_faster(ctx->k, gemm, decider))
        return false;
    Microkernel *microkernel = arena_copy(ctx->temp_arena, &float_microkernel, sizeof float_microkernel);
    microkernel->pack_row = pack_row;
    microkernel->has_tall_blocks = !ctx->options->small;
    gemm->name = arena_printf(ctx->temp_arena, "bf16 %s", gemm->name);
    gemm->microkernel = microkernel;
    gemm->dot = bfloat16_dot(ctx->target);
    gemm->packed_k = DIM(packed_length(ctx, dim_max(gemm->k)));
    gemm->row_bytes = dim_fixed(gemm->packed_k) * elem_size(BF16);
    gemm->multiply = multiply;
    return true;
}
