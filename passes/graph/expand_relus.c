/* Gives each ReLU Glow's form: the maximum of its operand and a splat of the same shape. */
#include "passes/passes.h"

static Node *expand(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (!mapped_by(node, S_MAX) || node->in.at[1]->op != OP_CONSTANT || !node_is_number(node->in.at[1], 0))
        return NULL;
    Node *zero = op_splat(g, node->type.elem, shape_of(node), 0);
    zero->name = "zero";
    return op_max(g, node->in.at[0], zero);
}

bool expand_relus(Graph *g)
{
    /* One splat serves all that have its shape. */
    return graph_rewrite(g, expand, NULL) && (merge_duplicates(g), true);
}
