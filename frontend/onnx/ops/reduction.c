/* Operators that reduce along axes. */
#include "frontend/onnx/operator.h"

static bool import_reduce_mean(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Ints axes = checked_axes(im, known_ints(im, input_or_ints(node, 1, "axes"), "the axes"), x->type.rank);
    if (!axes.len && !attr_int(node, "noop_with_empty_axes", 0))
        axes = ints_iota(x->type.rank);
    Node *y = op_mean(im->graph, x, axes);
    Ints kept = {0};
    for (int axis = 0; axis < x->type.rank; axis++)
        if (!ints_contain(axes, axis))
            ints_push(&kept, dim_of(x, axis));
    node->out[0] = attr_int(node, "keepdims", 1) ? y : op_reshape(im->graph, y, kept);
    return true;
}

const OnnxOp reduction_ops[] = {
    {.name = "ReduceMean", .since = 1, .inputs = {1, 2}, .types = TYPES_NUMBER, .import = import_reduce_mean},
    {0},
};
