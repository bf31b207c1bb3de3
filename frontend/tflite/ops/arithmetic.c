/* Element-wise arithmetic and comparisons. */
#include <float.h>
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

enum { ACTIVATION }; /* the first option of ADD, SUB, MUL and DIV */

static ScalarOp scalar_op(const TfliteNode *node)
{
    return (ScalarOp)node->op->variant;
}

static void import_unary(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_unary(g, scalar_op(node), node->in[0]);
}

static void import_binary(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_binary(g, scalar_op(node), node->in[0], node->in[1]);
}

static void import_swapped(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_binary(g, scalar_op(node), node->in[1], node->in[0]);
}

static void import_not_equal(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_unary(g, S_NOT, op_binary(g, S_EQ, node->in[0], node->in[1]));
}

/* LiteRT clamps every such result to the finite floats. That is worth its cost where sound models overflow: in a
 * quotient, and after an exponential, as in the log(exp(x) + 1) that converters make of softplus. */
static void import_activated(Graph *g, const TfliteNode *node)
{
    Node *y = op_binary(g, scalar_op(node), node->in[0], node->in[1]);
    bool overflows = scalar_op(node) == S_DIV || mapped_by(node->in[0], S_EXP) || mapped_by(node->in[1], S_EXP);
    if (overflows && y->type.elem == F32)
        y = clamp_output(g, node, y, -FLT_MAX, FLT_MAX);
    node->out[0] = fused_activation(g, node, ACTIVATION, y);
}

/* Brings both operands to one scale, 2^bits times finer than twice the coarser of theirs, and returns that scale. */
static double align_operands(Graph *g, const TfliteNode *node, int bits, Node *aligned[2])
{
    double scales[] = {quantization_of(g, node->inputs.at[0]).scale, quantization_of(g, node->inputs.at[1]).scale};
    double common = 2 * fmax(scales[0], scales[1]);
    for (int i = 0; i < 2; i++) {
        Node *centred = centred_input(g, node, i);
        aligned[i] = rescaled(g, op_mul(g, centred, op_number(g, I32, ldexp(1, bits))), scales[i] / common);
    }
    return ldexp(common, -bits);
}

static Node *at_output_scale(Graph *g, const TfliteNode *node, Node *x, double scale)
{
    return as_output(g, node, rescaled(g, x, scale / quantization_of(g, node->outputs.at[0]).scale));
}

static void import_fixed_sum(Graph *g, const TfliteNode *node)
{
    Node *aligned[2];
    double scale = align_operands(g, node, node->in[0]->type.elem == I16 ? 15 : 20, aligned);
    Node *sum = op_binary(g, scalar_op(node), aligned[0], aligned[1]);
    node->out[0] = fused_activation(g, node, ACTIVATION, at_output_scale(g, node, sum, scale));
}

static void import_fixed_mul(Graph *g, const TfliteNode *node)
{
    double scale = (double)quantization_of(g, node->inputs.at[0]).scale * quantization_of(g, node->inputs.at[1]).scale;
    Node *x = centred_input(g, node, 0);
    Node *product = op_mul(g, x, centred_input(g, node, 1));
    node->out[0] = fused_activation(g, node, ACTIVATION, at_output_scale(g, node, product, scale));
}

static void import_squared_difference(Graph *g, const TfliteNode *node)
{
    Node *difference = op_sub(g, node->in[0], node->in[1]);
    node->out[0] = op_mul(g, difference, difference);
}

static void import_fixed_squared_difference(Graph *g, const TfliteNode *node)
{
    Node *aligned[2];
    double scale = align_operands(g, node, node->in[0]->type.elem == I16 ? 0 : 7, aligned);
    Node *difference = op_sub(g, aligned[0], aligned[1]);
    node->out[0] = at_output_scale(g, node, op_mul(g, difference, difference), scale * scale);
}

static void import_int16_abs(Graph *g, const TfliteNode *node)
{
    Node *magnitude = op_unary(g, S_ABS, centred_input(g, node, 0));
    node->out[0] = at_output_scale(g, node, magnitude, quantization_of(g, node->inputs.at[0]).scale);
}

static void import_square(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_mul(g, node->in[0], node->in[0]);
}

static void import_rsqrt(Graph *g, const TfliteNode *node)
{
    Node *root = op_unary(g, S_SQRT, node->in[0]);
    node->out[0] = op_div(g, scalar_like(g, root, 1), root);
}

/* Here alone LiteRT rounds down. Bytes get a table. */
static void import_fixed_sqrt(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    quantization_of(g, node->inputs.at[0]);
    if (g->err->failed)
        return;
    bool by_table = is_byte(x->type.elem);
    node->in[0] = by_table ? op_all_values(g, x->type.elem) : x;
    Node *root = op_unary(g, S_SQRT, real_input(g, node, 0));
    Node *steps = op_div(g, root, op_number(g, F32, quantization_of(g, node->outputs.at[0]).scale));
    Node *y = as_output(g, node, op_cast(g, op_min(g, steps, op_number(g, F32, UINT16_MAX)), I32));
    node->out[0] = by_table ? op_lookup(g, x, y) : y;
}

