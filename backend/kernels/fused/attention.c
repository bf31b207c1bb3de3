/* Attention: a product, a softmax over its rows and a second product, with any epilogues: scales, masks and NaN guards.
 *
 *     parallel for head, share of its rows:
 *         pack the keys and the values
 *         for block of rows:
 *             scores = queries x keys;  weights = softmax(scores);  result = weights x values
 *
 * The scores of one block are all that is ever in memory, so the workspace is linear in the sequence. A block has whole
 * rows, so its softmax is the ordinary one, without the rescaling that FlashAttention needs.
 *
 * A block stops at the last key that its mask lets it see, which halves the work of a causal one; see attention_mask.c.
 *
 * A head with only a few queries would not repay the packing, and goes to attention_step.c.
 *
 * Products that have no tuned GEMM, such as those of 16-bit floats, go through their plain nests one row at a time. */
#include "backend/kernels/fused/attention_mask.h"
#include "backend/kernels/fused/attention_step.h"

typedef struct Attention {
    KernelContext scoring, weighing, mixing; /* the three stages */
    Dim rows, keys;                          /* of the scores, over all heads */
    Gemm scores, mix;
    GemmPlan scores_plan, mix_plan;
    int64_t block; /* in register tiles */
    Dim shares;    /* into which each head's rows are divided */
    bool skips;    /* the keys that a block's mask hides */
    /* For the results of the first two stages. If they have one type, the weights overwrite the scores. */
    Expr *scratch[2];
    int64_t task_size; /* the elements of each that one task has */
} Attention;

static Dim count_rows(const Node *node)
{
    return shape_product(shape_of(node), 0, node->type.rank - 1);
}

/* Whether each row of the result depends on one row of the scores, which is one line of the softmax. */
static bool read_attention(KernelContext *ctx, Attention *a)
{
    if (ctx->k->stages.len != 3)
        return false;
    *a = (Attention){stage_context(ctx, 0), stage_context(ctx, 1), stage_context(ctx, 2)};
    const Node *scores = defined_by(a->scoring.k->anchor, OP_MATMUL);
    const Node *softmax = defined_by(a->weighing.k->anchor, OP_SOFTMAX);
    const Node *mix = defined_by(a->mixing.k->anchor, OP_MATMUL);
    if (!scores || !softmax || !mix)
        return false;
    a->rows = count_rows(softmax);
    a->keys = dim_of(softmax, -1);
    return softmax->attrs.axis == softmax->type.rank - 1 && dim_equal(dim_of(scores, -1), a->keys) &&
           dim_equal(dim_of(mix->in.at[0], -1), a->keys) && dim_equal(count_rows(mix), a->rows);
}

static bool heads_line_up(const Attention *a)
{
    return dim_equal(a->scores.segments, 1) && dim_equal(a->mix.segments, 1) && dim_equal(a->scores.m, a->mix.m);
}

/* A GEMM takes the heads that share their keys or their values for more rows of one matrix. This undoes that. */
static void separate_heads(Gemm *gemm, const Node *matmul)
{
    gemm->m = dim_of(matmul, -2);
    gemm->batches = shape_product(shape_of(matmul), 0, matmul->type.rank - 2);
    gemm->segments = DIM(1);
}

/* Whether both products are GEMMs, with the same rows in each head. */
static bool read_gemms(Attention *a)
{
    if (!matmul_as_gemm(&a->scoring, &a->scores) || !matmul_as_gemm(&a->mixing, &a->mix))
        return false;
    if (!heads_line_up(a)) {
        separate_heads(&a->scores, a->scoring.k->anchor);
        separate_heads(&a->mix, a->mixing.k->anchor);
    }
    return heads_line_up(a);
}

static Elem stage_type(const KernelContext *ctx, int stage)
{
    return ctx->k->stages.at[stage]->out.type.elem;
}

static void reserve_rows(KernelContext *ctx, Attention *a, int64_t rows)
{
    a->task_size = round_up(rows * dim_max(a->keys), CACHE_LINE);
    a->scratch[0] = a->scratch[1] = context_add_scratch(ctx, stage_type(ctx, 0), ctx->tasks * a->task_size);
    if (stage_type(ctx, 1) != stage_type(ctx, 0))
        a->scratch[1] = context_add_scratch(ctx, stage_type(ctx, 1), ctx->tasks * a->task_size);
}

