/* The nest of pooling. Each window loops over just those taps that fall inside the input. */
#include "ir/kernel/kernel.h"

Expr *taps_before_dim(Builder *b, Expr *start, int64_t dilation, int64_t taps, Dim limit)
{
    Expr *room = ex_max(b, ix_madd(b, start, -1, ix(b, dim_add(limit, dilation - 1))), ix(b, 0));
    return ex_min(b, ix_div(b, room, dilation), ix(b, taps));
}

Elem pool_total_type(const Node *pool)
{
    const Attrs *a = &pool->attrs;
    int64_t taps = ints_product(a->kernel, 0, a->kernel.len);
    if (a->mean)
        return mean_type(pool->in.at[0]->type.elem, taps);
    return a->scalar == S_ADD ? sum_type(pool->type.elem, taps) : elem_info(pool->type.elem)->compute;
}

void nest_pool(Kernel *k)
{
    Builder *b = k->b;
    const Attrs *a = &k->anchor->attrs;
    Elem elem = pool_total_type(k->anchor);
    Shape input = type_shape(&k->in[0].type);
    int axes = a->kernel.len;

    FOR_ELEMENTS (k, e, shape_of(k->anchor), k->lanes) {
        Expr *starts[MAX_RANK] = {0};
        Expr *first[MAX_RANK] = {0};
        Expr *end[MAX_RANK] = {0};
        Expr *counted = ix(b, 1);
        for (int i = 0; i < axes; i++) {
            starts[i] = ix_madd(b, e.at[i + 1], a->strides.at[i], ix(b, -a->pads_begin.at[i]));
            first[i] = taps_before(b, starts[i], a->dilations.at[i], a->kernel.at[i], DIM(0));
            end[i] = taps_before(b, starts[i], a->dilations.at[i], a->kernel.at[i], input.at[i + 1]);
            Expr *with_pads = taps_before(b, starts[i], a->dilations.at[i], a->kernel.at[i],
                                          dim_add(input.at[i + 1], a->pads_end.at[i]));
            counted = ex_mul(b, counted, a->count_pads ? with_pads : ex_sub(b, end[i], first[i]));
        }

        Expr *total =
            ex_local(b, "total", ex_splat(b, ex_const(b, elem, scalar_identity(a->scalar, elem)), e.lanes.count));
        Expr *pixel[MAX_RANK] = {e.at[0]};
        pixel[axes + 1] = e.at[axes + 1];
        int depth = b->open.len;
        bool reached = type_max_count(&k->in[0].type) > 0;
        for (int i = 0; reached && i < axes; i++) {
            Expr *tap = loop_open(b, ST_FOR, "tap", first[i], end[i]);
            reached = tap != NULL;
            pixel[i + 1] = tap ? ix_assume(b, ix_madd(b, tap, a->dilations.at[i], starts[i]), input.at[i + 1]) : NULL;
        }
        if (reached) {
            Expr *x = operand_load(b, &k->in[0], ix_flatten(b, pixel, input), e.lanes);
            st_set(b, total, scalar_binary(b, a->scalar, total, ex_convert(b, x, elem)));
        }
        loops_close(b, depth);
        Expr *value = a->mean ? scalar_binary(b, S_DIV, total, ex_convert(b, counted, elem)) : total;
        kernel_store(k, e.index, ex_convert(b, value, elem_info(k->anchor->type.elem)->compute), e.lanes);
    }
}
