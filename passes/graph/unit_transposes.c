/* A transpose that moves no data becomes a reshape. This waits until transposes have cancelled, as reshapes do not. */
#include "passes/passes.h"

static Node *as_reshape(Graph *g, const Node *node, void *context)
{
    (void)context;
    if (node->op != OP_TRANSPOSE || !is_free_transpose(shape_of(node->in.at[0]), node->attrs.perm))
        return NULL;
    return op_reshape(g, node->in.at[0], shape_of(node));
}

bool drop_unit_transposes(Graph *g)
{
    return graph_rewrite(g, as_reshape, NULL);
}