/* Tells -0 from 0, by the sign of its reciprocal. */
static Node *has_minus_sign(Graph *g, Node *x)
{
    Node *zero = scalar_like(g, x, 0);
    return op_binary(g, S_LT, op_min(g, x, op_div(g, scalar_like(g, x, 1), x)), zero);
}

/* The angle of the point (x, y), from that of (|x|, |y|). The quotient has no value for two zeros or two infinities. */
static void import_atan2(Graph *g, const TfliteNode *node)
{
    const double pi = acos(-1);
    Node *y = node->in[0];
    Node *x = node->in[1];
    Node *height = op_unary(g, S_ABS, y);
    Node *width = op_unary(g, S_ABS, x);
    Node *slope =
        op_select(g, op_binary(g, S_EQ, height, width), op_unary(g, S_SIGN, height), op_div(g, height, width));
    Node *angle = op_unary(g, S_ATAN, slope);
    angle = op_select(g, has_minus_sign(g, x), op_sub(g, scalar_like(g, x, pi), angle), angle);
    node->out[0] = op_select(g, has_minus_sign(g, y), op_unary(g, S_NEG, angle), angle);
}

/* As in TensorFlow, the amount is kept within the width of the type. */
static void import_right_shift(Graph *g, const TfliteNode *node)
{
    Node *amount = clamped(g, node->in[1], 0, elem_bits(node->in[0]->type.elem) - 1);
    node->out[0] = op_binary(g, S_SHR, node->in[0], amount);
}

/* The number of boundaries that do not lie above x. */
static void import_bucketize(Graph *g, const TfliteNode *node)
{
    FlatVector given = flat_vector(node->options, 0, 4);
    Tensor boundaries = tensor_new(g->arena, type_new(F32, INTS(given.len)));
    for (int i = 0; i < given.len; i++)
        tensor_set(&boundaries, i, (Scalar){.f = flat_float_at(given, i)});
    int last = node->in[0]->type.rank;
    Node *x = insert_axis(g, op_cast(g, node->in[0], node->in[0]->type.elem == F64 ? F64 : F32), last);
    Node *is_below = op_binary(g, S_LT, x, op_cast(g, graph_constant(g, "boundaries", boundaries), x->type.elem));
    node->out[0] = remove_axis(g, op_reduce(g, S_ADD, op_cast(g, op_unary(g, S_NOT, is_below), I32), INTS(last)), last);
}

/* LiteRT compares the numbers after rounding them to multiples of 1/256. */
static void import_fixed_comparison(Graph *g, const TfliteNode *node)
{
    for (int i = 0; i < 2; i++) {
        Node *widened = op_mul(g, centred_input(g, node, i), op_number(g, I32, 256));
        node->in[i] = rescaled(g, widened, quantization_of(g, node->inputs.at[i]).scale);
    }
    node->op->import(g, node);
}

static void import_floor_mod(Graph *g, const TfliteNode *node)
{
    node->out[0] = floor_mod(g, node->in[0], node->in[1]);
}

static void import_floor_div(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Node *y = node->in[1];
    Node *quotient = op_div(g, x, y);
    if (is_float(x->type.elem)) {
        node->out[0] = op_unary(g, S_FLOOR, quotient);
        return;
    }
    /* A quotient of integers is cut towards zero. Where that was upwards, the two kinds of remainder differ. */
    Node *is_floor = op_binary(g, S_EQ, op_binary(g, S_REM, x, y), floor_mod(g, x, y));
    node->out[0] = op_sub(g, quotient, op_cast(g, op_unary(g, S_NOT, is_floor), x->type.elem));
}

static void import_add_n(Graph *g, const TfliteNode *node)
{
    node->out[0] = node->in[0];
    for (int i = 1; i < node->inputs.len; i++)
        node->out[0] = op_add(g, node->out[0], node->in[i]);
}

static void import_select(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_select(g, node->in[0], node->in[1], node->in[2]);
}

/* In the first version of the operator, a condition of rank 1 chooses along the first axis. */
static void import_select_rows(Graph *g, const TfliteNode *node)
{
    Shape rows = shape_filled(node->in[1]->type.rank, 1);
    if (node->in[0]->type.rank == 1 && rows.len > 1) {
        rows.at[0] = count_of(node->in[0]);
        node->in[0] = op_reshape(g, node->in[0], rows);
    }
    import_select(g, node);
}

#define UNARY(op) .inputs = {1, 1}, .import = import_unary, .variant = (op), .arithmetic = BY_TABLE
#define BINARY(function, op) .inputs = {2, 2}, .import = (function), .variant = (op)
#define FIXED(function) .arithmetic = FIXED_POINT, .import_fixed = (function)
#define ORDERING(function, op) BINARY(function, op), FIXED(import_fixed_comparison), .import_int16 = (function)

