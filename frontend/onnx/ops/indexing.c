/* Operators that read or write at indices. */
#include "frontend/onnx/ops/helpers.h"
#include "ir/kernel/kernel.h"

/* One known index is a slice, which needs no kernel. */
static bool import_gather(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    Node *indices = indices_within(g, node->in[1], dim_of(x, axis));
    if (!indices->is_const_expr || fixed_count(indices) != 1 || indices->type.rank > 1) {
        node->out[0] = op_gather(g, x, indices, axis);
        return true;
    }
    int64_t index = require_const_int(im, indices, "the index");
    Node *line = op_slice_axis(g, x, axis, index < 0 ? dim_add(dim_of(x, axis), index) : DIM(index), 1, 1);
    node->out[0] = indices->type.rank ? line : remove_axis(g, line, axis);
    return true;
}

Node *gather_elements(Importer *im, Node *x, Node *indices, int axis)
{
    Node *offsets = offsets_along(im->graph, shape_of(x), indices, axis);
    return op_gather(im->graph, merge_leading(im->graph, x, x->type.rank), offsets, 0);
}

static bool import_gather_elements(Importer *im, const OnnxNode *node)
{
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), node->in[0]->type.rank);
    node->out[0] = gather_elements(im, node->in[0], node->in[1], axis);
    return true;
}

static bool import_gather_nd(Importer *im, const OnnxNode *node)
{
    node->out[0] = gather_nd(im->graph, node->in[0], node->in[1], attr_int(node, "batch_dims", 0));
    return true;
}

/* The mean of each row of x and the updates that go to it. Integers round down. Their sum may fit no type, so they are
 * divided first: sum(x) / n = sum(x / n) + sum(x % n) / n. */
static Node *scatter_mean(Graph *g, Node *x, Node *offsets, Node *updates)
{
    Elem elem = x->type.elem;
    Elem wide = is_float(elem) ? F64 : is_signed(elem) ? I64 : U64;
    Shape each = shape_filled(x->type.rank, 1);
    each.at[0] = dim_of(x, 0);
    Node *ones = op_splat(g, wide, shape_of(offsets), 1);
    Node *counts = op_reshape(g, op_scatter(g, op_splat(g, wide, SHAPE(each.at[0]), 1), offsets, ones, 0, S_ADD), each);
    x = op_cast(g, x, wide);
    updates = op_cast(g, updates, wide);
    if (is_float(elem))
        return op_div(g, op_scatter(g, x, offsets, updates, 0, S_ADD), counts);

    Node *divisors = op_gather(g, counts, offsets, 0);
    Node *sums[2];
    for (int i = 0; i < 2; i++) {
        ScalarOp op = i ? S_REM : S_DIV;
        Node *own = op_binary(g, op, x, counts);
        sums[i] = op_scatter(g, own, offsets, op_binary(g, op, updates, divisors), 0, S_ADD);
    }
    return op_add(g, sums[0], op_div(g, op_sub(g, sums[1], floor_mod(g, sums[1], counts)), counts));
}

static Node *scatter(const OnnxNode *node, Node *offsets, int merged)
{
    enum { NONE, ADD, MUL, MAX, MIN, MEAN };
    static const ScalarOp for_numbers[] = {S_NONE, S_ADD, S_MUL, S_MAX, S_MIN};
    static const ScalarOp for_bools[] = {S_NONE, S_OR, S_AND, S_OR, S_AND};
    Graph *g = node->im->graph;
    Elem elem = node->in[0]->type.elem;
    int reduction = attr_choice(node, "reduction", elem == BOOL ? "none add mul max min" : "none add mul max min mean");
    Node *x = merge_leading(g, node->in[0], merged);
    Node *updates = node->in[2];
    if (updates->type.elem != elem)
        fail(g->err, "the element types of %s and its updates differ", type_text(&node->in[0]->type).text);
    if (reduction == ADD || reduction == MUL) {
        /* Small floats are rounded once, not after each update. Many updates to few rows make long sums. */
        Elem wide = sum_type(elem, dim_max(dim_div(count_of(offsets), dim_larger(dim_of(x, 0), 1))));
        x = op_cast(g, x, wide);
        updates = op_cast(g, updates, wide);
    }
    Node *y = reduction == MEAN
                  ? scatter_mean(g, x, offsets, updates)
                  : op_scatter(g, x, offsets, updates, 0, (elem == BOOL ? for_bools : for_numbers)[reduction]);
    return type_max_count(&offsets->type) ? op_reshape(g, op_cast(g, y, elem), shape_of(node->in[0])) : node->in[0];
}

