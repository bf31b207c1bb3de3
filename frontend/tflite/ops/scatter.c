/* Operators that write elements at indices. */
#include <float.h>

#include "frontend/flat_indices.h"
#include "frontend/tflite/operator.h"

/* The last axis of the indices holds coordinates on the first axes of x. */
static Node *scatter_tuples(Graph *g, Node *x, Node *indices, Node *updates, ScalarOp combine)
{
    int merged = 0;
    Node *offsets = offsets_of_tuples(g, x, indices, 0, &merged);
    return op_reshape(g, op_scatter(g, merge_leading(g, x, merged), offsets, updates, 0, combine), shape_of(x));
}

/* Updates with the same index add up. */
static void import_scatter_nd(Graph *g, const TfliteNode *node)
{
    Elem elem = node->in[1]->type.elem;
    Node *zeros = op_splat(g, elem, operand_shape(g, node, 2, "the shape"), 0);
    node->out[0] = scatter_tuples(g, zeros, node->in[0], node->in[1], elem == BOOL ? S_OR : S_ADD);
}

/* Indices of rank 0 or 1 are places in a list. */
static void import_sparse_to_dense(Graph *g, const TfliteNode *node)
{
    enum { INDICES, SHAPE, VALUES, DEFAULT };
    Node *indices = node->in[INDICES];
    indices = indices->type.rank < 2 ? op_reshape(g, indices, SHAPE(count_of(indices), 1)) : indices;
    Node *filled =
        op_broadcast(g, op_reshape(g, node->in[DEFAULT], (Ints){0}), operand_shape(g, node, SHAPE, "the shape"));
    Node *values = op_broadcast(g, node->in[VALUES], SHAPE(dim_of(indices, 0)));
    node->out[0] = scatter_tuples(g, filled, indices, values, S_NONE);
}

/* The update is moved as far as it must be to lie inside x. The axes after the last one on which it is smaller than x
 * are written whole, so that a key-value cache takes one offset for each row. */
static void import_dynamic_update_slice(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Node *update = node->in[1];
    bool fits = update->type.rank == x->type.rank && fixed_count(node->in[2]) == x->type.rank;
    int merged = 0;
    for (int axis = 0; axis < x->type.rank; axis++) {
        fits &= require_at_most(g, dim_of(update, axis), dim_of(x, axis));
        merged = dim_equal(dim_of(update, axis), dim_of(x, axis)) ? merged : axis + 1;
    }
    if (!fits)
        fail(g->err, "the update %s at the start %s does not fit %s", type_text(&update->type).text,
             type_text(&node->in[2]->type).text, type_text(&x->type).text);
    Node *starts = op_cast(g, op_reshape(g, node->in[2], INTS(x->type.rank)), I64);
    Node *offsets = NULL;
    for (int axis = 0; axis < merged && !g->err->failed; axis++) {
        Node *room = op_dim(g, dim_sub(dim_of(x, axis), dim_of(update, axis)));
        Node *start = op_clamp(g, op_slice_axis(g, starts, 0, axis, 1, 1), op_number(g, I64, 0), room);
        Node *places = op_add(g, start, axis_indices(g, shape_between(shape_of(update), 0, merged), axis));
        offsets = extend_offset(g, offsets, dim_of(x, axis), places);
    }
    node->out[0] =
        offsets ? op_reshape(g, op_scatter(g, merge_leading(g, x, merged), offsets, update, 0, S_NONE), shape_of(x))
                : update;
}

/* What a segment without elements gives. For floats it is finite. */
static double empty_segment(ScalarOp op, Elem elem)
{
    if (op == S_MAX)
        return is_float(elem) ? -FLT_MAX : (double)elem_lowest(elem);
    if (op == S_MIN)
        return is_float(elem) ? FLT_MAX : (double)elem_highest(elem);
    return op == S_MUL;
}