/* Has the stages pass on the rows from `first_row` through the task's scratch. */
static void link_rows(KernelContext *ctx, const Attention *a, Expr *first_row)
{
    Builder *b = ctx->b;
    Operand place = {.origin = ix_times(b, first_row, a->keys)};
    for (int stage = 0; stage < COUNT_OF(a->scratch); stage++) {
        if (stage == 0 || a->scratch[stage] != a->scratch[0])
            place.pointer =
                ex_let(b, ex_offset(b, a->scratch[stage], stage_type(ctx, stage), ix_times(b, b->task, a->task_size)));
        link_stages(ctx->k, stage, place);
    }
}

/* `first` and `end` count the head's register tiles. */
static void compute_block(KernelContext *ctx, Attention *a, Expr *head, Expr *first, Expr *end)
{
    Builder *b = ctx->b;
    Partition rows = a->mix_plan.tiling.rows;
    Expr *first_row = ex_let(b, part_start(b, rows, first));
    Expr *end_row = ex_let(b, part_start(b, rows, end));
    link_rows(ctx, a, ix_madd(b, head, a->scores.m, first_row));

    Expr *seen = a->skips ? count_seen_keys(a->scoring.k, head, a->scores.m, (Range){first_row, end_row}) : NULL;
    a->scores_plan.wanted_columns = seen;
    a->mix_plan.nonzero_terms = keeps_zeros(a->weighing.k) ? seen : NULL;
    gemm_tiles(&a->scoring, &a->scores, &a->scores_plan, head, first, end);
    FOR_RANGE (b, row, first_row, end_row)
        softmax_row(a->weighing.k, ix_madd(b, head, a->scores.m, ix_assume(b, row, a->scores.m)), seen);
    gemm_tiles(&a->mixing, &a->mix, &a->mix_plan, head, first, end);
}

/* The register tiles in a block: as many as keep their scores in half of the first cache. Every block reads all the
 * keys and values, though. If those overflow half of the second cache, a block has at least a few tiles, which share
 * the cost of fetching them. */
static int64_t choose_block(const KernelContext *ctx, const Attention *a)
{
    enum { TILES_TO_SHARE_A_FETCH = 4 }; /* tuned on Zen 3 */
    const Machine *machine = &ctx->target->machine;
    Partition rows = a->mix_plan.tiling.rows;
    int64_t keys = max_i64(dim_typical(a->keys), 1);
    int64_t tile_bytes = rows.size * keys * elem_size(F32);
    int64_t packed_bytes = keys * dim_typical(dim_add(a->scores.k, a->mix.n)) * elem_size(F32);
    int64_t least = packed_bytes > machine->l2_bytes / 2 ? TILES_TO_SHARE_A_FETCH : 1;
    return ctx->options->small ? 1 : min_i64(max_i64(machine->l1_bytes / 2 / tile_bytes, least), dim_max(rows.count));
}

/* Into how many parts each head's rows are divided. Every part packs the head's keys and values anew, so threads take
 * whole heads unless that would leave some of them idle for long. */
static Dim choose_shares(const KernelContext *ctx, const Attention *a)
{
    enum { MANY_HEADS = 8 }; /* for each thread; one more or less is then at most an eighth of its work */
    Dim heads = a->scores.batches;
    bool is_balanced = dim_is_multiple(heads, ctx->tasks, NULL) || dim_min(heads) > MANY_HEADS * ctx->tasks;
    return is_balanced ? DIM(1) : dim_smaller(ctx->tasks, a->mix_plan.tiling.rows.count);
}

/* Returns the rows of a block. */
static int64_t plan_blocks(KernelContext *ctx, Attention *a)
{
    a->mix.max_rows = (int)min_i64(a->mix.max_rows, a->scores.max_rows);
    a->mix_plan = gemm_prepare(&a->mixing, &a->mix, NULL);
    Partition rows = a->mix_plan.tiling.rows;
    a->scores_plan = gemm_prepare(&a->scoring, &a->scores, &rows);
    a->block = choose_block(ctx, a);
    gemm_reserve_rows(&a->scoring, &a->scores, &a->scores_plan, a->block);
    gemm_reserve_rows(&a->mixing, &a->mix, &a->mix_plan, a->block);
    a->shares = choose_shares(ctx, a);
    a->skips = !ctx->options->small && may_hide_keys(a->scoring.k);
    return a->block * rows.size;
}

