/* Quantising, dequantising and rescaling. The common types get one node each, which the passes can recognise. */
#include "ir/quant/convert_ops.h"

#include <math.h>

static Node *map3(Graph *g, ScalarOp op, Node *x, Node *y, Node *z)
{
    return graph_add(g, OP_MAP, (Node *[]){x, y, z}, 3, &(Attrs){.scalar = op});
}

static Node *annotated(Node *q, const Node *scale, const Node *zero_point)
{
    double step = 0;
    double zero = 0;
    if (node_number(scale, &step) && node_number(zero_point, &zero) && step > 0 && is_integer(q->type.elem))
        node_annotate(q, (Quantization){(float)step, (int32_t)scalar_from_double(I32, zero).i});
    return q;
}

static Node *clamp_to(Graph *g, Node *x, Elem elem)
{
    x = op_max(g, x, scalar_like(g, x, (double)elem_lowest(elem)));
    return op_min(g, x, scalar_like(g, x, (double)elem_highest(elem)));
}

Node *op_saturate(Graph *g, Node *x, Elem elem)
{
    return op_cast(g, clamp_to(g, x, elem), elem);
}

Node *op_quantize(Graph *g, Node *x, Node *scale, Node *zero_point)
{
    Elem elem = zero_point->type.elem;
    if (x->type.elem == F32 && is_quantized_type(elem))
        return annotated(map3(g, S_QUANTIZE, x, scale, zero_point), scale, zero_point);
    Node *steps = op_cast(g, op_unary(g, S_ROUND, op_div(g, x, scale)), F32);
    return annotated(op_saturate(g, op_add(g, steps, op_cast(g, zero_point, F32)), elem), scale, zero_point);
}

Node *op_dequantize(Graph *g, Node *x, Node *scale, Node *zero_point)
{
    return map3(g, S_DEQUANTIZE, annotated(x, scale, zero_point), scale, zero_point);
}

FixedMultiplier fixed_multiplier(double real)
{
    int exponent = 0;
    int64_t fraction = llround(ldexp(frexp(real, &exponent), 31));
    if (fraction > INT32_MAX) {
        fraction /= 2;
        exponent++;
    }
    return exponent < -31 ? (FixedMultiplier){0} : (FixedMultiplier){fraction, -exponent};
}

Node *op_scale_twice(Graph *g, Node *x, Node *fraction, Node *shift)
{
    return map3(g, S_SCALE_TWICE, x, fraction, shift);
}

Node *op_rounding_shift(Graph *g, Node *x, Node *shift)
{
    Node *one = scalar_like(g, x, 1);
    Node *half = op_binary(g, S_SHR, op_binary(g, S_SHL, one, shift), one);
    return op_binary(g, S_SHR, op_add(g, x, half), shift);
}

Node *op_rescale(Graph *g, Node *x, Node *multiplier, Rounding rounding)
{
    assert(rounding != ROUND_HALF_EVEN);
    const Tensor *reals = g->err->failed ? NULL : node_evaluate(multiplier, g->err);
    if (!reals)
        return graph_placeholder(g);
    Type type = type_new(I32, fixed_shape(multiplier));
    Tensor factors = tensor_new(g->arena, type);
    Tensor multipliers = tensor_new(g->arena, type);
    Tensor shifts = tensor_new(g->arena, type);
    bool enlarges = false;
    for (int64_t i = 0; i < type_fixed_count(&type); i++) {
        double real = tensor_get_double(reals, i);
        if (!(real >= 0 && real < 0x1p29)) {
            fail(g->err, "the ratio of scales %g is out of range for fixed-point arithmetic", real);
            return graph_placeholder(g);
        }
        FixedMultiplier m = fixed_multiplier(real);
        /* To round twice, a shift to the left is done first. */
        int64_t left = rounding == ROUND_FIXED_TWICE ? max_i64(-m.shift, 0) : 0;
        enlarges |= left > 0;
        tensor_set(&factors, i, (Scalar){.i = (int64_t)1 << left});
        tensor_set(&multipliers, i, (Scalar){.i = m.fraction});
        /* Any shift does for a multiplier of 0, and a kernel is shorter if none of its shifts is 0. */
        tensor_set(&shifts, i, (Scalar){.i = m.fraction ? m.shift + left : 1});
    }
    x = enlarges ? op_mul(g, x, graph_constant(g, "factor", factors)) : x;
    Node *fractions = graph_constant(g, "multiplier", multipliers);
    ScalarOp op = rounding == ROUND_FIXED_TWICE ? S_SCALE_TWICE : S_SCALE_ONCE;
    return map3(g, op, x, fractions, graph_constant(g, "shift", shifts));
}

Node *op_requantize(Graph *g, Node *x, Node *multiplier, Node *zero_point, Rounding rounding)
{
    if (rounding == ROUND_HALF_EVEN)
        return map3(g, S_REQUANTIZE, x, op_cast(g, multiplier, F32), zero_point);
    Node *steps = op_rescale(g, x, multiplier, rounding);
    return op_saturate(g, op_add(g, steps, op_cast(g, zero_point, I32)), zero_point->type.elem);
}

/* The index is the bits of x, so a signed type's negative half goes last. */
Node *op_lookup(Graph *g, Node *x, Node *table)
{
    if (x->type.elem == I8) {
        Node *negative = op_slice_axis(g, table, 0, 0, 1, 128);
        table = op_concat(g, (Node *[]){op_slice_axis(g, table, 0, 128, 1, 128), negative}, 2, 0);
    }
    return op_gather(g, table, op_bitcast(g, x, U8), 0);
}

Node *op_all_values(Graph *g, Elem elem)
{
    Tensor values = tensor_new(g->arena, type_new(elem, INTS(256)));
    for (int i = 0; i < 256; i++)
        tensor_set(&values, i, (Scalar){.i = elem_lowest(elem) + i});
    return graph_constant(g, "table", values);
}
