/* A product, a softmax over its rows and a second product, with any epilogues: scales, masks and NaN guards.
 *
 *     parallel for head, share of its rows:
 *         pack the keys and the values
 *         for block of rows:
 *             scores = queries x keys;  scores = softmax(scores);  result = scores x values
 *
 * The scores of one block are all that is ever in memory. */
#include "backend/kernels/gemm/loops.h"

typedef struct Attention {
    KernelContext scoring, weighing, mixing;
    Gemm scores, mix;
    GemmPlan scores_plan, mix_plan;
    int64_t block; /* in tiles */
    Expr *scratch;
} Attention;

static bool read_attention(KernelContext *ctx, Attention *a)
{
    if (ctx->k->stages.len != 3)
        return false;
    *a = (Attention){stage_context(ctx, 0), stage_context(ctx, 1), stage_context(ctx, 2)};
    const Node *softmax = defined_by(a->weighing.k->anchor, OP_SOFTMAX);
    return softmax && matmul_as_gemm(&a->scoring, &a->scores) && matmul_as_gemm(&a->mixing, &a->mix) &&
           a->scores.segments == 1 && a->mix.segments == 1 && a->scores.batches == a->mix.batches &&
           a->scores.m == a->mix.m && a->scores.batches * a->scores.m * a->mix.k == fixed_count(softmax) &&
           a->scores.n == a->mix.k && fixed_dim(softmax, -1) == a->mix.k &&
           softmax->attrs.axis == softmax->type.rank - 1;
}

static void compute_block(KernelContext *ctx, Attention *a, Expr *head, Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    Partition rows = a->mix_plan.tiling.rows;
    int64_t keys = a->scores.n;
    Expr *first_row = ex_let(b, part_start(b, rows, first));
    Operand place = {.pointer =
                         ex_let(b, ex_offset(b, a->scratch, F32,
                                             ix_times(b, b->task, round_up(a->block * rows.size * keys, CACHE_LINE))))};
    place.origin = ix_times(b, ix_madd(b, head, a->scores.m, first_row), keys);
    link_stages(ctx->k, 0, place);
    link_stages(ctx->k, 1, place);

    gemm_tiles(&a->scoring, &a->scores, &a->scores_plan, head, first, end);
    FOR_RANGE (b, row, first_row, part_start(b, rows, end))
        softmax_row(a->weighing.k, ix_madd(b, head, a->scores.m, ix_assume(b, row, a->scores.m)));
    gemm_tiles(&a->mixing, &a->mix, &a->mix_plan, head, first, end);
}

bool generate_attention(KernelContext *ctx)
{
    Builder *b = ctx->b;
    Attention a;
    if (!read_attention(ctx, &a))
        return false;
    a.mix_plan = gemm_prepare(&a.mixing, &a.mix, NULL);
    Partition rows = a.mix_plan.tiling.rows;
    a.scores_plan = gemm_prepare(&a.scoring, &a.scores, &rows);
    /* The scores stay in the first cache; but keys and values that overflow the second must be used more than once. */
    int64_t packed_bytes = 4 * a.scores.n * (a.scores.k + a.mix.n);
    a.block = max_i64(ctx->target->machine.l1_bytes / 2 / (4 * rows.size * a.scores.n),
                      packed_bytes > ctx->target->machine.l2_bytes / 2 ? 4 : 1);
    a.block = min_i64(ctx->options->small ? 1 : a.block, rows.count);
    a.scratch = context_add_scratch(ctx, F32, ctx->tasks * round_up(a.block * rows.size * a.scores.n, CACHE_LINE));
    context_describe(ctx, "attention, blocks of %" PRId64 " rows", a.block * rows.size);

    bool heads_share_evenly = a.scores.batches % ctx->tasks == 0 || a.scores.batches > 8 * ctx->tasks;
    int64_t shares = heads_share_evenly ? 1 : min_i64(ctx->tasks, rows.count);
    PARALLEL_FOR (ctx->k, item, a.scores.batches * shares) {
        Expr *head = ex_let(b, ix_div(b, item, shares));
        Expr *first = ex_let(b, chunk_start(b, ix_mod(b, item, shares), shares, rows.count));
        Expr *end = ex_let(b, chunk_start(b, ix_plus(b, ix_mod(b, item, shares), 1), shares, rows.count));
        gemm_pack(&a.scoring, &a.scores, &a.scores_plan, head);
        gemm_pack(&a.mixing, &a.mix, &a.mix_plan, head);
        FOR (b, block, ceil_div(ceil_div(rows.count, shares), a.block)) {
            Expr *from = ex_min(b, ix_madd(b, block, a.block, first), end);
            compute_block(ctx, &a, head, from, ex_min(b, ix_plus(b, from, a.block), end));
        }
    }
    return true;
}
