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
    Shape shape = shape_of(node->in[0]);
    int64_t axis = attr_int(node, "axis", 1);
    int split = axis == shape.len ? shape.len : checked_axis(im->graph, axis, shape.len);
    node->out[0] = op_reshape(im->graph, node->in[0],
                              SHAPE(shape_product(shape, 0, split), shape_product(shape, split, shape.len)));
    return true;
}

/* What a size of 0 stands for. One that varies is taken as it is if the input is empty wherever it is 0: the exporter
 * has then written a size of the input, and its form stays one that later operators can match. */
static Dim old_size_for_zero(const Node *x, int axis, Dim size)
{
    if (!dim_is_fixed(size) && dim_is_multiple(count_of(x), size, NULL))
        return size;
    Dim is_zero = dim_sub(dim_is_less(size, 1), dim_is_less(size, 0));
    return dim_add(size, dim_mul(is_zero, dim_of(x, axis)));
}

/* A size of a Reshape that the data decides, with a 0 or a -1 already worked out. */
static Node *meant_size(Graph *g, const Node *x, Node *list, bool allows_zero, int axis)
{
    Node *others = op_number(g, I64, 1);
    Node *own = NULL;
    for (int i = 0; i < fixed_count(list); i++) {
        Node *size = op_cast(g, op_element(g, list, i), I64);
        if (i < x->type.rank && !allows_zero)
            size = op_select(g, op_binary(g, S_EQ, size, op_number(g, I64, 0)), op_dim(g, dim_of(x, i)), size);
        own = i == axis ? size : own;
        others = i == axis ? others : op_mul(g, others, size);
    }
    Node *is_open = op_binary(g, S_EQ, own, op_number(g, I64, -1));
    return op_select(g, is_open, op_div(g, op_dim(g, count_of(x)), others), own);
}

/* Each size that the data decides is bounded by what the others leave of the elements. So their product is too. */
static Shape read_target(Importer *im, const Node *x, Node *list, bool allows_zero)
{
    Shape shape = {0};
    Ints unknown = {0};
    Dim others = DIM(1);
    bool is_open = false;
    for (int i = 0; expect_size_list(im, list, "the shape") && i < fixed_count(list); i++) {
        shape_push(&shape, 1);
        if (!follows_from_sizes(im->graph, im->options, list, i, &shape.at[i])) {
            ints_push(&unknown, i);
            continue;
        }
        if (i < x->type.rank && !dims_never_equal(shape.at[i], DIM(0)) && !allows_zero)
            shape.at[i] = old_size_for_zero(x, i, shape.at[i]);
        is_open |= dim_min(shape.at[i]) < 0;
        others = dim_min(shape.at[i]) < 0 || dim_equal(shape.at[i], 0) ? others : dim_mul(others, shape.at[i]);
        is_open |= dim_equal(shape.at[i], 0);
    }
    for (int i = 0; i < unknown.len; i++) {
        Limits limits = LIMITS(dim_min(count_of(x)) > 0, dim_div(max_i64(type_max_count(&x->type), 1), others));
        if (i == unknown.len - 1 && !is_open && dim_min(others) > 0)
            limits.low = limits.high = dim_div(count_of(x), others);
        int axis = (int)unknown.at[i];
        /* An empty tensor's count bounds none of its sizes, but a 0 in the list must still keep the old one. */
        Dim is_empty = dim_is_less(count_of(x), 1);
        limits.high = dim_larger(limits.high, dim_mul(is_empty, axis < x->type.rank ? dim_of(x, axis) : DIM(0)));
        Node *size = meant_size(im->graph, x, list, allows_zero, axis);
        shape.at[axis] = require_dim(im->graph, im->options, size, 0, limits, "the shape");
        others = dim_equal(shape.at[axis], 0) ? others : dim_mul(others, shape.at[axis]);
    }
    return shape;
}

Node *reshape_to_list(Importer *im, Node *x, Node *list, bool allows_zero)
{
    Shape shape = read_target(im, x, list, allows_zero);
    return reshape_with_rest(im->graph, x, shape);
}

static bool import_reshape(Importer *im, const OnnxNode *node)
{
    if (!node->in[1] && !find_attr(node, "shape"))
        return fail(im->err, "its input 1, the shape, is missing");
    node->out[0] =
        reshape_to_list(im, node->in[0], input_or_ints(node, 1, "shape"), attr_flag(node, "allowzero", false));
    return true;
}

/* The rank cannot vary. So a size that only may be 1 must be fixed, or, if the data decides it, must not turn out 1. */
static bool is_squeezed(Graph *g, Dim size)
{
    if (dims_never_equal(size, DIM(1)))
        return false;
    if (!dim_depends_on_data(size))
        return dim_fixed(size) == 1;
    require_at_most(g, dim_is_less(size, 2), dim_is_less(size, 1));
    return false;
}

