/* Operators that give the same elements another shape or order, or repeat them. */
#include "frontend/onnx/operator.h"

Node *stack_along(Graph *g, Nodes items, int axis)
{
    Nodes parts = {0};
    EACH (Node, item, items)
        PUSH(g->arena, parts, insert_axis(g, item, axis));
    return op_concat(g, parts.at, parts.len, axis);
}

static bool import_identity(Importer *im, const OnnxNode *node)
{
    (void)im;
    node->out_values[0] = node->in_values[0];
    return true;
}

static bool import_flatten(Importer *im, const OnnxNode *node)
{
    Ints shape = fixed_shape(node->in[0]);
    int64_t axis = attr_int(node, "axis", 1);
    int split = axis == shape.len ? shape.len : checked_axis(im->graph, axis, shape.len);
    node->out[0] =
        op_reshape(im->graph, node->in[0], INTS(ints_product(shape, 0, split), ints_product(shape, split, shape.len)));
    return true;
}

/* A size of 0 keeps the old one, unless allowzero is set; one size of -1 takes what is left. */
static bool import_reshape(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    if (!node->in[1] && !find_attr(node, "shape"))
        return fail(im->err, "its input 1, the shape, is missing");
    Ints shape = require_const_ints(im, input_or_ints(node, 1, "shape"), "the shape");
    int open_axis = -1;
    for (int i = 0; i < shape.len; i++) {
        if (shape.at[i] == 0 && !attr_flag(node, "allowzero", false) && i < x->type.rank)
            shape.at[i] = fixed_dim(x, i);
        if (shape.at[i] < -1 || (shape.at[i] == -1 && open_axis >= 0))
            return fail(im->err, "the shape [%s] may have one negative size, and only -1", ints_text(shape, ", ").text);
        if (shape.at[i] == -1)
            open_axis = i;
    }
    int64_t others = open_axis < 0 ? 0 : sat_mul(ints_product(shape, 0, shape.len), -1);
    if (others > 0 && fixed_count(x) % others == 0)
        shape.at[open_axis] = fixed_count(x) / others;
    node->out[0] = op_reshape(im->graph, x, shape);
    return true;
}

static bool import_squeeze(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Ints axes =
        checked_axes(im->graph, require_const_ints(im, input_or_ints(node, 1, "axes"), "the axes"), x->type.rank);
    bool all = !node->in[1] && !axes.len;
    for (int axis = 0; all && axis < x->type.rank; axis++)
        if (fixed_dim(x, axis) == 1)
            ints_push(&axes, axis);
    node->out[0] = remove_axes(im->graph, x, axes);
    return true;
}

static bool import_unsqueeze(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Ints axes = require_const_ints(im, input_or_ints(node, 1, "axes"), "the axes");
    node->out[0] = insert_axes(im->graph, x, axes);
    return node->in[1] || require_attr(node, "axes");
}

static bool import_transpose(Importer *im, const OnnxNode *node)
{
    Ints perm = attr_ints(node, "perm");
    for (int axis = node->in[0]->type.rank - 1; !find_attr(node, "perm") && axis >= 0; axis--)
        ints_push(&perm, axis);
    node->out[0] = op_transpose(im->graph, node->in[0], perm);
    return true;
}

/* PyTorch joins empty lists to tensors of any rank. */
static bool import_concat(Importer *im, const OnnxNode *node)
{
    Nodes parts = {0};
    for (int i = 0; i < node->inputs; i++)
        if (!ints_equal(fixed_shape(node->in[i]), INTS(0)))
            PUSH(im->arena, parts, node->in[i]);
    if (!parts.len)
        PUSH(im->arena, parts, node->in[0]);
    if (node->opset >= 4)
        require_attr(node, "axis");
    int axis = checked_axis(im->graph, attr_int(node, "axis", 1), parts.at[0]->type.rank);
    node->out[0] = op_concat(im->graph, parts.at, parts.len, axis);
    return true;
}

static bool import_expand(Importer *im, const OnnxNode *node)
{
    Ints shape;
    if (!broadcast_shapes(fixed_shape(node->in[0]), require_const_ints(im, node->in[1], "the shape"), &shape, im->err))
        return false;
    node->out[0] = op_broadcast(im->graph, node->in[0], shape);
    return true;
}

