/* Keeps one index of one axis of an output, and computes only that index of whatever nothing else needs.
 *
 * A language model gives logits for every position, though only the last one's are read. The slice moves back through
 * the operations that treat each position on its own: the head, the last norm, the last feed-forward layer. */
#include "ir/quant/block_product.h"
#include "passes/passes.h"

enum { WHOLE = -1 };

/* The part of a node that is wanted: its elements as [before, length, inner], at one index of the middle. A reshape
 * leaves that as it is. */
typedef struct Want {
    Dim inner;
    int uses;       /* that want no more than this */
    bool is_sliced; /* whether those are all */
    Node *part;     /* once it is computed */
} Want;

typedef struct Slicer {
    Graph *g;
    Dim length, index;
    Want *wants; /* by node id */
} Slicer;

/* The axis that has the sliced one as its last part, or WHOLE. A product's rows are batch * length. */
static int axis_holding(const Slicer *s, const Node *node, Dim inner)
{
    for (int axis = node->type.rank - 1; axis >= 0; axis--)
        if (dim_equal(shape_product(shape_of(node), axis + 1, node->type.rank), inner) &&
            dim_is_multiple(dim_of(node, axis), s->length, NULL))
            return axis;
    return WHOLE;
}

static Shape part_shape(const Slicer *s, const Node *node, int axis)
{
    Shape shape = shape_of(node);
    dim_is_multiple(shape.at[axis], s->length, &shape.at[axis]);
    return shape;
}

/* Whether each index of the axis is computed from that same index of the operands alone. */
static bool is_separable(const Node *node, int axis)
{
    int last = node->type.rank - 1;
    switch (node->op) {
    case OP_MAP:
    case OP_RESHAPE: return true;
    case OP_NORMALIZE: return axis < last;
    case OP_LOG_SOFTMAX:
    case OP_SOFTMAX: return axis != node->attrs.axis;
    case OP_REDUCE: return !ints_contain(node->attrs.axes, axis);
    case OP_MATMUL: return axis < last && node->in.at[1]->type.rank == 2;
    case OP_BLOCK_MATMUL: return axis < last;
    default: return false;
    }
}

/* Whether the node, sliced on the axis, wants only a part of an operand, and then which. */
static bool wants_part(const Node *node, int axis, int operand, Dim *inner)
{
    const Node *x = node->in.at[operand];
    int own = axis - (node->type.rank - x->type.rank);
    if (node->op == OP_RESHAPE) {
        *inner = shape_product(shape_of(node), axis + 1, node->type.rank);
        return true;
    }
    *inner = shape_product(shape_of(x), (int)max_i64(own + 1, 0), x->type.rank);
    return (operand == 0 || node->op == OP_MAP) && own >= 0 && dim_equal(dim_of(x, own), dim_of(node, axis));
}

static void pass_wants_back(const Slicer *s, const Node *node)
{
    Want *want = &s->wants[node->id];
    int axis = want->uses && want->uses == node->uses ? axis_holding(s, node, want->inner) : WHOLE;
    want->is_sliced = axis != WHOLE && is_separable(node, axis) && !node->is_const_expr;
    for (int i = 0; want->is_sliced && i < node->in.len; i++) {
        Want *operand = &s->wants[node->in.at[i]->id];
        Dim inner;
        if (!wants_part(node, axis, i, &inner) || (operand->uses && !dim_equal(inner, operand->inner)))
            continue;
        operand->inner = inner;
        operand->uses++;
    }
}

/* As [before, 1, inner], or in another shape with those elements. */
static Node *part_of_node(const Slicer *s, Node *x, Dim inner)
{
    if (s->wants[x->id].part)
        return s->wants[x->id].part;
    Dim before;
    if (!dim_is_multiple(count_of(x), dim_mul(s->length, inner), &before))
        before = dim_div(count_of(x), dim_larger(dim_mul(s->length, inner), 1));
    return op_slice_axis(s->g, op_reshape(s->g, x, SHAPE(before, s->length, inner)), 1, s->index, 1, 1);
}

static Node *compute_part(const Slicer *s, const Node *node)
{
    Graph *g = s->g;
    int axis = axis_holding(s, node, s->wants[node->id].inner);
    Node **in = NEW_ARRAY(g->arena, Node *, node->in.len);
    g->origins = node->origins;
    for (int i = 0; i < node->in.len; i++) {
        Node *x = in[i] = node->in.at[i];
        Dim inner;
        if (!wants_part(node, axis, i, &inner))
            continue;
        if (node->op == OP_RESHAPE)
            return op_reshape(g, part_of_node(s, x, inner), part_shape(s, node, axis));
        in[i] = op_reshape(g, part_of_node(s, x, inner), part_shape(s, x, axis - (node->type.rank - x->type.rank)));
    }
    return op_like(g, node, in);
}

bool slice_output(Graph *g, int output, int axis, Dim index)
{
    graph_remove_dead(g);
    Node *whole = g->outputs.at[output];
    int count = g->nodes.len;
    Slicer s = {g, dim_of(whole, axis), index, NEW_ARRAY(g->arena, Want, count)};
    if (dim_equal(s.length, 1))
        return true;
    Dim inner = shape_product(shape_of(whole), axis + 1, whole->type.rank);
    s.wants[whole->id] = (Want){inner, .uses = 1};
    for (int i = count - 1; i >= 0; i--)
        pass_wants_back(&s, g->nodes.at[i]);
    for (int i = 0; i < count; i++)
        if (s.wants[i].is_sliced)
            s.wants[i].part = node_annotate(compute_part(&s, g->nodes.at[i]), g->nodes.at[i]->quantization);

    Node *part = op_reshape(g, part_of_node(&s, whole, inner), part_shape(&s, whole, axis));
    if (g->err->failed)
        return false;
    whole->uses--;
    part->uses++;
    g->outputs.at[output] = part;
    graph_remove_dead(g);
    return true;
}
