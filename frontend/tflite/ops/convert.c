/* Conversions between element types, and to and from quantised numbers. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

/* LiteRT saturates a float that becomes an integer, and makes a NaN the largest one. Integers wrap. */
static void import_cast(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Elem elem = node->outputs.at[0]->type.elem;
    if (!is_float(x->type.elem) || !is_integer(elem)) {
        node->out[0] = op_cast(g, x, elem);
        return;
    }
    /* The graph's own cast saturates from 32 bits up. */
    Node *number = op_select(g, op_binary(g, S_EQ, x, x), x, scalar_like(g, x, INFINITY));
    node->out[0] = elem_bits(elem) < 32 ? op_saturate(g, op_cast(g, number, I32), elem) : op_cast(g, number, elem);
}

static Elem unsigned_of_width(int bits)
{
    return bits == 8 ? U8 : bits == 16 ? U16 : bits == 32 ? U32 : U64;
}

/* Between types of different widths, the last axis of the narrow tensor holds the parts, lowest first. */
static void import_bitcast(Graph *g, const TfliteNode *node)
{
    Elem elem = node->outputs.at[0]->type.elem;
    int from = elem_bits(node->in[0]->type.elem);
    int to = elem_bits(elem);
    if (from < 8 || to < 8 || elem == BOOL || (from < to && fixed_dim(node->in[0], -1) != to / from)) {
        fail(g->err, "it cannot read %s as %s", type_text(&node->in[0]->type).text, elem_name(elem));
        return;
    }
    Elem wide = unsigned_of_width((int)max_i64(from, to));
    Node *bits = op_cast(g, op_bitcast(g, node->in[0], unsigned_of_width(from)), wide);
    int narrow = (int)min_i64(from, to);
    Node *shifts = scaled(g, op_iota(g, wide, elem_bits(wide) / narrow), narrow);
    int rank = bits->type.rank;
    if (from < to)
        bits = remove_axis(g, op_reduce(g, S_OR, op_binary(g, S_SHL, bits, shifts), INTS(rank - 1)), rank - 1);
    else if (from > to)
        bits = op_binary(g, S_SHR, insert_axis(g, bits, rank), shifts);
    node->out[0] = op_bitcast(g, op_cast(g, bits, unsigned_of_width(to)), elem);
}

static void import_requantize(Graph *g, const TfliteNode *node)
{
    double ratio = (double)quantization_of(g, node->inputs.at[0]).scale / quantization_of(g, node->outputs.at[0]).scale;
    node->out[0] = as_output(g, node, rescaled(g, centred_input(g, node, 0), ratio));
}

/* An int32 counts as quantised only here. */
static void import_quantize(Graph *g, const TfliteNode *node)
{
    if (node->in[0]->type.elem == I32)
        import_requantize(g, node);
    else
        node->out[0] = quantize_as(g, node->in[0], node->outputs.at[0]);
}

/* This is also how float16 weights are widened. */
static void import_dequantize(Graph *g, const TfliteNode *node)
{
    Node *x = real_input(g, node, 0);
    if (!is_float(x->type.elem))
        fail(g->err, "the %s tensor '%s' has no scale", elem_name(x->type.elem), node->inputs.at[0]->name);
    if (x->is_const_expr && is_16_bit_float(x->type.elem))
        graph_set_weight_elem(g, x->type.elem);
    node->out[0] = op_cast(g, x, F32);
}

/* Rounds floats to 2^bits levels over a range, which is first moved so that 0 is one of them. */
static void import_fake_quant(Graph *g, const TfliteNode *node)
{
    enum { LOW, HIGH, BITS, NARROW_RANGE };
    float low = flat_float(node->options, LOW);
    float high = flat_float(node->options, HIGH);
    int64_t bits = option_int(node, BITS);
    if (!(low < high) || !isfinite(high - low) || bits < 1 || bits > 16) {
        fail(g->err, "it cannot quantise from %g to %g in %" PRId64 " bits", low, high, bits);
        return;
    }
    float first = option_byte(node, NARROW_RANGE) ? 1 : 0;
    float last = (float)((1 << bits) - 1);
    float scale = (high - low) / (last - first);
    float zero_point = roundf(fmaxf(first, fminf(first - low / scale, last)));
    low = (first - zero_point) * scale;
    Node *above = shifted(g, clamped(g, node->in[0], low, (last - zero_point) * scale), -low);
    Node *steps = op_unary(g, S_FLOOR, shifted(g, scaled(g, above, 1 / scale), nextafterf(0.5F, 0)));
    node->out[0] = shifted(g, scaled(g, steps, scale), low);
}

const TfliteOp tflite_convert_ops[] = {
    {.name = "CAST", .inputs = {1, 1}, .import = import_cast},
    {.name = "BITCAST", .inputs = {1, 1}, .import = import_bitcast},
    {.name = "QUANTIZE",
     .inputs = {1, 1},
     .import = import_quantize,
     .arithmetic = FIXED_POINT,
     .import_fixed = import_requantize},
    {.name = "DEQUANTIZE", .inputs = {1, 1}, .import = import_dequantize},
    {.name = "FAKE_QUANT", .options = 58, .inputs = {1, 1}, .import = import_fake_quant, .arithmetic = VIA_FLOAT},
    {0},
};
