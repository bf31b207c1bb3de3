/* Operators that normalise. */
#include "frontend/onnx/operator.h"

/* y = x * factor + shift. A convolution before it absorbs both; see passes/absorb.c. */
static bool import_batch_norm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *spread =
        op_unary(g, S_SQRT, op_add(g, node->in[4], scalar_like(g, node->in[4], attr_float(node, "epsilon", 1e-5))));
    Node *factor = op_div(g, node->in[1], spread);
    Node *shift = op_sub(g, node->in[2], op_mul(g, node->in[3], factor));
    Ints per_channel = ints_filled((int)max_i64(x->type.rank - 1, 1), 1);
    per_channel.at[0] = dim_of(x, 1);
    Node *scaled = op_mul(g, x, op_reshape(g, factor, per_channel));
    node->out[0] = op_add(g, scaled, op_reshape(g, shift, per_channel));
    return true;
}

/* Before opset 13 it works on everything from the axis on. */
static bool import_softmax(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Ints shape = shape_of(x);
    int axis = checked_axis(im, attr_int(node, "axis", node->opset < 13 ? 1 : -1), shape.len);
    Ints lines = shape;
    if (node->opset < 13) {
        lines.at[axis] = ints_product(shape, axis, shape.len);
        while (lines.len > axis + 1)
            lines.at[--lines.len] = 0;
    }
    node->out[0] = op_reshape(g, op_softmax(g, op_reshape(g, x, lines), axis), shape);
    return true;
}

const OnnxOp normalization_ops[] = {
    {.name = "BatchNormalization", .since = 9, .inputs = {5, 5}, .types = TYPES_FLOAT, .import = import_batch_norm},
    {.name = "Softmax", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_softmax},
    {0},
};
