/* The scales and zero points of tensors, and the steps that LiteRT's integer kernels have in common.
 *
 * LiteRT works out some ratios of scales in float and some in double. Either way changes a result now and then, so the
 * types in the formulas here and in ops/ are part of their meaning. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

bool follows_tflm(const TfliteNode *node)
{
    return node->import->rounding == ROUND_AS_TFLM;
}

bool is_quantized(const TfliteTensor *tensor)
{
    return tensor->scales.len > 0 && is_integer(tensor->type.elem) && elem_bits(tensor->type.elem) <= 16;
}

static bool has_valid_scales(Graph *g, const TfliteTensor *tensor)
{
    Elem elem = tensor->type.elem;
    if (!is_quantized(tensor) && !(elem == I32 && tensor->scales.len))
        return fail(g->err, "the %s tensor '%s' is not quantised, unlike the others", tensor->type_name, tensor->name);
    if (tensor->zero_points.len != tensor->scales.len && tensor->zero_points.len > 1)
        return fail(g->err, "'%s' has %d scales but %d zero points", tensor->name, tensor->scales.len,
                    tensor->zero_points.len);
    for (int i = 0; i < tensor->scales.len; i++) {
        float scale = flat_float_at(tensor->scales, i);
        /* A channel of weights that are all zero may have no scale. */
        if (!isfinite(scale) || scale < 0 || (scale == 0 && tensor->scales.len == 1))
            return fail(g->err, "'%s' has the scale %g", tensor->name, scale);
    }
    for (int i = 0; i < tensor->zero_points.len; i++) {
        int64_t zero_point = flat_int_at(tensor->zero_points, i);
        if (zero_point < elem_lowest(elem) || zero_point > (int64_t)elem_highest(elem))
            return fail(g->err, "'%s' has the zero point %" PRId64 ", outside %s", tensor->name, zero_point,
                        tensor->type_name);
        if (zero_point != flat_int_at(tensor->zero_points, 0))
            return fail(g->err, "'%s' has zero points that differ by channel, which is not supported", tensor->name);
    }
    return true;
}

Quantization quantization_of(Graph *g, const TfliteTensor *tensor)
{
    if (has_valid_scales(g, tensor) && tensor->scales.len > 1)
        fail(g->err, "'%s' has a scale for each channel, which only weights may have", tensor->name);
    if (!g->err->failed && !is_byte(tensor->type.elem) && tensor->type.elem != I16 && tensor->type.elem != I32) {
        fail(g->err, "'%s' is quantised to %s, which is not supported", tensor->name, tensor->type_name);
        fail_note(g->err, "convert the model with int8, int16 or float activations");
    }
    return g->err->failed ? (Quantization){1, 0} : tensor_quantization(tensor);
}

Node *zero_point_of(Graph *g, const TfliteTensor *tensor)
{
    return op_number(g, tensor->type.elem, tensor_quantization(tensor).zero_point);
}

Node *channel_scales(Graph *g, const TfliteTensor *weights, int axis)
{
    int count = weights->scales.len;
    if (has_valid_scales(g, weights) && count > 1 &&
        (count != fixed_dim(weights->node, axis) || (weights->node->type.rank > 1 && weights->quantized_axis != axis)))
        fail(g->err, "the %d scales of '%s' do not fit its axis %d", count, weights->name, axis);
    if (g->err->failed)
        return graph_placeholder(g);
    Tensor scales = tensor_new(g->arena, type_new(F32, INTS(count)));
    for (int i = 0; i < count; i++)
        tensor_set(&scales, i, (Scalar){.f = flat_float_at(weights->scales, i)});
    return graph_constant(g, "scales", scales);
}

