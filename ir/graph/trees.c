/* The builder and the type rule of OP_TREES. */
#include "ir/graph/trees.h"

Node *op_trees(Graph *g, Node *const in[TREES_OPERANDS], ScalarOp combine)
{
    return graph_add(g, OP_TREES, in, TREES_OPERANDS, &(Attrs){.scalar = combine});
}

static bool is_matrix(const Node *x, Elem one, Elem other)
{
    return x->type.rank == 2 && (x->type.elem == one || x->type.elem == other) && fixed_dim(x, 1) > 0;
}

static bool is_within(const Tensor *table, int64_t index, int64_t begin, int64_t end)
{
    int64_t value = tensor_get(table, index).i;
    return value >= begin && value < end;
}

/* A fused kernel sees the tables as inputs, which were checked before it was fused. */
static bool has_valid_tables(Node *const *in)
{
    const Tensor *roots = &in[TREES_ROOTS]->value;
    const Tensor *splits = &in[TREES_SPLITS]->value;
    if (!roots->blob || !splits->blob)
        return in[TREES_ROOTS]->op == OP_INPUT && in[TREES_SPLITS]->op == OP_INPUT;
    int64_t count = fixed_dim(in[TREES_SPLITS], 0);
    int64_t last_leaf = -fixed_dim(in[TREES_LEAVES], 0);
    bool valid = true;
    for (int64_t i = 0; i < fixed_count(in[TREES_ROOTS]); i++)
        valid &= is_within(roots, i, last_leaf, count);
    for (int64_t i = 0; i < count; i++)
        valid &= is_within(splits, i * SPLIT_FIELDS + SPLIT_FEATURE, 0, fixed_dim(in[TREES_X], 1)) &&
                 is_within(splits, i * SPLIT_FIELDS + SPLIT_LOW, last_leaf, i) &&
                 is_within(splits, i * SPLIT_FIELDS + SPLIT_HIGH, last_leaf, i);
    return valid;
}

bool infer_trees(const Node *node, Type *type, Error *err)
{
    Node *const *in = node->in.at;
    ScalarOp combine = node->attrs.scalar;
    Type thresholds = type_new(in[TREES_X]->type.elem, INTS(fixed_dim(in[TREES_SPLITS], 0)));
    if (combine != S_ADD && combine != S_MAX && combine != S_MIN)
        return fail(err, "trees take the sum, the maximum or the minimum of their leaves");
    if (!is_matrix(in[TREES_X], U32, U64) || !is_matrix(in[TREES_ROOTS], I32, I32) ||
        !is_matrix(in[TREES_SPLITS], I32, I32) || fixed_dim(in[TREES_SPLITS], 1) != SPLIT_FIELDS ||
        !type_equal(&in[TREES_THRESHOLDS]->type, &thresholds) || !is_matrix(in[TREES_LEAVES], F32, F64))
        return fail(err, "the tables of the trees have the wrong types");
    for (int i = TREES_ROOTS; i < TREES_OPERANDS; i++)
        if (fixed_count(in[i]) == 0)
            return fail(err, "a table of the trees is empty");
    int64_t columns = sat_mul(fixed_dim(in[TREES_ROOTS], 0), fixed_dim(in[TREES_LEAVES], 1));
    *type = type_new(in[TREES_LEAVES]->type.elem, SHAPE(dim_of(in[TREES_X], 0), columns));
    return has_valid_tables(in) || fail(err, "a tree names a node or a feature that it does not have");
}
