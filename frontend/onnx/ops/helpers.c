/* What the layer operators share: checks of operands and short formulas. */
#include "frontend/onnx/ops/helpers.h"

bool expect_rank(Importer *im, const Node *x, const char *what, int least, int most)
{
    if (!x || (x->type.rank >= least && x->type.rank <= most))
        return !im->err->failed;
    const char *bound = x->type.rank < least ? "at least " : "at most ";
    return fail(im->err, "%s is %s, but must have rank %s%d", what, type_text(&x->type).text,
                least == most ? "" : bound, x->type.rank < least ? least : most);
}

bool check_shape(Importer *im, const Node *x, const char *what, Shape shape)
{
    bool fits = !x || x->type.rank == shape.len;
    for (int i = 0; x && fits && i < shape.len; i++)
        fits = require_equal(im->graph, dim_of(x, i), shape.at[i]);
    if (fits)
        return !im->err->failed;
    return fail(im->err, "%s is %s, but must have the shape [%s]", what, type_text(&x->type).text,
                dims_text(shape, ", ").text);
}

bool expect_broadcast(Importer *im, const Node *x, const char *what, Shape shape)
{
    bool fits = !x || x->type.rank <= shape.len;
    for (int i = 1; x && fits && i <= x->type.rank; i++)
        fits = require_broadcasts(im->graph, dim_of(x, -i), shape.at[shape.len - i]);
    if (fits)
        return !im->err->failed;
    return fail(im->err, "%s is %s, which does not broadcast to the shape [%s]", what, type_text(&x->type).text,
                dims_text(shape, ", ").text);
}

bool expect_integers(Importer *im, const Node *x, const char *what)
{
    if (!x || is_integer(x->type.elem))
        return !im->err->failed;
    return fail(im->err, "%s is %s, but must be of an integer type", what, type_text(&x->type).text);
}

bool check_range(Importer *im, Dim value, const char *what, Dim least, Dim most)
{
    if (require_at_most(im->graph, least, value) && require_at_most(im->graph, value, most))
        return !im->err->failed;
    return fail(im->err, "%s is %s, outside the limits of %s and %s", what, dim_text(value).text, dim_text(least).text,
                dim_text(most).text);
}

Elem layer_elem(const OnnxNode *node, const char *name, Elem otherwise)
{
    return attr_int(node, name, 0) ? attr_elem(node, name, otherwise) : otherwise;
}

bool new_table(Importer *im, Elem elem, Ints shape, Tensor *table)
{
    Type type = type_new(elem, shape);
    if (im->err->failed || !check_type(&type, im->err))
        return false;
    if (type_bytes(&type) > MAX_FOLD_BYTES / 4)
        return fail(im->err, "it needs the table %s, which is past the limit of %" PRId64 " bytes",
                    type_text(&type).text, MAX_FOLD_BYTES / 4);
    *table = tensor_new(im->arena, type);
    return true;
}

Ints ints_between(Ints list, int begin, int end)
{
    Ints part = {0};
    for (int i = begin; i < end && i < list.len; i++)
        ints_push(&part, list.at[i]);
    return part;
}

Ints ints_joined(Ints first, Ints second)
{
    for (int i = 0; i < second.len; i++)
        ints_push(&first, second.at[i]);
    return first;
}

Shape spatial_shape(const Node *x)
{
    return shape_between(shape_of(x), 2, MAX_RANK);
}

Node *channels_last(Graph *g, Node *x)
{
    return op_move_axis(g, x, 1, x->type.rank - 1);
}

Node *channels_first(Graph *g, Node *x)
{
    return op_move_axis(g, x, x->type.rank - 1, 1);
}

Node *widened(Graph *g, Node *x)
{
    return op_cast(g, x, elem_info(x->type.elem)->compute);
}

Node *is_between(Graph *g, Node *x, double low, double high)
{
    Node *above = op_binary(g, S_LE, scalar_like(g, x, low), x);
    return op_binary(g, S_AND, above, op_binary(g, S_LE, x, scalar_like(g, x, high)));
}

Node *along_axis(Graph *g, Node *x, int axis, int rank)
{
    Shape shape = shape_filled((int)max_i64(rank - axis, 1), 1);
    shape.at[0] = count_of(x);
    return op_reshape(g, x, shape);
}

Node *pad_axis(Graph *g, Node *x, int axis, Dim before, Dim after, Scalar value)
{
    Shape pads[] = {{.len = x->type.rank}, {.len = x->type.rank}};
    if (axis < x->type.rank) {
        pads[0].at[axis] = before;
        pads[1].at[axis] = after;
    }
    return op_pad(g, x, pads[0], pads[1], value);
}

Node *as_lines(Graph *g, Node *x, int axis)
{
    Shape shape = shape_of(x);
    return op_reshape(g, x, shape_joined(shape_between(shape, 0, axis), SHAPE(shape_product(shape, axis, shape.len))));
}

Node *apply_standard(const OnnxNode *node, const char *name, Node **in, int inputs)
{
    Node *result = NULL;
    OnnxNode standard = *node;
    standard.op = map_get(&node->im->ops, name);
    standard.opset = 21; /* any since the attributes took their present meaning */
    standard.in = in;
    standard.inputs = inputs;
    standard.outputs = 1;
    standard.out = &result;
    if (!node->im->err->failed)
        standard.op->import(node->im, &standard);
    return result ? result : graph_placeholder(node->im->graph);
}