static Node *dequantize_as(Graph *g, Node *x, const TfliteTensor *tensor)
{
    if (!is_quantized(tensor))
        return x;
    bool per_channel = tensor->scales.len > 1;
    int axis = per_channel && x->type.rank > 1 ? checked_axis(g, tensor->quantized_axis, x->type.rank) : 0;
    Ints shape = ints_filled(per_channel ? x->type.rank : 0, 1);
    if (shape.len)
        shape.at[axis] = tensor->scales.len;
    Node *scales = op_reshape(g, channel_scales(g, tensor, axis), shape);
    return op_dequantize(g, x, scales, zero_point_of(g, tensor));
}

Node *real_input(Graph *g, const TfliteNode *node, int input)
{
    return dequantize_as(g, node->in[input], node->inputs.at[input]);
}

/* TensorFlow 1 wrote such weights before the format had int8, as signed bytes under the name of uint8. */
Node *real_weights(Graph *g, const TfliteNode *node, int input)
{
    TfliteTensor tensor = *node->inputs.at[input];
    if (tensor.type.elem != U8 || tensor_quantization(&tensor).zero_point != 0)
        return real_input(g, node, input);
    tensor.type.elem = I8;
    return dequantize_as(g, op_bitcast(g, node->in[input], I8), &tensor);
}

Node *centred_input(Graph *g, const TfliteNode *node, int input)
{
    int32_t zero_point = quantization_of(g, node->inputs.at[input]).zero_point;
    return op_sub(g, op_cast(g, node->in[input], I32), op_number(g, I32, zero_point));
}

/* The cast truncates. Adding a whole half would round the float just below 0.5 up. */
Node *quantize_as(Graph *g, Node *x, const TfliteTensor *tensor)
{
    double beyond = ldexp(1, (int)min_i64(elem_bits(tensor->type.elem) + 1, 30)); /* saturates with any zero point */
    Quantization q = quantization_of(g, tensor);
    Node *steps = op_div(g, x, op_number(g, F32, q.scale));
    steps = op_clamp(g, steps, op_number(g, F32, -beyond), op_number(g, F32, beyond));
    Node *half = op_mul(g, op_unary(g, S_SIGN, steps), op_number(g, F32, nextafterf(0.5F, 0)));
    Node *rounded = op_cast(g, op_add(g, steps, half), I32);
    return op_saturate(g, op_add(g, rounded, op_number(g, I32, q.zero_point)), tensor->type.elem);
}

Node *rescaled(Graph *g, Node *x, double multiplier)
{
    if (multiplier < 0)
        x = op_unary(g, S_NEG, x);
    return op_rescale(g, x, op_number(g, F64, fabs(multiplier)), ROUND_FIXED_TWICE);
}

Node *rescaled_in_double(Graph *g, Node *x, Node *multiplier)
{
    Node *steps = op_mul(g, op_cast(g, x, F64), multiplier);
    steps = op_add(g, steps, scaled(g, op_unary(g, S_SIGN, steps), nextafter(0.5, 0)));
    return op_cast(g, clamped(g, steps, -MAX_STEPS, MAX_STEPS), I32);
}

Node *as_output(Graph *g, const TfliteNode *node, Node *steps)
{
    const TfliteTensor *y = node->outputs.at[0];
    return op_saturate(g, op_add(g, steps, op_number(g, I32, quantization_of(g, y).zero_point)), y->type.elem);
}

Node *clamp_output(Graph *g, const TfliteNode *node, Node *y, float low, float high)
{
    Elem elem = y->type.elem;
    if (is_quantized(node->outputs.at[0])) {
        Quantization q = quantization_of(g, node->outputs.at[0]);
        low = roundf(low / q.scale) + (float)q.zero_point;
        high = roundf(high / q.scale) + (float)q.zero_point;
    }
    if (low > (is_integer(elem) ? (float)elem_lowest(elem) : -INFINITY))
        y = op_max(g, y, scalar_like(g, y, low));
    if (high < (is_integer(elem) ? (float)elem_highest(elem) : INFINITY))
        y = op_min(g, y, scalar_like(g, y, high));
    return y;
}
