/* Operators that make a tensor from attributes and shapes. Large ones stay formulas until a pass wants their values. */
#include <math.h>

#include "frontend/onnx/operator.h"

static Node *constant_value(Graph *g, const OnnxNode *node)
{
    if (find_attr(node, "value"))
        return attr_tensor(node, "value");
    if (find_attr(node, "sparse_value"))
        return attr_sparse_tensor(node, "sparse_value");
    if (find_attr(node, "value_float"))
        return op_number(g, F32, attr_float(node, "value_float", 0));
    if (find_attr(node, "value_floats"))
        return attr_float_list(node, "value_floats");
    if (find_attr(node, "value_int"))
        return remove_axis(g, op_int64s(g, &(int64_t){attr_int(node, "value_int", 0)}, 1), 0);
    if (find_attr(node, "value_string") || find_attr(node, "value_strings"))
        fail(g->err, "the element type string is not supported");
    return attr_int_list(node, "value_ints");
}

static bool import_constant(Importer *im, const OnnxNode *node)
{
    node->out[0] = constant_value(im->graph, node);
    return node->out[0] || fail(im->err, "it has no value");
}

static bool import_constant_of_shape(Importer *im, const OnnxNode *node)
{
    Attrs splat = {.elem = F32, .shape = require_shape(im, node->in[0], "the shape")};
    Node *value = attr_tensor(node, "value");
    const Tensor *known = value ? require_const_tensor(im, checked_scalar(im, value, "the value"), "the value") : NULL;
    if (known) {
        splat.elem = value->type.elem;
        splat.value = tensor_get(known, 0);
    }
    node->out[0] = graph_add(im->graph, OP_SPLAT, NULL, 0, &splat);
    return true;
}

/* An index into a shape as Python's slices have it. */
static int64_t clamp_index(int64_t index, int rank)
{
    return min_i64(max_i64(index < 0 ? index + rank : index, 0), rank);
}

static bool import_shape(Importer *im, const OnnxNode *node)
{
    Shape shape = shape_of(node->in[0]);
    int64_t start = clamp_index(attr_int(node, "start", 0), shape.len);
    int64_t end = clamp_index(attr_int(node, "end", shape.len), shape.len);
    node->out[0] = op_dims(im->graph, shape.at + start, (int)max_i64(end - start, 0));
    return true;
}

static bool import_size(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_dim(im->graph, count_of(node->in[0]));
    return true;
}

/* ceil((limit - start) / delta), at least 0. Exact for integers, whose distance may not fit their type. */
static int64_t range_length(Elem elem, Scalar start, Scalar limit, Scalar delta)
{
    if (is_float(elem))
        return scalar_from_double(I64, fmax(ceil((limit.f - start.f) / delta.f), 0)).i;
    if (delta.i > 0 ? limit.i <= start.i : limit.i >= start.i)
        return 0;
    uint64_t distance = delta.i > 0 ? limit.u - start.u : start.u - limit.u;
    uint64_t length = (distance - 1) / (delta.i > 0 ? delta.u : -delta.u) + 1;
    return length > INT64_MAX ? INT64_MAX : (int64_t)length;
}

/* The same as a formula, for operands that are no constants. A distance that wraps gives a length that fails the run.
 */
static Node *varying_range_length(Graph *g, Node *start, Node *limit, Node *delta)
{
    Elem elem = is_float(start->type.elem) ? F64 : I64;
    start = op_cast(g, start, elem);
    limit = op_cast(g, limit, elem);
    delta = op_cast(g, delta, elem);
    Node *low = op_by_sign(g, delta, limit, start);
    Node *distance = op_sub(g, op_max(g, op_by_sign(g, delta, start, limit), low), low);
    Node *step = op_unary(g, S_ABS, delta);
    if (elem == F64)
        return op_unary(g, S_CEIL, op_div(g, distance, step));
    return op_div(g, op_add(g, distance, shifted(g, step, -1)), step);
}

static bool import_range(Importer *im, const OnnxNode *node)
{
    enum { START, LIMIT, DELTA };
    static const char *const names[] = {"the start", "the limit", "the delta"};
    Graph *g = im->graph;
    Elem elem = node->in[START]->type.elem;
    Node *in[3];
    Scalar values[3] = {0};
    bool is_constant = true;
    for (int i = 0; i < 3; i++) {
        in[i] = checked_scalar(im, node->in[i], names[i]);
        const Tensor *value = in[i]->is_const_expr ? require_const_tensor(im, in[i], names[i]) : NULL;
        if (im->err->failed || in[i]->type.elem != elem)
            return fail(im->err, "the element types of its inputs differ");
        values[i] = value ? tensor_get(value, 0) : values[i];
        is_constant &= value != NULL;
    }
    if (in[DELTA]->is_const_expr && scalar_to_double(elem, values[DELTA]) == 0)
        return fail(im->err, "the delta is zero");
    Dim length = is_constant ? DIM(range_length(elem, values[START], values[LIMIT], values[DELTA]))
                             : require_size(im, varying_range_length(g, in[START], in[LIMIT], in[DELTA]), "its length");
    node->out[0] = op_add(g, op_mul(g, op_iota(g, elem, length), in[DELTA]), in[START]);
    return true;
}

/* For each element of a matrix, its column less its row. */
static Node *diagonals(Graph *g, const Node *matrix)
{
    Shape shape = SHAPE(dim_of(matrix, -2), dim_of(matrix, -1));
    Node *column = axis_indices(g, shape, 1);
    return op_sub(g, column, axis_indices(g, shape, 0));
}

static bool import_eye_like(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *k = op_number(g, I64, (double)attr_int(node, "k", 0));
    node->out[0] = op_cast(g, op_binary(g, S_EQ, diagonals(g, x), k), attr_elem(node, "dtype", x->type.elem));
    return x->type.rank == 2 || fail(im->err, "its input has rank %d, but must be a matrix", x->type.rank);
}

static bool import_trilu(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *k = node->in[1] ? checked_scalar(im, node->in[1], "k") : op_number(g, I64, 0);
    Node *diagonal = diagonals(g, x);
    Node *kept = attr_flag(node, "upper", true) ? op_binary(g, S_LE, k, diagonal) : op_binary(g, S_LE, diagonal, k);
    node->out[0] = op_select(g, kept, x, scalar_like(g, x, 0));
    return x->type.rank >= 2 || fail(im->err, "its input has rank %d, but needs at least 2", x->type.rank);
}

const OnnxOp constant_ops[] = {
    {.name = "Constant", .since = 1, .inputs = {0, 0}, .import = import_constant},
    {.name = "ConstantOfShape", .since = 9, .inputs = {1, 1}, .import = import_constant_of_shape},
    {.name = "Shape", .since = 1, .inputs = {1, 1}, .import = import_shape},
    {.name = "Size", .since = 1, .inputs = {1, 1}, .import = import_size},
    {.name = "Range", .since = 11, .inputs = {3, 3}, .types = TYPES_NUMBER, .import = import_range},
    {.name = "EyeLike", .since = 9, .inputs = {1, 1}, .import = import_eye_like},
    {.name = "Trilu", .since = 14, .inputs = {1, 2}, .import = import_trilu},
    {0},
};
