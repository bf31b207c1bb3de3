/* The nests that compute each element on its own: maps and views, iota, dim, pad and concat. */
#include "ir/kernel/kernel.h"

/* The least size above `inner`, and a multiple of it, at which a strided axis of the layout ends. */
static Dim next_boundary(const Layout *layout, Dim inner, Dim least, Dim count)
{
    Dim size = DIM(1);
    for (int d = layout->len - 1; d >= 0; d--) {
        size = dim_mul(size, layout->at[d].size);
        if (!dim_equal(size, inner) && dim_is_multiple(size, inner, NULL) && dim_is_multiple(count, size, NULL))
            return dim_max(size) < dim_max(least) || dim_is_multiple(least, size, NULL) ? size : least;
    }
    return least;
}

/* The fewest loops that keep divisions out of the addresses, where the layouts allow that. */
static Shape loop_shape(const Kernel *k)
{
    Dim count = type_count(&k->out.type);
    Dim sizes[MAX_RANK];
    int len = 0;
    for (Dim inner = DIM(1); !dim_equal(inner, count); len++) {
        Dim boundary = count;
        for (int i = 0; len < MAX_RANK - 1 && i <= k->epilogue.len; i++)
            boundary = next_boundary(i ? &k->epilogue.at[i - 1].source.layout : &k->out.layout, inner, boundary, count);
        dim_is_multiple(boundary, inner, &sizes[len]);
        inner = boundary;
    }
    Shape shape = {0};
    while (len > 0)
        shape_push(&shape, sizes[--len]);
    return shape;
}

void nest_map(Kernel *k)
{
    FOR_ELEMENTS (k, e, loop_shape(k), k->lanes)
        kernel_store(k, e.index, NULL, e.lanes);
}

void nest_iota(Kernel *k)
{
    Builder *b = k->b;
    Elem elem = elem_info(k->anchor->type.elem)->compute;
    Elem counter = elem != I64 && dim_max(count_of(k->anchor)) < INT32_MAX - MAX_LANES ? I32 : I64;
    FOR_ELEMENTS (k, e, loop_shape(k), k->lanes) {
        Expr *numbers = ex_add(b, ex_convert(b, e.index, counter), ex_lane_numbers(b, counter, e.lanes.count));
        kernel_store(k, e.index, ex_convert(b, numbers, elem), e.lanes);
    }
}

void nest_dim(Kernel *k)
{
    kernel_store(k, ix(k->b, 0), ex_size(k->b, I64, k->anchor->attrs.shape.at[0]), SCALAR);
}

/* Stores a box of the result: a copy of `source`, or else the padding value. */
static void store_box(Kernel *k, Shape corner, Shape size, const Operand *source)
{
    Builder *b = k->b;
    const Node *node = k->anchor;
    FOR_ELEMENTS (k, e, size, k->lanes) {
        Expr *at[MAX_RANK];
        for (int axis = 0; axis < size.len; axis++)
            at[axis] = ix_plus(b, e.at[axis], corner.at[axis]);
        Expr *value = source ? operand_load(b, source, e.index, e.lanes)
                             : ex_const(b, elem_info(node->type.elem)->compute, node->attrs.value);
        kernel_store(k, ix_flatten(b, at, shape_of(node)), value, e.lanes);
    }
}

/* Peels the borders off axis by axis, so that no loop has a test in it. */
void nest_pad(Kernel *k)
{
    const Attrs *a = &k->anchor->attrs;
    Shape size = shape_of(k->anchor);
    Shape corner = shape_filled(size.len, 0);
    for (int axis = 0; axis < size.len; axis++) {
        Dim kept = type_dim(&k->in[0].type, axis);
        size.at[axis] = DIM(a->pads_begin.at[axis]);
        store_box(k, corner, size, NULL);
        corner.at[axis] = dim_add(a->pads_begin.at[axis], kept);
        size.at[axis] = DIM(a->pads_end.at[axis]);
        store_box(k, corner, size, NULL);
        corner.at[axis] = DIM(a->pads_begin.at[axis]);
        size.at[axis] = kept;
    }
    store_box(k, corner, size, &k->in[0]);
}

void nest_concat(Kernel *k)
{
    Shape corner = shape_filled(k->anchor->type.rank, 0);
    int axis = (int)k->anchor->attrs.axis;
    for (int i = 0; i < k->anchor->in.len; i++) {
        store_box(k, corner, type_shape(&k->in[i].type), &k->in[i]);
        corner.at[axis] = dim_add(corner.at[axis], type_dim(&k->in[i].type, axis));
    }
}