/* One axis at a time, so that the rank stays low. */
static bool import_tile(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Ints shape = fixed_shape(x);
    Ints repeats = require_const_ints(im, node->in[1], "the repeats");
    if (repeats.len != shape.len)
        return fail(im->err, "it has %d repeats for rank %d", repeats.len, shape.len);
    for (int axis = shape.len - 1; axis >= 0; axis--) {
        if (repeats.at[axis] < 0)
            return fail(im->err, "the repeats [%s] are negative", ints_text(repeats, ", ").text);
        if (repeats.at[axis] == 1)
            continue;
        int64_t outer = ints_product(shape, 0, axis);
        int64_t inner = ints_product(shape, axis, shape.len);
        x = op_broadcast(g, op_reshape(g, x, INTS(outer, 1, inner)), INTS(outer, repeats.at[axis], inner));
        shape.at[axis] = sat_mul(shape.at[axis], repeats.at[axis]);
    }
    node->out[0] = op_reshape(g, x, shape);
    return true;
}

/* 0 on failure. */
static int64_t block_size(Importer *im, const OnnxNode *node)
{
    int64_t size = attr_int(node, "blocksize", 0);
    if (node->in[0]->type.rank != 4)
        fail(im->err, "its input has rank %d, but must have rank 4", node->in[0]->type.rank);
    else if (require_attr(node, "blocksize") && (size < 1 || size > MAX_WINDOW))
        fail(im->err, "a blocksize of %" PRId64 " is out of range", size);
    return im->err->failed ? 0 : size;
}

static bool import_depth_to_space(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int64_t b = block_size(im, node);
    if (!b || fixed_dim(x, 1) % (b * b))
        return fail(im->err, "the channels of %s do not divide by the blocksize squared", type_text(&x->type).text);
    int64_t n = fixed_dim(x, 0), c = fixed_dim(x, 1) / (b * b), h = fixed_dim(x, 2), w = fixed_dim(x, 3);
    if (attr_choice(node, "mode", "DCR CRD"))
        x = op_transpose(g, op_reshape(g, x, INTS(n, c, b, b, h, w)), INTS(0, 1, 4, 2, 5, 3));
    else
        x = op_transpose(g, op_reshape(g, x, INTS(n, b, b, c, h, w)), INTS(0, 3, 4, 1, 5, 2));
    node->out[0] = op_reshape(g, x, INTS(n, c, h * b, w * b));
    return true;
}

static bool import_space_to_depth(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int64_t b = block_size(im, node);
    if (!b || fixed_dim(x, 2) % b || fixed_dim(x, 3) % b)
        return fail(im->err, "the height and width of %s do not divide by the blocksize", type_text(&x->type).text);
    int64_t n = fixed_dim(x, 0), c = fixed_dim(x, 1), h = fixed_dim(x, 2) / b, w = fixed_dim(x, 3) / b;
    Ints order = attr_choice(node, "mode", "DCR CRD") ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 3, 5, 1, 2, 4);
    x = op_transpose(g, op_reshape(g, x, INTS(n, c, h, b, w, b)), order);
    node->out[0] = op_reshape(g, x, INTS(n, sat_mul(c, b * b), h, w));
    return true;
}

const OnnxOp shape_ops[] = {
    {.name = "Identity", .since = 1, .inputs = {1, 1}, .import = import_identity, .takes_values = true},
    {.name = "Flatten", .since = 1, .inputs = {1, 1}, .import = import_flatten},
    {.name = "Reshape", .since = 1, .inputs = {1, 2}, .import = import_reshape},
    {.name = "Squeeze", .since = 1, .inputs = {1, 2}, .import = import_squeeze},
    {.name = "Unsqueeze", .since = 1, .inputs = {1, 2}, .import = import_unsqueeze},
    {.name = "Transpose", .since = 1, .inputs = {1, 1}, .import = import_transpose},
    {.name = "Concat", .since = 1, .inputs = {1, VARIADIC}, .import = import_concat},
    {.name = "Expand", .since = 8, .inputs = {2, 2}, .import = import_expand},
    {.name = "Tile", .since = 6, .inputs = {2, 2}, .import = import_tile},
    {.name = "DepthToSpace", .since = 1, .inputs = {1, 1}, .import = import_depth_to_space},
    {.name = "SpaceToDepth", .since = 1, .inputs = {1, 1}, .import = import_space_to_depth},
    {0},
};
