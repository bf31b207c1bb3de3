/* Operators that make constants, or give elements another shape or order. */
#include "frontend/onnx/operator.h"

static bool import_identity(Importer *im, const OnnxNode *node)
{
    (void)im;
    node->out[0] = node->in[0];
    return true;
}

static bool import_constant(Importer *im, const OnnxNode *node)
{
    node->out[0] = attr_tensor(node, "value");
    return node->out[0] || fail(im->err, "it has no value");
}

static bool import_flatten(Importer *im, const OnnxNode *node)
{
    Ints shape = shape_of(node->in[0]);
    int64_t axis = attr_int(node, "axis", 1);
    int split = axis == shape.len ? shape.len : checked_axis(im, axis, shape.len);
    node->out[0] =
        op_reshape(im->graph, node->in[0], INTS(ints_product(shape, 0, split), ints_product(shape, split, shape.len)));
    return true;
}

/* A size of 0 keeps the old one, unless allowzero is set; one size of -1 takes what is left. */
static bool import_reshape(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Ints shape = known_ints(im, input_or_ints(node, 1, "shape"), "the shape");
    int open_axis = -1;
    for (int i = 0; i < shape.len; i++) {
        if (shape.at[i] == 0 && !attr_int(node, "allowzero", 0) && i < x->type.rank)
            shape.at[i] = dim_of(x, i);
        if (shape.at[i] == -1 && open_axis < 0)
            open_axis = i;
    }
    int64_t others = open_axis < 0 ? 0 : sat_mul(ints_product(shape, 0, shape.len), -1);
    if (others > 0 && count_of(x) % others == 0)
        shape.at[open_axis] = count_of(x) / others;
    node->out[0] = op_reshape(im->graph, x, shape);
    return true;
}

static bool import_transpose(Importer *im, const OnnxNode *node)
{
    Ints perm = attr_ints(node, "perm");
    for (int axis = node->in[0]->type.rank - 1; !find_attr(node, "perm") && axis >= 0; axis--)
        ints_push(&perm, axis);
    node->out[0] = op_transpose(im->graph, node->in[0], perm);
    return true;
}

static bool import_concat(Importer *im, const OnnxNode *node)
{
    int axis = checked_axis(im, attr_int(node, "axis", 1), node->in[0]->type.rank);
    node->out[0] = op_concat(im->graph, node->in, node->inputs, axis);
    return true;
}

const OnnxOp shape_ops[] = {
    {.name = "Identity", .since = 1, .inputs = {1, 1}, .import = import_identity},
    {.name = "Constant", .since = 1, .inputs = {0, 0}, .import = import_constant},
    {.name = "Flatten", .since = 1, .inputs = {1, 1}, .import = import_flatten},
    {.name = "Reshape", .since = 1, .inputs = {1, 2}, .import = import_reshape},
    {.name = "Transpose", .since = 1, .inputs = {1, 1}, .import = import_transpose},
    {.name = "Concat", .since = 1, .inputs = {1, VARIADIC}, .import = import_concat},
    {0},
};
