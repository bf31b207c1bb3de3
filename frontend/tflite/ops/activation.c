/* Activations that are more than one scalar operation. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

enum { RELU, RELU6, RELU_N1_TO_1, RELU_0_TO_1 };

static Node *relu(Graph *g, const TfliteNode *node, Node *x)
{
    static const float bounds[][2] = {
        [RELU] = {0, INFINITY}, [RELU6] = {0, 6}, [RELU_N1_TO_1] = {-1, 1}, [RELU_0_TO_1] = {0, 1}};
    return clamp_output(g, node, x, bounds[node->op->variant][0], bounds[node->op->variant][1]);
}

static void import_relu(Graph *g, const TfliteNode *node)
{
    node->out[0] = relu(g, node, node->in[0]);
}

/* What takes the first input's steps, times a factor, to the output's. */
static double scale_ratio(Graph *g, const TfliteNode *node, float factor)
{
    double scale = (double)quantization_of(g, node->inputs.at[0]).scale * factor;
    return scale / quantization_of(g, node->outputs.at[0]).scale;
}

static void import_fixed_relu(Graph *g, const TfliteNode *node)
{
    Node *x = centred_input(g, node, 0);
    node->out[0] = relu(g, node, as_output(g, node, rescaled(g, x, scale_ratio(g, node, 1))));
}

static void import_leaky_relu(Graph *g, const TfliteNode *node)
{
    node->out[0] = leaky_relu(g, node->in[0], flat_float(node->options, 0));
}

static void import_prelu(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    node->out[0] = op_by_sign(g, x, op_mul(g, x, node->in[1]), x);
}

static void import_fixed_leaky_relu(Graph *g, const TfliteNode *node)
{
    Node *x = centred_input(g, node, 0);
    Node *negative = rescaled(g, x, scale_ratio(g, node, flat_float(node->options, 0)));
    node->out[0] = as_output(g, node, op_by_sign(g, x, negative, rescaled(g, x, scale_ratio(g, node, 1))));
}

static void import_fixed_prelu(Graph *g, const TfliteNode *node)
{
    Node *x = centred_input(g, node, 0);
    Node *product = op_mul(g, x, centred_input(g, node, 1));
    Node *negative = rescaled(g, product, scale_ratio(g, node, quantization_of(g, node->inputs.at[1]).scale));
    node->out[0] = as_output(g, node, op_by_sign(g, x, negative, rescaled(g, x, scale_ratio(g, node, 1))));
}

static void import_elu(Graph *g, const TfliteNode *node)
{
    node->out[0] = elu(g, node->in[0], 1);
}

static void import_gelu(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_unary(g, option_byte(node, 0) ? S_GELU_TANH : S_GELU, node->in[0]);
}

static void import_hard_swish(Graph *g, const TfliteNode *node)
{
    node->out[0] = hard_swish(g, node->in[0]);
}

/* A positive number as fraction / 2^15 * 2^exponent. */
typedef struct ShortMultiplier {
    int64_t fraction;
    int exponent;
} ShortMultiplier;

static ShortMultiplier short_multiplier(double real)
{
    ShortMultiplier m = {0};
    double wide = round(ldexp(frexp(real, &m.exponent), 31));
    m.fraction = (int64_t)fmin(round(ldexp(wide, -16)), INT16_MAX);
    return m;
}

/* These three are exact in double. */
static double short_product(double x, ShortMultiplier m)
{
    return floor(ldexp(x * (double)m.fraction, -15) + 0.5);
}

static double short_shift(double x, int left)
{
    return fmax(INT16_MIN, fmin(round(ldexp(x, left)), INT16_MAX));
}

/* LiteRT computes in 16 bits: x at the output's scale, times a gate that goes from 0 at -3 to 1 at 3. */
static double short_hard_swish(int steps, ShortMultiplier to_output, ShortMultiplier to_gate)
{
    double x = steps * 128.0;
    int early = to_gate.exponent > 0 ? to_gate.exponent - 1 : 0;
    double ramp = short_shift(short_product(short_shift(x, early), to_gate), to_gate.exponent - early);
    double gate = floor((ramp + 32768) / 2);
    return short_shift(trunc(ldexp(gate * short_product(x, to_output), -15)), to_output.exponent);
}

