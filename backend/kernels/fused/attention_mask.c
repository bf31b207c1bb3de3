/* A mask has many spellings: a select or a sum, by -infinity or by the lowest float, of a formula or of a tensor. All
 * end up in the epilogue of the scores. So the run finds the mask by giving that epilogue a product of 0, and needs no
 * pattern for "causal". The padding at the end of a sequence is found in the same way.
 *
 *     for row, until one sees all keys:
 *         for vector of keys, from the last backwards, while all of it is hidden:
 *             mask = epilogue(0)
 *
 * That is a few instructions for each vector of scores that it saves, and one vector for a block that saves none. */
#include "backend/kernels/fused/attention_mask.h"

#include <math.h>

/* A key is hidden if its mask is at most the first of these, in a row where another key's is above the second. Its
 * weight is then exactly 0, unless the products themselves are as vast. A row with no such other key, as of a padding
 * token, weighs its keys in the usual way. */
#define HIDDEN (-1e30)
#define SEEN (-1e20)

/* Whether a step's result moves with the product no faster than in proportion, if its operands do. */
static bool is_gentle(ScalarOp op, const bool *follows)
{
    switch (op) {
    case S_ADD:
    case S_SUB:
    case S_MAX:
    case S_MIN:
    case S_TANH: return true;
    case S_MUL: return !follows[0] || !follows[1];
    case S_DIV: return !follows[1];
    case S_SELECT: return !follows[0];
    default: return false;
    }
}

bool may_hide_keys(const Kernel *scoring)
{
    bool *follows = NEW_ARRAY(scoring->b->arena, bool, scoring->epilogue.len); /* each step, from the product */
    bool has_mask = false;
    for (int i = 0; i < scoring->epilogue.len; i++) {
        const EpilogueOp *step = &scoring->epilogue.at[i];
        bool operands[3] = {0};
        for (int j = 0; step->kind == EPILOGUE_MAP && j < step->node->in.len; j++)
            follows[i] |= operands[j] = follows[step->args[j]];
        if (follows[i] && !is_gentle(step->node->attrs.scalar, operands))
            return false;
        follows[i] |= step->kind == EPILOGUE_ANCHOR;
        has_mask |= step->kind == EPILOGUE_LOAD && !dim_equal(layout_run(&step->source.layout).stride, 0);
    }
    return has_mask && scoring->out.type.elem == F32 && dim_max(dim_of(scoring->anchor, -1)) > scoring->lanes;
}

static Expr *load_mask(Kernel *scoring, Expr *row, Part keys)
{
    Builder *b = scoring->b;
    Lanes lanes = part_lanes(keys, 0, scoring->lanes);
    Expr *zeros = ex_splat(b, ex_number(b, F32, 0), lanes.count);
    Expr *mask = kernel_finish_value(scoring, ix_madd(b, row, keys.total, keys.start), zeros, lanes);
    return ex_fill_tail(b, ex_splat(b, mask, lanes.count), lanes, ex_number(b, F32, -INFINITY));
}

/* A NaN in the mask is not hidden. */
static Expr *count_seen_vectors(Kernel *scoring, Expr *row, Partition vectors)
{
    Builder *b = scoring->b;
    Expr *last = ex_local(b, "last", ix(b, vectors.count));
    Expr *mask = ex_local(b, "mask", ex_splat(b, ex_number(b, F32, -INFINITY), scoring->lanes));
    Expr *goes_on = ex_local(b, "goes_on", ex_lt(b, ix(b, 0), ix(b, vectors.count)));
    WHILE (b, goes_on) {
        st_set(b, last, ix_plus(b, last, -1));
        FOR_EACH_SIZE (b, keys, vectors, ix_assume(b, last, vectors.count))
            st_set(b, mask, load_mask(scoring, row, keys));
        Expr *shows = ex_any(b, ex_not(b, ex_le(b, mask, ex_number(b, F32, HIDDEN))));
        st_set(b, goes_on, ex_and(b, ex_lt(b, ix(b, 0), last), ex_not(b, shows)));
    }
    Expr *sees = ex_any(b, ex_lt(b, ex_number(b, F32, SEEN), mask));
    return ex_select(b, sees, ix_plus(b, last, 1), ix(b, vectors.count));
}

Expr *count_seen_keys(Kernel *scoring, Expr *head, Dim height, Range rows)
{
    Builder *b = scoring->b;
    Partition vectors = partition_greedily(dim_of(scoring->anchor, -1), scoring->lanes);
    Expr *seen = ex_local(b, "seen", ix(b, 0));
    FOR_IN (b, i, rows)
        IF (b, ex_lt(b, seen, ix(b, vectors.count))) {
            Expr *row = ix_madd(b, head, height, ix_assume(b, i, height));
            st_set(b, seen, ex_max(b, seen, count_seen_vectors(scoring, row, vectors)));
        }
    Expr *keys = ix_times(b, ix_assume(b, seen, dim_add(vectors.count, 1)), scoring->lanes);
    return ex_let(b, ex_min(b, keys, ix(b, vectors.total)));
}

static bool is_zero_step(const Kernel *k, int number)
{
    const EpilogueOp *step = &k->epilogue.at[number];
    if (step->kind != EPILOGUE_MAP)
        return step->kind == EPILOGUE_ANCHOR || (step->kind == EPILOGUE_NUMBER && node_is_number(step->node, 0));
    return step->node->attrs.scalar == S_SELECT && is_zero_step(k, step->args[1]) && is_zero_step(k, step->args[2]);
}

bool keeps_zeros(const Kernel *weighing)
{
    return is_zero_step(weighing, weighing->epilogue.len - 1);
}
