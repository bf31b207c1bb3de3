/* Decision trees, walked one at a time:
 *
 *     for row, group, column:
 *         for tree in group:
 *             at = roots[group][tree]
 *             while at is a split:  at = x[row][feature[at]] <= thresholds[at] ? low[at] : high[at]
 *             total = combine(total, leaves[at][column]) */
#include "ir/graph/trees.h"
#include "ir/kernel/kernel.h"

static Expr *load_index(Builder *b, const Operand *table, Expr *index)
{
    return ex_convert(b, operand_load(b, table, index, SCALAR), INDEX);
}

/* The number of the leaf that the row reaches. */
static Expr *walk(Kernel *k, Expr *row, Expr *root)
{
    Builder *b = k->b;
    int64_t features = type_fixed_dim(&k->in[TREES_X].type, 1);
    Expr *at = ex_local(b, "at", root);
    Expr *is_split = ex_local(b, "is_split", ex_le(b, ix(b, 0), at));
    WHILE (b, is_split) {
        Expr *split = ix_assume(b, ex_let(b, at), type_fixed_count(&k->in[TREES_THRESHOLDS].type));
        Expr *fields = ix_times(b, split, SPLIT_FIELDS);
        Expr *feature = ix_assume(b, load_index(b, &k->in[TREES_SPLITS], ix_plus(b, fields, SPLIT_FEATURE)), features);
        Expr *x = operand_load(b, &k->in[TREES_X], ix_madd(b, row, features, feature), SCALAR);
        Expr *is_low = ex_le(b, x, operand_load(b, &k->in[TREES_THRESHOLDS], split, SCALAR));
        Expr *low = load_index(b, &k->in[TREES_SPLITS], ix_plus(b, fields, SPLIT_LOW));
        Expr *high = load_index(b, &k->in[TREES_SPLITS], ix_plus(b, fields, SPLIT_HIGH));
        st_set(b, at, ex_select(b, is_low, low, high));
        st_set(b, is_split, ex_le(b, ix(b, 0), at));
    }
    return ix_assume(b, ex_sub(b, ix(b, -1), ex_let(b, at)), type_fixed_dim(&k->in[TREES_LEAVES].type, 0));
}

void nest_trees(Kernel *k)
{
    Builder *b = k->b;
    Elem elem = k->anchor->type.elem;
    ScalarOp combine = k->anchor->attrs.scalar;
    int64_t groups = type_fixed_dim(&k->in[TREES_ROOTS].type, 0);
    int64_t trees = type_fixed_dim(&k->in[TREES_ROOTS].type, 1);
    int64_t width = type_fixed_dim(&k->in[TREES_LEAVES].type, 1);
    FOR_ELEMENTS (k, e, SHAPE(dim_of(k->anchor, 0), groups, width), k->lanes) {
        Expr *start = ex_const(b, elem, scalar_identity(combine, elem));
        Expr *total = ex_local(b, "total", ex_splat(b, start, e.lanes.count));
        FOR (b, tree, trees) {
            Expr *leaf = walk(k, e.at[0], load_index(b, &k->in[TREES_ROOTS], ix_madd(b, e.at[1], trees, tree)));
            Expr *value = operand_load(b, &k->in[TREES_LEAVES], ix_madd(b, leaf, width, e.at[2]), e.lanes);
            st_set(b, total, scalar_binary(b, combine, total, value));
        }
        kernel_store(k, e.index, total, e.lanes);
    }
}
