/* The plain nests of the matrix product and the convolution. */
#include "ir/nests/scaled.h"

static Expr *start_sum(Kernel *k, Expr *column, Lanes lanes)
{
    Builder *b = k->b;
    Expr *zero = ex_number(b, elem_info(k->anchor->type.elem)->compute, 0);
    Expr *start =
        k->anchor->in.len > 2 && k->anchor->op != OP_SCALED_CONV ? operand_load(b, &k->in[2], column, lanes) : zero;
    return ex_local(b, "sum", ex_splat(b, start, lanes.count));
}

/* An element of an operand, in the type of the sum. */
static Expr *load_factor(Kernel *k, int operand, Expr *index, Lanes lanes)
{
    if (k->anchor->op == OP_SCALED_CONV && operand == 1)
        return scaled_weight_at(k, index);
    return ex_convert(k->b, operand_load(k->b, &k->in[operand], index, lanes),
                      elem_info(k->anchor->type.elem)->compute);
}

Expr *matmul_batch(Builder *b, const Node *matmul, int operand, Expr *batch)
{
    Expr *index = ix(b, 0);
    int64_t stride = 1;
    for (int axis = -3; axis >= -matmul->type.rank; axis--) {
        int64_t size = dim_of(matmul->in.at[operand], axis);
        if (size > 1)
            index = ix_madd(b, ix_mod(b, batch, size), stride, index);
        batch = ix_div(b, batch, dim_of(matmul, axis));
        stride *= size;
    }
    return index;
}

void nest_matmul(Kernel *k)
{
    Builder *b = k->b;
    int64_t rows = dim_of(k->anchor, -2);
    int64_t columns = dim_of(k->anchor, -1);
    int64_t depth = type_dim(&k->in[0].type, -1);
    FOR_ELEMENTS (k, e, INTS(count_of(k->anchor) / rows / columns, rows, columns), k->lanes) {
        Expr *left_row = ix_madd(b, matmul_batch(b, k->anchor, 0, e.at[0]), rows, e.at[1]);
        Expr *right_matrix = matmul_batch(b, k->anchor, 1, e.at[0]);
        Expr *sum = start_sum(k, e.at[2], e.lanes);
        FOR (b, i, depth) {
            Expr *x = load_factor(k, 0, ix_madd(b, left_row, depth, i), SCALAR);
            Expr *y = load_factor(k, 1, ix_madd(b, ix_madd(b, right_matrix, depth, i), columns, e.at[2]), e.lanes);
            st_set(b, sum, ex_fma(b, x, y, sum));
        }
        kernel_store(k, e.index, sum, e.lanes);
    }
}

Expr *conv_tap_position(Builder *b, const Node *conv, int axis, Expr *output, Expr *tap, Expr **inside)
{
    const Attrs *a = &conv->attrs;
    int64_t spread = a->spread.at[axis];
    int64_t extent = (dim_of(conv->in.at[0], axis + 1) - 1) * spread + 1;
    Expr *at =
        ix_madd(b, output, a->strides.at[axis], ix_madd(b, tap, a->dilations.at[axis], ix(b, -a->before.at[axis])));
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
    Ints filter = type_shape(&k->in[1].type);
    Ints kernel = {0};
    for (int axis = 1; axis < last; axis++)
        ints_push(&kernel, filter.at[axis]);

    FOR_ELEMENTS (k, e, shape_of(conv), 1) {
        Expr *sum = start_sum(k, e.at[last], SCALAR);
        Expr *group = ix_div(b, e.at[last], filter.at[0] / conv->attrs.group);
        Expr *pixel[MAX_RANK] = {e.at[0]};
        Expr *weight[MAX_RANK] = {e.at[last]};
        FOR_ALL (b, weight + 1, kernel) {
            Expr *inside = ex_int(b, BOOL, type_count(&k->in[0].type) > 0);
            for (int axis = 1; axis < last; axis++)
                pixel[axis] = conv_tap_position(b, conv, axis - 1, e.at[axis], weight[axis], &inside);
            IF (b, inside)
                FOR (b, channel, filter.at[last]) {
                    pixel[last] = ix_madd(b, group, filter.at[last], channel);
                    weight[last] = channel;
                    Expr *x = load_factor(k, 0, ix_flatten(b, pixel, type_shape(&k->in[0].type)), SCALAR);
                    st_set(b, sum, ex_fma(b, x, load_factor(k, 1, ix_flatten(b, weight, filter), SCALAR), sum));
                }
            IF (b, ex_and(b, ex_int(b, BOOL, conv->attrs.value.i != 0), ex_not(b, inside)))
                FOR (b, channel, filter.at[last]) {
                    weight[last] = channel;
                    Expr *padding = ex_const(b, sum->elem, conv->attrs.value);
                    st_set(b, sum, ex_fma(b, padding, load_factor(k, 1, ix_flatten(b, weight, filter), SCALAR), sum));
                }
        }
        kernel_store(k, e.index, sum, SCALAR);
    }
}