static bool import_squeeze(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    Ints axes =
        checked_axes(im->graph, require_const_ints(im, input_or_ints(node, 1, "axes"), "the axes"), x->type.rank);
    bool all = !node->in[1] && !axes.len;
    for (int axis = 0; all && axis < x->type.rank; axis++)
        if (is_squeezed(im->graph, dim_of(x, axis)))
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
        if (!shape_equal(shape_of(node->in[i]), SHAPE(0)))
            PUSH(im->arena, parts, node->in[i]);
    if (!parts.len)
        PUSH(im->arena, parts, node->in[0]);
    if (node->opset >= 4)
        require_attr(node, "axis");
    int axis = checked_axis(im->graph, attr_int(node, "axis", 1), parts.at[0]->type.rank);
    node->out[0] = op_concat(im->graph, parts.at, parts.len, axis);
    return true;
}

/* Where the input has a fixed size other than 1, the shape can only agree with it, so that needs no bound. */
static bool import_expand(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *list = node->in[1];
    Shape shape = {0};
    for (int i = 0; expect_size_list(im, list, "the shape") && i < fixed_count(list); i++) {
        int axis = i + x->type.rank - (int)fixed_count(list);
        Dim own = axis < 0 ? DIM(1) : dim_of(x, axis);
        Dim size;
        if (follows_from_sizes(g, im->options, list, i, &size) || !dims_never_equal(own, DIM(1))) {
            shape_push(&shape, require_dim(g, im->options, list, i, LIMITS(0, NO_BOUND), "the shape"));
            continue;
        }
        Node *given = op_cast(g, op_element(g, list, i), I64);
        given = op_select(g, op_binary(g, S_EQ, given, op_number(g, I64, 1)), op_dim(g, own), given);
        shape_push(&shape, require_dim(g, im->options, given, 0, LIMITS(own, own), "the shape"));
    }
    node->out[0] = op_broadcast(g, x, common_shape(g, shape_of(x), shape));
    return true;
}

/* Where the data decides a repeat, it is the size of the result that needs a bound. */
static bool import_tile(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *list = node->in[1];
    Shape repeats = {0};
    for (int i = 0; expect_size_list(im, list, "the repeats") && i < fixed_count(list); i++) {
        shape_push(&repeats, 1);
        if (follows_from_sizes(g, im->options, list, i, &repeats.at[i]) || i >= x->type.rank ||
            dim_equal(dim_of(x, i), 0))
            continue;
        Node *size = times_size(g, op_cast(g, op_element(g, list, i), I64), dim_of(x, i));
        repeats.at[i] = dim_div(require_size(im, size, "the repeats"), dim_of(x, i));
    }
    node->out[0] = tile_axes(g, x, repeats);
    return true;
}

static PixelBlocks read_blocks(const OnnxNode *node)
{
    require_attr(node, "blocksize");
    return (PixelBlocks){attr_int(node, "blocksize", 0), .channels_outside = attr_choice(node, "mode", "DCR CRD")};
}

static bool import_depth_to_space(Importer *im, const OnnxNode *node)
{
    node->out[0] = depth_to_space(im->graph, node->in[0], read_blocks(node));
    return true;
}

static bool import_space_to_depth(Importer *im, const OnnxNode *node)
{
    node->out[0] = space_to_depth(im->graph, node->in[0], read_blocks(node));
    return true;
}

const OnnxOp shape_ops[] = {
    {.name = "Identity", .since = 1, .inputs = {1, 1}, .import = import_identity, .takes_values = true},
    {.name = "Flatten", .since = 1, .inputs = {1, 1}, .import = import_flatten},
    {.name = "Reshape", .since = 1, .inputs = {1, 2}, .import = import_reshape},
    {.name = "Squeeze",
     .since = 1,
     .inputs = {1, 2},
     .import = import_squeeze,
     .limit = "without axes, a size that can be 1 must not vary"},
    {.name = "Unsqueeze", .since = 1, .inputs = {1, 2}, .import = import_unsqueeze},
    {.name = "Transpose", .since = 1, .inputs = {1, 1}, .import = import_transpose},
    {.name = "Concat", .since = 1, .inputs = {1, VARIADIC}, .import = import_concat},
    {.name = "Expand", .since = 8, .inputs = {2, 2}, .import = import_expand},
    {.name = "Tile", .since = 6, .inputs = {2, 2}, .import = import_tile},
    {.name = "DepthToSpace", .since = 1, .inputs = {1, 1}, .import = import_depth_to_space},
    {.name = "SpaceToDepth", .since = 1, .inputs = {1, 1}, .import = import_space_to_depth},
    {0},
};