static void import_fixed_hard_swish(Graph *g, const TfliteNode *node)
{
    Quantization from = quantization_of(g, node->inputs.at[0]);
    float fine_scale = from.scale / 128;
    float to_output = fine_scale / quantization_of(g, node->outputs.at[0]).scale;
    float to_gate = fine_scale / (3.0F / 32768);
    if (!(to_output < 1) || isinf(to_gate)) {
        fail(g->err, "the scale %g of its input is too large for that of its output", from.scale);
        return;
    }
    Tensor steps = tensor_new(g->arena, type_new(I32, INTS(256)));
    for (int i = 0; i < 256; i++) {
        int x = (int)elem_lowest(is_signed(node->in[0]->type.elem) ? I8 : U8) + i - from.zero_point;
        double y = short_hard_swish(x, short_multiplier(to_output), short_multiplier(to_gate));
        tensor_set(&steps, i, scalar_from_double(I32, y));
    }
    node->out[0] = op_lookup(g, node->in[0], as_output(g, node, graph_constant(g, "table", steps)));
}

static void import_l2_normalization(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Node *norm = op_unary(g, S_SQRT, op_reduce(g, S_ADD, op_mul(g, x, x), INTS(x->type.rank - 1)));
    node->out[0] = fused_activation(g, node, 0, op_div(g, x, op_max(g, norm, scalar_like(g, x, 1e-6))));
}

static void import_local_response(Graph *g, const TfliteNode *node)
{
    enum { RADIUS, BIAS, ALPHA, BETA };
    Node *x = node->in[0];
    LocalResponse how = {.axis = 3,
                         .size = 2 * min_i64(option_int(node, RADIUS), fixed_dim(x, -1)) + 1,
                         .bias = flat_float(node->options, BIAS),
                         .alpha = flat_float(node->options, ALPHA),
                         .beta = flat_float(node->options, BETA)};
    if (require_rank(g, x, 4))
        node->out[0] = local_response(g, x, how);
}

#define OF_ONE(function, way) .inputs = {1, 1}, .import = (function), .arithmetic = (way)
#define CLAMP(kind) OF_ONE(import_relu, FIXED_POINT), .import_fixed = import_fixed_relu, .variant = (kind)

const TfliteOp tflite_activation_ops[] = {
    {.name = "RELU", CLAMP(RELU)},
    {.name = "RELU6", CLAMP(RELU6)},
    {.name = "RELU_N1_TO_1", CLAMP(RELU_N1_TO_1)},
    {.name = "RELU_0_TO_1", CLAMP(RELU_0_TO_1)},
    {.name = "LEAKY_RELU",
     .options = 75,
     OF_ONE(import_leaky_relu, FIXED_POINT),
     .import_fixed = import_fixed_leaky_relu},
    {.name = "PRELU",
     .inputs = {2, 2},
     .import = import_prelu,
     .arithmetic = FIXED_POINT,
     .import_fixed = import_fixed_prelu},
    {.name = "HARD_SWISH",
     OF_ONE(import_hard_swish, FIXED_POINT),
     .import_fixed = import_fixed_hard_swish,
     .import_int16 = import_via_float},
    {.name = "ELU", OF_ONE(import_elu, BY_TABLE)},
    {.name = "GELU", .options = 116, OF_ONE(import_gelu, BY_TABLE), .import_int16 = import_int16_gelu},
    {.name = "L2_NORMALIZATION", .options = 12, OF_ONE(import_l2_normalization, VIA_FLOAT)},
    {.name = "LOCAL_RESPONSE_NORMALIZATION", .options = 13, OF_ONE(import_local_response, VIA_FLOAT)},
    {0},
};
