/* The nests in which the order of a line's elements matters: prefix and sort. */
#include "ir/nests/heap.h"

void nest_prefix(Kernel *k)
{
    Builder *b = k->b;
    ScalarOp op = k->anchor->attrs.scalar;
    Elem elem = elem_info(k->anchor->type.elem)->compute;
    Shape around = shape_around(shape_of(k->anchor), k->anchor->attrs.axis);
    Elem wide = op == S_ADD ? sum_type(elem, dim_max(around.at[1])) : elem;
    FOR_ELEMENTS (k, e, SHAPE(around.at[0], around.at[2]), k->lanes) {
        Expr *total = ex_local(b, "total", ex_splat(b, ex_const(b, wide, scalar_identity(op, wide)), e.lanes.count));
        FOR (b, i, around.at[1]) {
            Expr *index = index_around(b, around, e.at[0], i, e.at[1]);
            Expr *x = ex_convert(b, operand_load(b, &k->in[0], index, e.lanes), wide);
            st_set(b, total, scalar_binary(b, op, total, x));
            kernel_store(k, index, ex_convert(b, total, elem), e.lanes);
        }
    }
}

/* The heap holds the best so far, with the worst of them on top. */
void nest_sort(Kernel *k)
{
    Builder *b = k->b;
    int64_t axis = k->anchor->attrs.axis;
    Dim count = dim_of(k->anchor, axis);
    k->in[0] = operand_transposed(&k->in[0], shape_around(type_shape(&k->in[0].type), axis), INTS(0, 2, 1));
    k->out = operand_transposed(&k->out, shape_around(shape_of(k->anchor), axis), INTS(0, 2, 1));
    PARALLEL_FOR (k, line, shape_product(type_shape(&k->out.type), 0, 2)) {
        Heap h = {k, line, .largest_is_best = k->anchor->attrs.scalar == S_MAX};
        FOR (b, i, count) {
            Expr *slot = ix_madd(b, i, -1, ix(b, dim_sub(count, 1)));
            heap_sift(&h, slot, slot, ix(b, count));
        }
        FOR_RANGE (b, i, ix(b, count), ix(b, type_dim(&k->in[0].type, -1)))
            IF (b, heap_is_above(&h, heap_get(&h, ix(b, 0)), i))
                heap_sift(&h, ix(b, 0), i, ix(b, count));
        FOR (b, i, dim_sub(count, 1))
            heap_pop(&h, ix_madd(b, i, -1, ix(b, dim_sub(count, 1))));
    }
}
