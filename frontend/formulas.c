/* Activations, normalisations and running sums, as formulas of the primitives. */
#include "frontend/formulas.h"

#include "frontend/movement.h"

Node *scaled(Graph *g, Node *x, double factor)
{
    return factor == 1 ? x : op_mul(g, x, scalar_like(g, x, factor));
}

Node *shifted(Graph *g, Node *x, double offset)
{
    return offset == 0 ? x : op_add(g, x, scalar_like(g, x, offset));
}

Node *clamped(Graph *g, Node *x, double low, double high)
{
    x = op_max(g, x, scalar_like(g, x, low));
    return op_min(g, x, scalar_like(g, x, high));
}

Node *times_size(Graph *g, Node *x, Dim size)
{
    return dim_equal(size, 1) ? x : op_mul(g, x, op_dim_as(g, x->type.elem, size));
}

Node *plus_size(Graph *g, Node *x, Dim size)
{
    return dim_equal(size, 0) ? x : op_add(g, x, op_dim_as(g, x->type.elem, size));
}

Node *clamped_to_axis(Graph *g, Node *x, Dim size)
{
    x = op_max(g, x, scalar_like(g, x, 0));
    return op_min(g, x, op_dim_as(g, x->type.elem, dim_sub(size, 1)));
}

Node *is_on_axis(Graph *g, Node *x, Dim size)
{
    Node *above = op_binary(g, S_LE, scalar_like(g, x, 0), x);
    return op_binary(g, S_AND, above, op_binary(g, S_LE, x, op_dim_as(g, x->type.elem, dim_sub(size, 1))));
}

Node *leaky_relu(Graph *g, Node *x, double alpha)
{
    return op_by_sign(g, x, scaled(g, x, alpha), x);
}

Node *elu(Graph *g, Node *x, double alpha)
{
    return op_by_sign(g, x, scaled(g, op_unary(g, S_EXPM1, x), alpha), x);
}

Node *hard_sigmoid(Graph *g, Node *x, double alpha, double beta)
{
    return clamped(g, shifted(g, scaled(g, x, alpha), beta), 0, 1);
}

Node *hard_swish(Graph *g, Node *x)
{
    return op_mul(g, x, hard_sigmoid(g, x, 1.0 / 6, 0.5));
}

/* One term is exp(0) = 1. Summed apart from it, the others count even if they are far smaller. */
Node *log_sum_exp_of_lowered(Graph *g, Node *x, Ints axes)
{
    Node *zero = scalar_like(g, x, 0);
    Node *is_largest = op_binary(g, S_EQ, x, zero);
    Node *ties = op_reduce(g, S_ADD, op_cast(g, is_largest, x->type.elem), axes);
    Node *others = op_reduce(g, S_ADD, op_select(g, is_largest, zero, op_unary(g, S_EXP, x)), axes);
    return op_unary(g, S_LOG1P, op_add(g, others, shifted(g, ties, -1)));
}

Node *floor_mod(Graph *g, Node *x, Node *y)
{
    Node *rest = op_binary(g, S_REM, x, y);
    if (elem_info(x->type.elem)->kind == KIND_UNSIGNED)
        return rest;
    /* For what may be a size, in a form whose bounds show. */
    double divisor = 0;
    bool may_be_size = (x->type.elem == I32 || x->type.elem == I64) && type_max_count(&x->type) <= MAX_RANK;
    if (may_be_size && node_number(y, &divisor) && divisor > 0 && 2 * divisor < INT32_MAX && !x->size_values)
        return op_binary(g, S_REM, op_add(g, rest, y), y);
    Node *zero = scalar_like(g, x, 0);
    if (is_float(x->type.elem)) /* a zero has the divisor's sign too */
        rest = op_select(g, op_binary(g, S_EQ, rest, zero), op_mul(g, op_unary(g, S_SIGN, y), zero), rest);
    Node *too_low = op_binary(g, S_LT, rest, zero);
    Node *too_high = op_binary(g, S_LT, zero, rest);
    Node *wrong_sign = op_select(g, op_binary(g, S_LT, y, zero), too_high, too_low);
    return op_select(g, wrong_sign, op_add(g, rest, y), rest);
}

/* The sums are a pool that slides along the channels. */
Node *local_response(Graph *g, Node *x, LocalResponse how)
{
    Shape shape = shape_of(x);
    Shape around = shape_around(shape, how.axis);
    Attrs window = {.scalar = S_ADD,
                    .kernel = INTS(how.size),
                    .pads_begin = INTS((how.size - 1) / 2),
                    .pads_end = INTS(how.size / 2)};
    Node *sums = op_reshape(g, op_pool(g, op_reshape(g, op_mul(g, x, x), around), window), shape);
    Node *base = shifted(g, scaled(g, sums, how.alpha), how.bias);
    return op_div(g, x, op_binary(g, S_POW, base, scalar_like(g, x, how.beta)));
}

Node *cumulative(Graph *g, ScalarOp op, Node *x, int axis, bool exclusive, bool reverse)
{
    x = reverse ? reverse_axis(g, x, axis) : x;
    if (exclusive && type_max_count(&x->type)) {
        Dim size = dim_of(x, axis);
        Shape none = shape_filled(x->type.rank, 0);
        Shape before = none;
        before.at[axis] = dim_smaller(size, 1);
        Node *all_but_last = op_slice_axis(g, x, axis, 0, 1, dim_sub(size, before.at[axis]));
        x = op_pad(g, all_but_last, before, none, scalar_identity(op, x->type.elem));
    }
    Node *y = op_prefix(g, op, x, axis);
    return reverse ? reverse_axis(g, y, axis) : y;
}
