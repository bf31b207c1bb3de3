/* The plain nest of the convolution. */
#include "ir/kernel/kernel.h"

Expr *conv_tap_position(Builder *b, const Node *conv, int axis, Expr *output, Expr *tap, Expr **inside)
{
    const Attrs *a = &conv->attrs;
    int64_t spread = a->input_dilations.at[axis];
    Dim extent = dim_add(dim_mul(dim_sub(dim_of(conv->in.at[0], axis + 1), 1), spread), 1);
    Expr *at =
        ix_madd(b, output, a->strides.at[axis], ix_madd(b, tap, a->dilations.at[axis], ix(b, -a->pads_begin.at[axis])));
    *inside = ex_and(b, *inside, ix_within(b, at, extent));
    at = ix_assume(b, ex_max(b, at, ix(b, 0)), extent);
    *inside = ex_and(b, *inside, ex_eq(b, ix_mod(b, at, spread), ix(b, 0)));
    return ix_div(b, at, spread);
}

void nest_conv(Kernel *k)
{
    Builder *b = k->b;
    const Node *conv = k->anchor;
    int last = conv->type.rank - 1;
    Ints filter = type_fixed_shape(&k->in[1].type);
    Ints kernel = {0};
    for (int axis = 1; axis < last; axis++)
        ints_push(&kernel, filter.at[axis]);

    FOR_ELEMENTS (k, e, shape_of(conv), 1) {
        Expr *sum = product_start_sum(k, e.at[last], ints_product(filter, 1, filter.len), SCALAR);
        Expr *group = ix_div(b, e.at[last], filter.at[0] / conv->attrs.group);
        Expr *pixel[MAX_RANK] = {e.at[0]};
        Expr *weight[MAX_RANK] = {e.at[last]};
        FOR_ALL (b, weight + 1, kernel) {
            Expr *inside = ex_int(b, BOOL, type_max_count(&k->in[0].type) > 0);
            for (int axis = 1; axis < last; axis++)
                pixel[axis] = conv_tap_position(b, conv, axis - 1, e.at[axis], weight[axis], &inside);
            IF (b, inside)
                FOR (b, channel, filter.at[last]) {
                    pixel[last] = ix_madd(b, group, filter.at[last], channel);
                    weight[last] = channel;
                    Expr *x = product_load_factor(k, sum, 0, ix_flatten(b, pixel, type_shape(&k->in[0].type)), SCALAR);
                    st_set(b, sum,
                           ex_fma(b, x,
                                  product_load_factor(k, sum, 1, ix_flatten(b, weight, type_shape(&k->in[1].type)),
                                                      SCALAR),
                                  sum));
                }
            IF (b, ex_and(b, ex_int(b, BOOL, conv->attrs.value.i != 0), ex_not(b, inside)))
                FOR (b, channel, filter.at[last]) {
                    weight[last] = channel;
                    Expr *padding = ex_const(b, sum->elem, conv->attrs.value);
                    st_set(b, sum,
                           ex_fma(b, padding,
                                  product_load_factor(k, sum, 1, ix_flatten(b, weight, type_shape(&k->in[1].type)),
                                                      SCALAR),
                                  sum));
                }
        }
        product_store_sum(k, e.index, sum, SCALAR);
    }
}