/* Elements with a negative id go into one more segment, at the front, which is dropped. */
static Node *reduce_segments(Graph *g, const TfliteNode *node, Dim count)
{
    Node *x = node->in[0];
    Node *ids = node->in[1];
    ScalarOp op = (ScalarOp)node->op->variant;
    Shape shape = SHAPE(dim_add(count, 1));
    for (int axis = ids->type.rank; axis < x->type.rank && shape.len < MAX_RANK; axis++)
        shape_push(&shape, dim_of(x, axis));
    Node *empty = op_splat(g, x->type.elem, shape, empty_segment(op, x->type.elem));
    Node *places = op_add(g, op_max(g, op_cast(g, ids, I64), op_number(g, I64, -1)), op_number(g, I64, 1));
    return op_slice_axis(g, op_scatter(g, empty, places, x, 0, op), 0, 1, 1, count);
}

static void import_unsorted_segments(Graph *g, const TfliteNode *node)
{
    node->out[0] = reduce_segments(g, node, operand_size(g, node, 2, "the number of segments"));
}

/* The ids rise, so the last one decides the shape. */
static void import_segment_sum(Graph *g, const TfliteNode *node)
{
    int64_t length = fixed_count(node->in[1]);
    const Tensor *ids = operand_values(g, node, 1, MAX_ELEMENTS, "the list of segment ids");
    node->out[0] = reduce_segments(g, node, DIM(ids && length ? tensor_get(ids, length - 1).i + 1 : 0));
}

/* The matrices, with these lists on their main diagonals. */
static Node *with_diagonals(Graph *g, Node *matrices, Node *diagonals)
{
    Shape square = SHAPE(dim_of(matrices, -2), dim_of(matrices, -1));
    Node *is_diagonal = op_binary(g, S_EQ, axis_indices(g, square, 0), axis_indices(g, square, 1));
    int last = diagonals->type.rank - 1;
    if (last < 0 || last + 2 != matrices->type.rank ||
        !require_equal(g, dim_of(diagonals, last), dim_smaller(square.at[0], square.at[1])))
        fail(g->err, "the diagonals %s do not fit %s", type_text(&diagonals->type).text,
             type_text(&matrices->type).text);
    if (g->err->failed)
        return matrices;
    bool is_tall = dim_at_most(square.at[1], square.at[0]);
    if (!is_tall && !dim_at_most(square.at[0], square.at[1]))
        is_tall = dim_fixed(square.at[1]) <= dim_fixed(square.at[0]);
    return op_select(g, is_diagonal, insert_axis(g, diagonals, is_tall ? last : last + 1), matrices);
}

static void import_matrix_diag(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Shape shape = shape_of(insert_axis(g, x, x->type.rank));
    shape.at[max_i64(shape.len - 1, 0)] = dim_of(x, -1);
    node->out[0] = with_diagonals(g, op_splat(g, x->type.elem, shape, 0), x);
}

static void import_matrix_set_diag(Graph *g, const TfliteNode *node)
{
    node->out[0] = with_diagonals(g, node->in[0], node->in[1]);
}

#define SEGMENTS(op) .inputs = {3, 3}, .import = import_unsorted_segments, .variant = (op)

const TfliteOp tflite_scatter_ops[] = {
    {.name = "SCATTER_ND", .inputs = {3, 3}, .data = 1, .import = import_scatter_nd},
    {.name = "SPARSE_TO_DENSE", .inputs = {4, 4}, .import = import_sparse_to_dense},
    {.name = "DYNAMIC_UPDATE_SLICE", .inputs = {3, 3}, .import = import_dynamic_update_slice},
    {.name = "SEGMENT_SUM", .inputs = {2, 2}, .import = import_segment_sum, .variant = S_ADD, .limit = "constant ids"},
    {.name = "UNSORTED_SEGMENT_SUM", SEGMENTS(S_ADD)},
    {.name = "UNSORTED_SEGMENT_PROD", SEGMENTS(S_MUL)},
    {.name = "UNSORTED_SEGMENT_MAX", SEGMENTS(S_MAX)},
    {.name = "UNSORTED_SEGMENT_MIN", SEGMENTS(S_MIN)},
    {.name = "MATRIX_DIAG", .inputs = {1, 1}, .import = import_matrix_diag},
    {.name = "MATRIX_SET_DIAG", .inputs = {2, 2}, .import = import_matrix_set_diag},
    {0},
};