/* Where a row has its first function for int16 too, LiteRT works on the stored integers and ignores their scales. */
const TfliteOp tflite_arithmetic_ops[] = {
    {.name = "ADD", .options = 11, BINARY(import_activated, S_ADD), FIXED(import_fixed_sum)},
    {.name = "SUB", .options = 28, BINARY(import_activated, S_SUB), FIXED(import_fixed_sum)},
    {.name = "MUL", .options = 21, BINARY(import_activated, S_MUL), FIXED(import_fixed_mul)},
    {.name = "DIV", .options = 29, BINARY(import_activated, S_DIV), .arithmetic = VIA_FLOAT},
    {.name = "SQUARED_DIFFERENCE", BINARY(import_squared_difference, 0), FIXED(import_fixed_squared_difference)},
    {.name = "POW", BINARY(import_binary, S_POW), .arithmetic = VIA_FLOAT},
    {.name = "FLOOR_DIV", BINARY(import_floor_div, 0), .arithmetic = VIA_FLOAT, .import_int16 = import_floor_div},
    {.name = "FLOOR_MOD", BINARY(import_floor_mod, 0), .arithmetic = VIA_FLOAT, .import_int16 = import_floor_mod},
    {.name = "MAXIMUM", BINARY(import_binary, S_MAX)},
    {.name = "MINIMUM", BINARY(import_binary, S_MIN)},
    {.name = "ATAN2", BINARY(import_atan2, 0), .arithmetic = VIA_FLOAT},
    {.name = "BITWISE_XOR", BINARY(import_binary, S_XOR)},
    {.name = "RIGHT_SHIFT", BINARY(import_right_shift, 0)},
    {.name = "BUCKETIZE", .options = 115, .inputs = {1, 1}, .import = import_bucketize, .arithmetic = VIA_FLOAT},
    {.name = "ADD_N", .inputs = {1, ANY_NUMBER}, .import = import_add_n, .arithmetic = VIA_FLOAT},

    {.name = "ABS", UNARY(S_ABS), .import_int16 = import_int16_abs},
    {.name = "NEG", UNARY(S_NEG), .import_int16 = import_unary},
    {.name = "SIGN", UNARY(S_SIGN)},
    {.name = "FLOOR", UNARY(S_FLOOR)},
    {.name = "CEIL", UNARY(S_CEIL)},
    {.name = "ROUND", UNARY(S_ROUND)},
    {.name = "SQRT", .inputs = {1, 1}, .import = import_unary, .variant = S_SQRT, FIXED(import_fixed_sqrt)},
    {.name = "EXP", UNARY(S_EXP), .import_int16 = import_int16_exp},
    {.name = "LOG", UNARY(S_LOG), .import_int16 = import_int16_log},
    {.name = "SIN", UNARY(S_SIN)},
    {.name = "COS", UNARY(S_COS)},
    {.name = "LOGISTIC", UNARY(S_SIGMOID), .import_int16 = import_int16_logistic},
    {.name = "TANH", UNARY(S_TANH), .import_int16 = import_int16_tanh},
    {.name = "SQUARE", .inputs = {1, 1}, .import = import_square, .arithmetic = BY_TABLE},
    {.name = "RSQRT",
     .inputs = {1, 1},
     .import = import_rsqrt,
     .arithmetic = BY_TABLE,
     .import_int16 = import_int16_rsqrt},

    {.name = "EQUAL", BINARY(import_binary, S_EQ), FIXED(import_fixed_comparison)},
    {.name = "NOT_EQUAL", BINARY(import_not_equal, 0), FIXED(import_fixed_comparison)},
    {.name = "LESS", ORDERING(import_binary, S_LT)},
    {.name = "LESS_EQUAL", ORDERING(import_binary, S_LE)},
    {.name = "GREATER", ORDERING(import_swapped, S_LT)},
    {.name = "GREATER_EQUAL", ORDERING(import_swapped, S_LE)},
    {.name = "LOGICAL_AND", BINARY(import_binary, S_AND)},
    {.name = "LOGICAL_OR", BINARY(import_binary, S_OR)},
    {.name = "LOGICAL_NOT", .inputs = {1, 1}, .import = import_unary, .variant = S_NOT},
    {.name = "SELECT", .inputs = {3, 3}, .import = import_select_rows},
    {.name = "SELECT_V2", .inputs = {3, 3}, .import = import_select},
    {.name = "STABLEHLO_ADD", BINARY(import_binary, S_ADD), .arithmetic = VIA_FLOAT},
    {.name = "STABLEHLO_MULTIPLY", BINARY(import_binary, S_MUL), .arithmetic = VIA_FLOAT},
    {.name = "STABLEHLO_MAXIMUM", BINARY(import_binary, S_MAX), .arithmetic = VIA_FLOAT},
    {.name = "STABLEHLO_MINIMUM", BINARY(import_binary, S_MIN), .arithmetic = VIA_FLOAT},
    {.name = "STABLEHLO_AND", BINARY(import_binary, S_AND), .arithmetic = VIA_FLOAT},
    {.name = "STABLEHLO_SHIFT_LEFT", BINARY(import_binary, S_SHL), .arithmetic = VIA_FLOAT},
    {0},
};
