/* Which reductions can be done on a product's tiles. The pass that chains kernels and the generator both ask here. */
#include "ir/graph/window.h"
#include "ir/kernel/kernel.h"

/* Whether each window is all of some axes, and one pixel of the others. */
static bool pools_whole_axes(const Node *pool)
{
    const Attrs *a = &pool->attrs;
    for (int i = 0; i < a->kernel.len; i++) {
        bool is_whole = dim_equal(dim_of(pool->in.at[0], i + 1), a->kernel.at[i]) && dim_equal(dim_of(pool, i + 1), 1);
        if (a->pads_begin.at[i] || a->pads_end.at[i] || !(is_whole || (a->kernel.at[i] == 1 && a->strides.at[i] == 1)))
            return false;
    }
    return true;
}

/* Both keep their rank, so the axes that they reduce are those that change. Fails unless those are neighbours. */
static bool find_reduced_axes(const Node *node, Shape *around)
{
    Shape shape = shape_of(node->in.at[0]);
    int first = 0;
    int end = shape.len;
    while (first < end && dim_equal(shape.at[first], dim_of(node, first)))
        first++;
    while (first < end && dim_equal(shape.at[end - 1], dim_of(node, end - 1)))
        end--;
    *around =
        SHAPE(shape_product(shape, 0, first), shape_product(shape, first, end), shape_product(shape, end, shape.len));
    return first < end && dim_equal(shape_product(shape_of(node), first, end), 1);
}

bool reduces_rows_or_columns(const Node *node, const Node *layer, Shape *around)
{
    bool is_pointwise = layer->op == OP_CONV && conv_is_pointwise(layer) && layer->attrs.group == 1;
    bool reduces = node->op == OP_REDUCE || (node->op == OP_POOL && pools_whole_axes(node));
    ScalarOp op = node->attrs.scalar;
    if ((layer->op != OP_MATMUL && !is_pointwise) || !reduces || (op != S_ADD && op != S_MAX && op != S_MIN) ||
        (node->type.elem != F32 && node->type.elem != F64) || !find_reduced_axes(node, around))
        return false;
    Dim columns = dim_of(layer, -1);
    return dim_equal(around->at[2], columns) || (dim_equal(around->at[2], 1) && dim_equal(around->at[1], columns));
}
