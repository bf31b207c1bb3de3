/* The builders and the type rule of OP_UPDATE. */
#include "ir/graph/update.h"

Node *op_update(Graph *g, Node *x, Node *part, int axis, Dim start)
{
    return graph_add(g, OP_UPDATE, (Node *[]){x, part}, 2, &(Attrs){.axis = axis, .starts = SHAPE(start)});
}

Node *op_update_each(Graph *g, Node *x, Node *part, int axis, Node *starts, Dim end, bool clears_rest)
{
    Attrs attrs = {.axis = axis, .shape = SHAPE(end), .guarded = clears_rest};
    return graph_add(g, OP_UPDATE, (Node *[]){x, part, starts}, 3, &attrs);
}

/* The position by which every part has ended. */
static Dim end_of(const Node *node)
{
    const Attrs *a = &node->attrs;
    return node->in.len > 2 ? a->shape.at[0] : dim_add(a->starts.at[0], dim_of(node->in.at[1], a->axis));
}

void reconcile_update(Graph *g, Node *node)
{
    Node **in = node->in.at;
    for (int axis = 0; axis < in[0]->type.rank; axis++)
        if (axis != node->attrs.axis)
            in[1] = op_assume_size(g, in[1], axis, dim_of(in[0], axis));
    if (node->in.len > 2)
        in[2] = op_assume_size(g, in[2], 0, dim_of(in[0], 0));
    require_at_most(g, 0, node->attrs.starts.at[0]);
    require_at_most(g, end_of(node), dim_of(in[0], node->attrs.axis));
}

bool infer_update(const Node *node, Type *type, Error *err)
{
    const Node *x = node->in.at[0];
    const Node *part = node->in.at[1];
    int64_t axis = node->attrs.axis;
    bool has_starts = node->in.len > 2;
    if (axis < has_starts || axis >= x->type.rank)
        return fail(err, "axis %" PRId64 " is out of range for an update of %s", axis, type_text(&x->type).text);
    Type needed = x->type;
    needed.dims[axis] = dim_of(part, axis);
    Type starts = type_new(I64, SHAPE(dim_of(x, 0)));
    if (!type_equal(&part->type, &needed) || (has_starts && !type_equal(&node->in.at[2]->type, &starts)) ||
        dim_max(node->attrs.starts.at[0]) < 0 || dim_min(dim_sub(end_of(node), dim_of(x, axis))) > 0)
        return fail(err, "%s does not fit into %s", type_text(&part->type).text, type_text(&x->type).text);
    *type = x->type;
    return true;
}
