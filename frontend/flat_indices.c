/* Offsets into several axes at once. */
#include "frontend/flat_indices.h"

#include "frontend/formulas.h"

/* The longest list of int64 that the fold pass makes a constant of. A run would have to write out a longer one. */
enum { MAX_LISTED_POSITIONS = 32 << 10 };

Node *build_axis_indices(Graph *g, Shape shape, int axis)
{
    Shape line = shape_filled(shape.len, 1);
    line.at[axis] = shape.at[axis];
    return op_reshape(g, op_iota(g, I64, shape.at[axis]), line);
}

static bool are_from_sort(const Node *indices, Dim size)
{
    while (is_view(indices))
        indices = indices->in.at[0];
    return indices->op == OP_SORT && dim_equal(dim_of(indices->in.at[0], indices->attrs.axis), size);
}

/* Only a gather can fail the run. This one reads a list of one zero, and reads past it for an index that is invalid. */
static Node *computed_positions(Graph *g, Node *indices, Dim size)
{
    indices = op_cast(g, indices, I64);
    Node *positions = op_by_sign(g, indices, plus_size(g, indices, size), indices);
    Node *entries = op_select(g, is_on_axis(g, positions, size), op_number(g, I32, 0), op_number(g, I32, 1));
    return op_add(g, clamped_to_axis(g, positions, size), op_gather(g, op_int64s(g, (int64_t[]){0}, 1), entries, 0));
}

/* Each is looked up in the list of all valid ones, unless that list would cost more than the indices themselves. */
Node *index_positions(Graph *g, Node *indices, Dim size)
{
    if (are_from_sort(indices, size))
        return indices;
    if (is_integer(indices->type.elem) && dim_max(size) > max_i64(MAX_LISTED_POSITIONS, type_max_count(&indices->type)))
        return computed_positions(g, indices, size);
    return op_gather(g, op_iota(g, I64, size), indices, 0);
}

/* One step of Horner's rule. */
Node *extend_offset(Graph *g, Node *offset, Dim size, Node *position)
{
    return offset ? op_add(g, op_mul(g, offset, op_dim(g, size)), position) : position;
}

Node *indices_within(Graph *g, Node *indices, Dim size)
{
    if (indices->type.elem != I32 && indices->type.elem != I64)
        fail(g->err, "the indices are %s, not of type int32 or int64", type_text(&indices->type).text);
    if (dim_equal(size, 0) && dim_min(count_of(indices)) > 0)
        fail(g->err, "every index is out of range for an empty axis");
    const Tensor *known = indices->is_const_expr && !g->err->failed ? node_evaluate(indices, &(Error){0}) : NULL;
    for (int64_t i = 0; known && i < fixed_count(indices) && !g->err->failed; i++) {
        int64_t index = tensor_get(known, i).i;
        if (index < -dim_max(size) || index >= dim_max(size))
            fail(g->err, "the index %" PRId64 " is out of range for an axis of %s", index, dim_text(size).text);
    }
    return indices;
}

static Node *checked_positions(Graph *g, Node *indices, Dim size)
{
    return index_positions(g, indices_within(g, indices, size), size);
}

Node *offsets_along(Graph *g, Shape shape, Node *indices, int axis)
{
    bool fits = indices->type.rank == shape.len && shape.len > 0;
    for (int i = 0; i < shape.len; i++)
        fits &= i == axis || require_at_most(g, dim_of(indices, i), shape.at[i]);
    if (!fits) {
        fail(g->err, "the shape of the indices %s does not fit within %s", type_text(&indices->type).text,
             shape_text(shape).text);
        return graph_placeholder(g);
    }
    /* The coordinates are summed apart from the indices, so that they fold into one constant. */
    Node *base = op_number(g, I64, 0);
    for (int i = 0; i < shape.len; i++)
        base = extend_offset(g, base, shape.at[i],
                             i == axis ? op_number(g, I64, 0) : axis_indices(g, shape_of(indices), i));
    Dim stride = shape_product(shape, axis + 1, shape.len);
    return extend_offset(g, checked_positions(g, indices, shape.at[axis]), stride, base);
}

Node *offsets_of_tuples(Graph *g, const Node *x, Node *indices, int64_t batch, int *merged)
{
    int last = indices->type.rank - 1;
    bool fits = batch >= 0 && batch <= last && batch + fixed_dim(indices, last) <= x->type.rank;
    for (int i = 0; fits && i < batch; i++)
        fits = require_equal(g, dim_of(indices, i), dim_of(x, i));
    if (!fits) {
        fail(g->err, "the shape of the indices %s does not fit that of %s, with %" PRId64 " batch axes",
             type_text(&indices->type).text, type_text(&x->type).text, batch);
        return graph_placeholder(g);
    }
    Shape shape = shape_of(indices);
    shape.at[--shape.len] = DIM(0);
    *merged = (int)(batch + fixed_dim(indices, last));
    Node *offset = *merged ? NULL : op_number(g, I64, 0);
    for (int i = 0; i < *merged; i++) {
        Node *part = i < batch ? NULL : op_reshape(g, op_slice_axis(g, indices, last, i - batch, 1, 1), shape);
        offset = extend_offset(g, offset, dim_of(x, i),
                               part ? checked_positions(g, part, dim_of(x, i)) : axis_indices(g, shape, i));
    }
    return op_broadcast(g, offset, shape);
}

Node *merge_leading(Graph *g, Node *x, int count)
{
    Shape shape = SHAPE(shape_product(shape_of(x), 0, count));
    for (int axis = count; axis < x->type.rank && shape.len < MAX_RANK; axis++)
        shape_push(&shape, dim_of(x, axis));
    return op_reshape(g, x, shape);
}

Node *gather_nd(Graph *g, Node *x, Node *indices, int64_t batch)
{
    int merged = 0;
    Node *offsets = offsets_of_tuples(g, x, indices, batch, &merged);
    return op_gather(g, merge_leading(g, x, merged), offsets, 0);
}
