/* The nests that compute each element on its own: maps and views, iota, pad and concat. */
#include "ir/kernel/kernel.h"

/* The least size above `inner`, and a multiple of it, at which a digit of the layout ends. */
static int64_t next_boundary(const Layout *layout, int64_t inner, int64_t least)
{
    int64_t size = 1;
    for (int d = layout->len - 1; d >= 0; d--) {
        size *= layout->at[d].size;
        if (size > inner && size % inner == 0)
            return min_i64(least, size);
    }
    return least;
}

/* The fewest loops that keep divisions out of the addresses, where the layouts allow that. */
static Ints loop_shape(const Kernel *k)
{
    int64_t count = type_fixed_count(&k->out.type);
    int64_t sizes[MAX_RANK];
    int len = 0;
    for (int64_t inner = 1; inner < count; len++) {
        int64_t boundary = count;
        for (int i = 0; len < MAX_RANK - 1 && i <= k->epilogue.len; i++)
            boundary = next_boundary(i ? &k->epilogue.at[i - 1].source.layout : &k->out.layout, inner, boundary);
        sizes[len] = boundary / inner;
        inner = boundary;
    }
    Ints shape = {0};
    while (len > 0)
        ints_push(&shape, sizes[--len]);
    return shape;
}

void nest_map(Kernel *k)
{
    FOR_ELEMENTS (k, e, loop_shape(k), k->lanes)
        kernel_store(k, e.index, NULL, e.lanes);
}

void nest_iota(Kernel *k)
{
    Elem elem = elem_info(k->anchor->type.elem)->compute;
    PARALLEL_FOR (k, i, fixed_count(k->anchor))
        kernel_store(k, i, ex_convert(k->b, i, elem), SCALAR);
}

/* Stores a box of the result: a copy of `source`, or else the padding value. */
static void store_box(Kernel *k, Ints corner, Ints size, const Operand *source)
{
    Builder *b = k->b;
    const Node *node = k->anchor;
    FOR_ELEMENTS (k, e, size, k->lanes) {
        Expr *at[MAX_RANK];
        for (int axis = 0; axis < size.len; axis++)
            at[axis] = ix_plus(b, e.at[axis], corner.at[axis]);
        Expr *value = source ? operand_load(b, source, e.index, e.lanes)
                             : ex_const(b, elem_info(node->type.elem)->compute, node->attrs.value);
        kernel_store(k, ix_flatten(b, at, fixed_shape(node)), value, e.lanes);
    }
}

/* Peels the borders off axis by axis, so that no loop has a test in it. */
void nest_pad(Kernel *k)
{
    const Attrs *a = &k->anchor->attrs;
    Ints size = fixed_shape(k->anchor);
    Ints corner = ints_filled(size.len, 0);
    for (int axis = 0; axis < size.len; axis++) {
        int64_t kept = type_fixed_dim(&k->in[0].type, axis);
        size.at[axis] = a->pads_begin.at[axis];
        store_box(k, corner, size, NULL);
        corner.at[axis] = a->pads_begin.at[axis] + kept;
        size.at[axis] = a->pads_end.at[axis];
        store_box(k, corner, size, NULL);
        corner.at[axis] = a->pads_begin.at[axis];
        size.at[axis] = kept;
    }
    store_box(k, corner, size, &k->in[0]);
}

void nest_concat(Kernel *k)
{
    Ints corner = ints_filled(k->anchor->type.rank, 0);
    int axis = (int)k->anchor->attrs.axis;
    for (int i = 0; i < k->anchor->in.len; i++) {
        store_box(k, corner, type_fixed_shape(&k->in[i].type), &k->in[i]);
        corner.at[axis] += type_fixed_dim(&k->in[i].type, axis);
    }
}
