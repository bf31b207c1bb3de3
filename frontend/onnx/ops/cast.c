/* Conversions between element types. The graph's cast rounds to nearest and overflows as IEEE 754 does; ONNX asks for
 * more of the 8-bit floats. */
#include <float.h>
#include <math.h>

#include "frontend/onnx/ops/helpers.h"

double largest_finite(Elem elem)
{
    switch (elem) {
    case F8E4M3FN: return 448;
    case F8E4M3FNUZ: return 240;
    case F8E5M2:
    case F8E5M2FNUZ: return 57344;
    case F8E8M0: return 0x1p127;
    case F4E2M1: return 6;
    case F16: return 65504;
    case BF16: return 0x1.fep127;
    case F32: return FLT_MAX;
    default: return DBL_MAX;
    }
}

/* A small float is made from a float32. Rounding to that first could land on a tie, and the second rounding then go the
 * wrong way. Rounding to odd cannot: it cuts the bits off, and sets the last one if any were lost. */
static Node *rounded_to_odd(Graph *g, Node *x)
{
    x = op_cast(g, x, F64);
    Node *nearest = op_cast(g, x, F32);
    Node *size = op_unary(g, S_ABS, x);
    Node *kept = op_unary(g, S_ABS, op_cast(g, nearest, F64));
    Node *went_up = op_cast(g, op_binary(g, S_LT, size, kept), U32);
    Node *went_down = op_cast(g, op_binary(g, S_LT, kept, size), U32);
    Node *cut = op_sub(g, op_bitcast(g, nearest, U32), went_up);
    return op_bitcast(g, op_binary(g, S_OR, cut, op_binary(g, S_OR, went_up, went_down)), F32);
}

/* Integers that a float32 cannot hold are past the range of all small floats but bfloat16. */
static bool would_round_twice(Elem from, Elem to)
{
    bool is_small_float = is_float(to) && elem_bits(to) < 32;
    return from == F64 ? is_small_float : to == BF16 && is_integer(from) && elem_bits(from) >= 32;
}

Node *cast_saturating(Graph *g, Node *x, Elem elem)
{
    double largest = largest_finite(elem);
    if (!is_float(elem) || elem_bits(elem) != 8 || elem == F8E8M0)
        return op_cast(g, x, elem);
    return op_cast(g, clamped(g, op_cast(g, x, x->type.elem == F64 ? F64 : F32), -largest, largest), elem);
}

/* Before opset 24, an infinity becomes NaN in the types without a negative zero, even when saturating. */
static Node *infinity_to_nan(Graph *g, Node *x)
{
    x = op_cast(g, x, F32);
    Node *size = op_unary(g, S_ABS, x);
    Node *infinite = op_binary(g, S_EQ, size, scalar_like(g, x, INFINITY));
    return op_select(g, infinite, scalar_like(g, x, NAN), x);
}

/* float8e8m0 is a bare exponent: 2^(code - 127), or NaN for 255. Adding to the fraction of a float64 carries into its
 * exponent exactly when the mode rounds up. */
static Node *cast_to_exponent(const OnnxNode *node, Node *x, bool saturate)
{
    enum { FRACTION_BITS = 52, BIAS_DIFFERENCE = 1023 - 127, NAN_CODE = 255 };
    static const double carries[] = {0x1p52 - 1, 0, 0x1p51};
    Graph *g = node->im->graph;
    Node *size = op_unary(g, S_ABS, op_cast(g, x, F64));
    Node *bounded = clamped(g, size, 0x1p-127, 0x1p127);
    Node *carry = op_number(g, I64, carries[attr_choice(node, "round_mode", "up down nearest")]);
    Node *rounded = op_add(g, op_bitcast(g, bounded, I64), carry);
    Node *exponent = op_binary(g, S_SHR, rounded, op_number(g, I64, FRACTION_BITS));
    Node *code = op_cast(g, op_sub(g, exponent, op_number(g, I64, BIAS_DIFFERENCE)), U8);
    Node *is_number = op_binary(g, S_EQ, size, saturate ? size : bounded);
    return op_bitcast(g, op_select(g, is_number, code, op_number(g, U8, NAN_CODE)), F8E8M0);
}

static Node *cast(const OnnxNode *node, Elem elem)
{
    Graph *g = node->im->graph;
    Node *x = node->in[0];
    bool saturate = attr_flag(node, "saturate", true);
    if (x->type.elem == elem && !(saturate && elem == F8E5M2)) /* the one float8 with infinities */
        return x;
    if (elem == F8E8M0)
        return cast_to_exponent(node, x, saturate);
    if (would_round_twice(x->type.elem, elem))
        x = rounded_to_odd(g, x);
    if (saturate && node->opset < 24 && (elem == F8E4M3FNUZ || elem == F8E5M2FNUZ))
        x = infinity_to_nan(g, x);
    return saturate ? cast_saturating(g, x, elem) : op_cast(g, x, elem);
}

static bool import_cast(Importer *im, const OnnxNode *node)
{
    (void)im;
    node->out[0] = cast(node, attr_elem(node, "to", F32));
    return require_attr(node, "to");
}

static bool import_cast_like(Importer *im, const OnnxNode *node)
{
    (void)im;
    node->out[0] = cast(node, node->in[1]->type.elem);
    return true;
}

static bool import_bit_cast(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_bitcast(im->graph, node->in[0], attr_elem(node, "to", F32));
    return require_attr(node, "to");
}

const OnnxOp cast_ops[] = {
    {.name = "Cast", .since = 6, .inputs = {1, 1}, .import = import_cast, .limit = "not to or from strings"},
    {.name = "CastLike", .since = 15, .inputs = {2, 2}, .import = import_cast_like, .limit = "not to or from strings"},
    {.name = "BitCast", .since = 26, .inputs = {1, 1}, .import = import_bit_cast},
    {0},
};
