/* A gather along the last axis by constant indices that keep close together, as in an enlargement or a mirrored
 * border. Each vector of the result is then a shuffle of one or two neighbouring vectors of the operand:
 *
 *     parallel for row:
 *         for each run:                    generated one after the other
 *             for vector in run:           these have the same mask, and their windows lie one step apart
 *                 store(shuffle(load(row + window), mask))
 */
#include "backend/kernels/kernels.h"

enum { MAX_RUNS = 32 }; /* bounds the code. Less regular indices are read from their table, element by element */

typedef struct Run {
    int64_t first, vectors; /* in the result's row */
    int64_t window, step;   /* in the operand's row */
    int active;             /* fewer than the lanes only in the row's last vector */
    int loads;              /* 1 or 2 */
    int mask[MAX_LANES];
} Run;

/* A run of the one vector that starts at `first`. False if its indices are invalid or too far apart. */
static bool find_shuffle(const Tensor *indices, int64_t size, int lanes, int64_t first, Run *run)
{
    *run = (Run){first, 1, .active = (int)min_i64(type_fixed_count(&indices->type) - first, lanes)};
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int i = 0; i < run->active; i++) {
        low = min_i64(low, tensor_get(indices, first + i).i);
        high = max_i64(high, tensor_get(indices, first + i).i);
    }
    if (low < 0 || high >= size || high - low >= 2 * (int64_t)lanes)
        return false;
    run->loads = high - low < lanes ? 1 : 2;
    run->window = min_i64(low, size - (int64_t)run->loads * lanes); /* whole vectors, within the row */
    for (int i = 0; i < run->active; i++)
        run->mask[i] = (int)(tensor_get(indices, first + i).i - run->window);
    return run->window >= 0;
}

/* Takes the next vector into the run, if it fits. */
static bool extend_run(Run *run, const Run *next)
{
    int64_t step = run->vectors == 1 ? next->window - run->window : run->step;
    if (next->active != run->active || next->window != run->window + run->vectors * step ||
        memcmp(next->mask, run->mask, sizeof run->mask) != 0)
        return false;
    run->step = step;
    run->vectors++;
    return true;
}

/* Returns their number, or 0 if the indices do not suit. */
static int find_runs(const Tensor *indices, int64_t size, int lanes, Run *runs)
{
    int count = 0;
    for (int64_t first = 0; first < type_fixed_count(&indices->type); first += lanes) {
        Run next;
        if (!find_shuffle(indices, size, lanes, first, &next))
            return 0;
        if (count && extend_run(&runs[count - 1], &next))
            continue;
        if (count == MAX_RUNS)
            return 0;
        runs[count++] = next;
    }
    return count;
}

static void shuffle_run(Kernel *k, const Run *run, Expr *source_row, Expr *result_row)
{
    Builder *b = k->b;
    FOR (b, vector, run->vectors) {
        Expr *window = ix_madd(b, vector, run->step, ix_plus(b, source_row, run->window));
        Expr *parts[2] = {0};
        for (int i = 0; i < run->loads; i++)
            parts[i] =
                ex_splat(b, operand_load(b, &k->in[0], ix_plus(b, window, i * k->lanes), FULL(k->lanes)), k->lanes);
        Expr *value = ex_shuffle(b, parts[0], parts[run->loads - 1], run->mask, k->lanes);
        kernel_store(k, ix_madd(b, vector, k->lanes, ix_plus(b, result_row, run->first)), value,
                     (Lanes){k->lanes, run->active});
    }
}

bool generate_shuffle(KernelContext *ctx)
{
    Kernel *k = ctx->k;
    Builder *b = ctx->b;
    if (!defined_by(k->anchor, OP_GATHER) || !k->in[1].constant || k->in[0].packing || k->lanes == 1 ||
        elem_bits(k->in[0].type.elem) != 32 || ctx->options->small)
        return false;
    Shape around = shape_around(type_shape(&k->in[0].type), k->anchor->attrs.axis);
    if (!dim_equal(around.at[2], 1) || !dim_is_fixed(around.at[1]))
        return false;
    Tensor indices = operand_tensor(ctx->temp_arena, &k->in[1]);
    Run *runs = NEW_ARRAY(ctx->temp_arena, Run, MAX_RUNS);
    int count = find_runs(&indices, around.at[1].constant, k->lanes, runs);
    if (!count)
        return false;
    context_describe(ctx, "shuffles");
    PARALLEL_FOR (k, row, around.at[0])
        for (int i = 0; i < count; i++)
            shuffle_run(k, &runs[i], ix_times(b, row, around.at[1]), ix_times(b, row, type_count(&indices.type)));
    return true;
}
