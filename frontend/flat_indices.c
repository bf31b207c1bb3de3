/* Offsets into several axes at once. */
#include "frontend/flat_indices.h"

Node *axis_indices(Graph *g, Ints shape, int axis)
{
    Ints line = ints_filled(shape.len, 1);
    line.at[axis] = shape.at[axis];
    return op_reshape(g, op_iota(g, I64, shape.at[axis]), line);
}

/* Each is looked up in the list of all valid ones. */
Node *index_positions(Graph *g, Node *indices, int64_t size)
{
    return op_gather(g, op_iota(g, I64, size), indices, 0);
}

/* One step of Horner's rule. */
Node *extend_offset(Graph *g, Node *offset, int64_t size, Node *position)
{
    return offset ? op_add(g, op_mul(g, offset, op_number(g, I64, (double)size)), position) : position;
}

Node *merge_leading(Graph *g, Node *x, int count)
{
    Ints shape = INTS(ints_product(fixed_shape(x), 0, count));
    for (int axis = count; axis < x->type.rank && shape.len < MAX_RANK; axis++)
        ints_push(&shape, fixed_dim(x, axis));
    return op_reshape(g, x, shape);
}
