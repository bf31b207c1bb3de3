/* Runs a layer with int16 activations and int8 weights on the int8 kernels. Each activation is two signed bytes,
 *
 *     x = 256 * high + low + 128,  so  sum x * w  =  256 * sum high * w  +  sum low * w  +  128 * sum w
 *
 * The high and the low bytes go through the layer as one batch of twice the size, so the weights are stored once. */
#include "ir/quant/int16_ops.h"

#include <math.h>

#include "ir/quant/convert_ops.h"
#include "ir/quant/integer_ops.h"

/* The most products of two bytes, each up to 2^14, that 32 bits are sure to hold. */
enum { MAX_BYTE_DEPTH = (1 << 17) - 1 };

/* The high bytes and then the low ones, joined along an axis. */
static Node *byte_planes(Graph *g, Node *x, int axis)
{
    Node *wide = op_cast(g, x, I32);
    Node *high = op_binary(g, S_SHR, wide, op_number(g, I32, 8));
    Node *low = op_sub(g, op_binary(g, S_AND, wide, op_number(g, I32, 255)), op_number(g, I32, 128));
    return op_concat(g, (Node *[]){op_cast(g, high, I8), op_cast(g, low, I8)}, 2, axis);
}

static Node *join_planes(Graph *g, Node *sums, int axis, Node *weight_sums)
{
    Dim half = dim_div(dim_of(sums, axis), 2);
    Node *high = op_cast(g, op_slice_axis(g, sums, axis, 0, 1, half), I64);
    Node *low = op_cast(g, op_slice_axis(g, sums, axis, half, 1, half), I64);
    Node *offset = op_mul(g, op_cast(g, weight_sums, I64), op_number(g, I64, 128));
    return op_add(g, op_add(g, op_mul(g, high, op_number(g, I64, 256)), low), offset);
}

/* The two bytes of a zero differ, and a layer pads with one value. So the padding is added beforehand. */
static Node *take_padding(Graph *g, Node *x, Attrs *window)
{
    if (window->starts.len)
        return op_pad_for_window(g, x, window, (Scalar){0});
    Ints before = ints_filled(x->type.rank, 0);
    Ints after = before;
    for (int i = 0; i < window->pads_begin.len && i + 1 < before.len; i++) {
        before.at[i + 1] = max_i64(window->pads_begin.at[i], 0);
        after.at[i + 1] = max_i64(window->pads_end.at[i], 0);
        window->pads_begin.at[i] -= before.at[i + 1];
        window->pads_end.at[i] -= after.at[i + 1];
    }
    return op_pad(g, x, before, after, (Scalar){0});
}

Node *op_int16_conv(Graph *g, Node *x, Node *filter, Attrs window)
{
    Ints taps = {0};
    for (int axis = 1; axis < filter->type.rank; axis++)
        ints_push(&taps, axis);
    if (filter->type.elem != I8 || ints_product(fixed_shape(filter), 1, filter->type.rank) > MAX_BYTE_DEPTH)
        return op_conv(g, op_cast(g, x, I64), op_cast(g, filter, I64), NULL, window);
    Node *planes = byte_planes(g, take_padding(g, x, &window), 0);
    Node *sums = op_integer_conv(g, planes, NULL, filter, NULL, NULL, window);
    return join_planes(g, sums, 0, op_reshape(g, op_integer_sum(g, filter, taps), INTS(fixed_dim(filter, 0))));
}

Node *op_int16_matmul(Graph *g, Node *a, Node *b)
{
    if (b->type.elem != I8 || min_i64(a->type.rank, b->type.rank) < 2 || dim_max(dim_of(a, -1)) > MAX_BYTE_DEPTH)
        return op_matmul(g, op_cast(g, a, I64), op_cast(g, b, I64), NULL);
    Node *sums = op_integer_matmul(g, byte_planes(g, a, a->type.rank - 2), NULL, b, NULL, NULL);
    return join_planes(g, sums, sums->type.rank - 2, op_integer_sum(g, b, INTS(b->type.rank - 2)));
}

Node *op_rescale_wide(Graph *g, Node *x, Node *multiplier)
{
    const Tensor *reals = g->err->failed ? NULL : node_evaluate(multiplier, g->err);
    if (!reals)
        return graph_placeholder(g);
    Type type = type_new(I64, fixed_shape(multiplier));
    Tensor fractions = tensor_new(g->arena, type);
    Tensor shifts = tensor_new(g->arena, type);
    for (int64_t i = 0; i < type_fixed_count(&type); i++) {
        double real = tensor_get_double(reals, i);
        if (!(real >= 0 && real < 0x1p13)) {
            fail(g->err, "the ratio of scales %g is out of range for fixed-point arithmetic", real);
            return graph_placeholder(g);
        }
        FixedMultiplier m = fixed_multiplier(real);
        tensor_set(&fractions, i, (Scalar){.i = min_i64((m.fraction + (1 << 15)) >> 16, INT16_MAX)});
        tensor_set(&shifts, i, (Scalar){.i = 15 + m.shift});
    }
    Node *product = op_mul(g, x, graph_constant(g, "multiplier", fractions));
    return op_rounding_shift(g, product, graph_constant(g, "shift", shifts));
}
