/* Moves transposes past their users until they meet and cancel.
 *
 * Convolution and pooling are channels-last, so a channels-first model arrives with a transpose on each side of each.
 * This pass makes the whole of it NHWC. Every rule has the form op(transpose(x, p))  =>  transpose(op'(x), p). */
#include "passes/passes.h"

bool is_free_transpose(Shape shape, Ints perm)
{
    int64_t previous = -1;
    for (int i = 0; i < perm.len; i++) {
        if (dim_equal(shape.at[perm.at[i]], 1))
            continue;
        if (perm.at[i] < previous)
            return false;
        previous = perm.at[i];
    }
    return true;
}

static const Node *sinkable(const Node *node)
{
    return node->is_const_expr ? NULL : defined_by(node, OP_TRANSPOSE);
}

static Node *transpose_merged(Graph *g, Node *x, Ints perm)
{
    return sinkable(x) ? op_transpose(g, x->in.at[0], ints_permute(x->attrs.perm, perm)) : op_transpose(g, x, perm);
}

/* What gives x when transposed by perm, if that takes no work at run time; else NULL. */
static Node *untransposed(Graph *g, Node *x, Ints perm)
{
    Ints inverse = perm_inverse(perm);
    if (x->type.rank == 0)
        return x;
    if (x->is_const_expr)
        return op_transpose(g, op_with_rank(g, x, perm.len), inverse);
    Ints through = inverse;
    if (sinkable(x) && x->type.rank == perm.len) {
        through = ints_permute(x->attrs.perm, inverse);
        x = x->in.at[0];
    }
    Shape shape = shape_of(op_with_rank(g, x, perm.len));
    /* A reshape and not a transpose, which would sink right back. */
    return is_free_transpose(shape, through) ? op_reshape(g, x, shape_permute(shape, through)) : NULL;
}

/* Maps and concats follow their largest transposed operand. */
static Node *through_all_operands(Graph *g, const Node *node)
{
    const Node *leader = NULL;
    EACH (const Node, operand, node->in)
        if (sinkable(operand) && operand->type.rank == node->type.rank &&
            (!leader || type_max_count(&operand->type) > type_max_count(&leader->type)))
            leader = operand;
    if (!leader)
        return NULL;
    Ints perm = leader->attrs.perm;
    Nodes in = {0};
    EACH (Node, operand, node->in) {
        Node *source = untransposed(g, operand, perm);
        if (!source)
            return NULL;
        PUSH(g->arena, in, source);
    }
    Attrs a = node->attrs;
    a.axis = op_info(node->op)->has_axis ? perm.at[a.axis] : 0;
    return op_transpose(g, graph_add(g, node->op, in.at, in.len, &a), perm);
}

/* Operations whose attributes are per axis, or name an axis, and whose result keeps the rank. */
static Node *through_first_operand(Graph *g, const Node *node, const Node *transpose)
{
    Ints perm = transpose->attrs.perm;
    Node *x = transpose->in.at[0];
    Attrs a = node->attrs;
    if (a.shape.len)
        a.shape = shape_permute(a.shape, perm_inverse(perm));
    if (a.starts.len)
        a.starts = shape_permute(a.starts, perm_inverse(perm));
    Ints *per_axis[] = {&a.strides, &a.pads_begin, &a.pads_end};
    for (int i = 0; i < COUNT_OF(per_axis); i++)
        if (per_axis[i]->len)
            *per_axis[i] = ints_permute(*per_axis[i], perm_inverse(perm));
    a.axes = (Ints){0};
    for (int axis = 0; axis < perm.len; axis++)
        if (ints_contain(node->attrs.axes, perm_inverse(perm).at[axis]))
            ints_push(&a.axes, axis);
    a.axis = op_info(node->op)->has_axis ? perm.at[a.axis] : 0;

    Node *in[3] = {x};
    for (int i = 1; i < node->in.len; i++)
        in[i] = node->in.at[i];
    return op_transpose(g, graph_add(g, node->op, in, node->in.len, &a), perm);
}

/* A run of axes before a reshape, and the run that it becomes. */
typedef struct Group {
    int from, from_end, to, to_end;
    int64_t place; /* of its innermost axis before the transpose */
} Group;