static bool import_scatter_elements(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int axis = checked_axis(im->graph, attr_int(node, "axis", 0), x->type.rank);
    node->out[0] = scatter(node, offsets_along(im->graph, shape_of(x), node->in[1], axis), x->type.rank);
    return true;
}

static bool import_scatter_nd(Importer *im, const OnnxNode *node)
{
    int merged = 0;
    Node *offsets = offsets_of_tuples(im->graph, node->in[0], node->in[1], 0, &merged);
    node->out[0] = scatter(node, offsets, merged);
    return true;
}

/* The indices are offsets, or else rows of coordinates. */
Node *import_sparse(Importer *im, const Onnx__SparseTensorProto *proto)
{
    Graph *g = im->graph;
    Tensor values;
    Tensor indices;
    if (!proto->values || !proto->indices) {
        fail(im->err, "a sparse tensor lacks its values or indices");
        return NULL;
    }
    Ints shape = require_const_ints(im, op_int64s(g, proto->dims, (int64_t)proto->n_dims), "a sparse tensor's shape");
    if (!decode_tensor(im->decoder, proto->values, &values) || !decode_tensor(im->decoder, proto->indices, &indices))
        return NULL;
    Node *zeros = op_splat(g, values.type.elem, shape, 0);
    Node *offsets = graph_constant(g, NULL, indices);
    int merged = shape.len;
    offsets = indices.type.rank == 2 ? offsets_of_tuples(g, zeros, offsets, 0, &merged)
                                     : indices_within(g, offsets, count_of(zeros));
    Node *flat = merge_leading(g, zeros, merged);
    Node *dense = op_reshape(g, op_scatter(g, flat, offsets, graph_constant(g, NULL, values), 0, S_NONE), shape);
    return im->err->failed ? NULL : dense;
}

/* An index out of range turns nothing on. From opset 11 a negative one counts from the end. */
static bool import_one_hot(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    int axis = checked_axis(im->graph, attr_int(node, "axis", -1), node->in[0]->type.rank + 1);
    Dim depth = require_size(im, node->in[1], "the depth");
    if (!require_at_most(g, 1, depth) || !require_equal(g, count_of(node->in[2]), 2))
        return fail(im->err, "it needs a positive depth and two values");
    Node *index = op_cast(g, node->in[0], I64);
    if (node->opset >= 11) {
        Node *from_end = op_add(g, index, op_dim(g, depth));
        index = op_select(g, op_binary(g, S_LT, index, op_number(g, I64, 0)), from_end, index);
    }
    Node *values = op_reshape(g, node->in[2], INTS(2));
    Node *off = op_slice_axis(g, values, 0, 0, 1, 1);
    Node *on = op_slice_axis(g, values, 0, 1, 1, 1);
    node->out[0] = one_hot(g, index, axis, depth, on, off);
    return true;
}

static bool import_reverse_sequence(Importer *im, const OnnxNode *node)
{
    Node *x = node->in[0];
    int64_t time = attr_int(node, "time_axis", 0);
    int64_t batch = attr_int(node, "batch_axis", 1);
    if (x->type.rank < 2 || (time != 0 && time != 1) || batch != 1 - time)
        return fail(im->err, "the time axis and the batch axis must be the first two of its input");
    node->out[0] = reverse_sequences(im->graph, x, node->in[1], (int)time, (int)batch);
    return true;
}

const OnnxOp indexing_ops[] = {
    {.name = "Gather", .since = 1, .inputs = {2, 2}, .import = import_gather},
    {.name = "GatherElements", .since = 11, .inputs = {2, 2}, .import = import_gather_elements},
    {.name = "GatherND",
     .since = 11,
     .inputs = {2, 2},
     .import = import_gather_nd,
     .limit = "the last axis of the indices must not vary"},
    {.name = "Scatter", .since = 9, .inputs = {3, 3}, .import = import_scatter_elements},
    {.name = "ScatterElements", .since = 11, .inputs = {3, 3}, .import = import_scatter_elements},
    {.name = "ScatterND",
     .since = 11,
     .inputs = {3, 3},
     .import = import_scatter_nd,
     .limit = "the last axis of the indices must not vary"},
    {.name = "OneHot", .since = 9, .inputs = {3, 3}, .types = TYPES_NUMBER, .import = import_one_hot},
    {.name = "ReverseSequence", .since = 10, .inputs = {2, 2}, .import = import_reverse_sequence},
    {0},
};