static void compute_share(KernelContext *ctx, Attention *a, Expr *item)
{
    Builder *b = ctx->b;
    Dim tiles = a->mix_plan.tiling.rows.count;
    Expr *head = ex_let(b, ix_div(b, item, a->shares));
    Expr *first = ex_let(b, chunk_start(b, ix_mod(b, item, a->shares), a->shares, tiles));
    Expr *end = ex_let(b, chunk_start(b, ix_plus(b, ix_mod(b, item, a->shares), 1), a->shares, tiles));
    gemm_pack(&a->scoring, &a->scores, &a->scores_plan, head);
    gemm_pack(&a->mixing, &a->mix, &a->mix_plan, head);
    FOR (b, block, dim_ceil_div(dim_ceil_div(tiles, a->shares), a->block)) {
        Expr *from = ex_min(b, ix_madd(b, block, a->block, first), end);
        compute_block(ctx, a, head, from, ex_min(b, ix_plus(b, from, a->block), end));
    }
}

static const char *name_in_blocks(const Attention *a)
{
    return a->scores.dot.factor == BF16 || a->mix.dot.factor == BF16 ? "bf16 attention" : "attention";
}

static void generate_in_blocks(KernelContext *ctx, Attention *a)
{
    int64_t rows = plan_blocks(ctx, a);
    reserve_rows(ctx, a, rows);
    context_describe(ctx, "%s, blocks of %" PRId64 " rows", name_in_blocks(a), rows);
    PARALLEL_FOR (ctx->k, item, dim_mul(a->scores.batches, a->shares))
        compute_share(ctx, a, item);
}

static void compute_group(const KernelContext *ctx, const Attention *a, const AttentionStep *step, Expr *group)
{
    Builder *b = ctx->b;
    attend_in_place(step, group, ex_let(b, ex_offset(b, a->scratch[0], F32, ix_times(b, b->task, a->task_size))));
}

static void generate_in_place(KernelContext *ctx, Attention *a, const AttentionStep *step)
{
    reserve_rows(ctx, a, step->group);
    context_describe(ctx, "attention in place, heads by %d", step->group);
    PARALLEL_FOR (ctx->k, group, step->groups)
        compute_group(ctx, a, step, group);
}

/* One loop serves both ways, so that threads meet only once. */
static void generate_either_way(KernelContext *ctx, Attention *a, const AttentionStep *step)
{
    Builder *b = ctx->b;
    int64_t rows = plan_blocks(ctx, a);
    reserve_rows(ctx, a, max_i64(rows, step->group));
    context_describe(ctx, "%s, blocks of %" PRId64 " rows; or in place, heads by %d", name_in_blocks(a), rows,
                     step->group);
    Dim has_many = dim_is_less(MAX_STEP_QUERIES, step->queries);
    Dim shares = dim_mul(a->scores.batches, a->shares);
    PARALLEL_FOR (ctx->k, item, dim_add(step->groups, dim_mul(has_many, dim_sub(shares, step->groups)))) {
        IF (b, ex_lt(b, ix(b, MAX_STEP_QUERIES), ix(b, step->queries))) {
            compute_share(ctx, a, ix_assume(b, item, shares));
            st_else(b);
            compute_group(ctx, a, step, ix_assume(b, item, step->groups));
        }
    }
}

/* A second copy of the code is for what a decoder has: a cache, which is longer than the queries. */
static void generate_products(KernelContext *ctx, Attention *a)
{
    AttentionStep step;
    if (!plan_attention_step(ctx, &step) || dim_at_most(step.keys, step.queries))
        generate_in_blocks(ctx, a);
    else if (dim_max(step.queries) <= MAX_STEP_QUERIES)
        generate_in_place(ctx, a, &step);
    else
        generate_either_way(ctx, a, &step);
}

static void generate_by_rows(KernelContext *ctx, Attention *a)
{
    reserve_rows(ctx, a, 1);
    context_describe(ctx, "attention, row by row");
    PARALLEL_FOR (ctx->k, row, a->rows) {
        link_rows(ctx, a, row);
        matmul_row(a->scoring.k, row);
        softmax_row(a->weighing.k, row, NULL);
        matmul_row(a->mixing.k, row);
    }
}

bool generate_attention(KernelContext *ctx)
{
    Attention a;
    if (!read_attention(ctx, &a))
        return false;
    if (read_gemms(&a)) {
        generate_products(ctx, &a);
        return true;
    }
    /* One after the other, float32 products still get their tuned kernels. That is faster while the scores fit. */
    bool is_float32 = a.scoring.k->anchor->type.elem == F32;
    if (is_float32 && dim_max(dim_mul(a.rows, a.keys)) * elem_size(F32) <= ctx->target->machine.l2_bytes)
        return false;
    generate_by_rows(ctx, &a);
    return true;
}