/* Returns their count, or 0 where sizes that vary do not line up. */
static int find_groups(Shape from, Shape to, Ints perm, Group groups[MAX_RANK])
{
    int count = 0;
    for (int i = 0, j = 0; i < from.len && j < to.len; count++) {
        Group group = {.from = i++, .to = j++};
        for (Dim a = from.at[i - 1], b = to.at[j - 1]; !dim_equal(a, b);) {
            bool grows_first =
                dim_is_fixed(a) && dim_is_fixed(b) ? a.constant < b.constant : !dim_is_multiple(a, b, NULL);
            if (grows_first ? i == from.len : j == to.len)
                return 0;
            a = grows_first ? dim_mul(a, from.at[i++]) : a;
            b = grows_first ? b : dim_mul(b, to.at[j++]);
        }
        bool is_last = i == from.len || j == to.len; /* only axes of size 1 are left */
        group.from_end = i = is_last ? from.len : i;
        group.to_end = j = is_last ? to.len : j;
        for (int axis = group.from; axis < i; axis++)
            group.place = max_i64(group.place, perm.at[axis]);
        groups[count] = group;
    }
    return count;
}

static int compare_places(const void *a, const void *b)
{
    return (int)(((const Group *)a)->place - ((const Group *)b)->place);
}

static Node *through_renaming(Graph *g, const Node *reshape, const Node *transpose)
{
    Shape to = shape_of(reshape);
    if (!only_renames(g, reshape))
        return NULL;
    Ints perm = transpose->attrs.perm;
    return op_transpose(g, op_reshape(g, transpose->in.at[0], shape_permute(to, perm_inverse(perm))), perm);
}

/* The groups go through in their old order. Any shuffle inside a group has to stay before the reshape. */
static Node *through_reshape(Graph *g, const Node *reshape, const Node *transpose)
{
    Shape to = shape_of(reshape);
    if (!dim_equal(count_of(reshape), count_of(transpose)))
        return through_renaming(g, reshape, transpose);
    Group groups[MAX_RANK];
    int count = find_groups(shape_of(transpose), to, transpose->attrs.perm, groups);
    qsort(groups, (size_t)count, sizeof *groups, compare_places);
    Ints stays = {0};
    Ints order = {0};
    for (int i = 0; i < count; i++) {
        for (int axis = groups[i].from; axis < groups[i].from_end; axis++)
            ints_push(&stays, transpose->attrs.perm.at[axis]);
        for (int axis = groups[i].to; axis < groups[i].to_end; axis++)
            ints_push(&order, axis);
    }
    Node *x = transpose->in.at[0];
    bool all_goes = is_free_transpose(shape_of(x), stays);
    if (ints_equal(order, ints_iota(order.len)) || (!all_goes && transpose->uses > 1))
        return NULL;
    Node *reshaped = op_reshape(g, all_goes ? x : op_transpose(g, x, stays), shape_permute(to, order));
    return op_transpose(g, reshaped, perm_inverse(order));
}

static Node *sink(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (node->op == OP_MAP || node->op == OP_CONCAT)
        return through_all_operands(g, node);
    const Node *transpose = node->in.len ? sinkable(node->in.at[0]) : NULL;
    if (!transpose)
        return NULL;
    int last = transpose->type.rank - 1;
    bool keeps_last = transpose->attrs.perm.at[last] == last;
    switch (node->op) {
    case OP_TRANSPOSE: return transpose_merged(g, node->in.at[0], node->attrs.perm);
    case OP_RESHAPE: return through_reshape(g, node, transpose);
    case OP_GATHER: return node->in.at[1]->type.rank == 1 ? through_first_operand(g, node, transpose) : NULL;
    /* These are at their best on the last axis. */
    case OP_LOG_SOFTMAX:
    case OP_SOFTMAX: return keeps_last || node->attrs.axis != last ? through_first_operand(g, node, transpose) : NULL;
    case OP_NORMALIZE: return keeps_last ? through_first_operand(g, node, transpose) : NULL;
    case OP_STRETCH:
    case OP_SLICE:
    case OP_PAD:
    case OP_RESAMPLE:
    case OP_REDUCE:
    case OP_ARGREDUCE:
    case OP_PREFIX: return through_first_operand(g, node, transpose);
    default: return NULL;
    }
}

bool sink_transposes(Graph *g)
{
    return graph_rewrite(g, sink, NULL);
}
