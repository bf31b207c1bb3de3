/* The functions of one int16 that LiteRT takes from a table, with straight lines between its entries. The true function
 * may lie hundreds of steps away, as a logarithm does near 0, so nncc uses the same tables. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"
#include "ir/quant/fixed_functions.h"

/* The input in the steps that sigmoid and tanh take, by a multiplier of 15 bits that is rounded down. */
static Node *sigmoid_steps(Graph *g, const TfliteNode *node)
{
    double multiplier = (double)quantization_of(g, node->inputs.at[0]).scale * SIGMOID_STEPS;
    int shift = 0;
    while (ldexp(multiplier, shift) <= INT16_MAX / 2.0 && shift < 30)
        shift++;
    Node *product = scaled(g, centred_input(g, node, 0), fmin(floor(ldexp(multiplier, shift)), INT16_MAX));
    return op_rounding_shift(g, product, op_number(g, I32, shift));
}

static Node *from_q15(Graph *g, const TfliteNode *node, Node *y)
{
    double ratio = 0x1p-15 / quantization_of(g, node->outputs.at[0]).scale;
    return as_output(g, node, fabs(ratio - 1) < 1e-3 ? y : rescaled(g, y, ratio));
}

void import_int16_logistic(Graph *g, const TfliteNode *node)
{
    node->out[0] = from_q15(g, node, op_fixed_sigmoid(g, sigmoid_steps(g, node)));
}

void import_int16_tanh(Graph *g, const TfliteNode *node)
{
    node->out[0] = from_q15(g, node, op_fixed_tanh(g, sigmoid_steps(g, node)));
}

static void tabulate(Graph *g, const TfliteNode *node, float (*function)(float), int outside)
{
    Quantization from = quantization_of(g, node->inputs.at[0]);
    Quantization to = quantization_of(g, node->outputs.at[0]);
    if (to.zero_point)
        import_via_float(g, node);
    else
        node->out[0] =
            as_output(g, node, op_interpolated(g, op_cast(g, node->in[0], I32), function, from, to.scale, outside));
}

static float positive_log(float x)
{
    return x > 0 ? logf(x) : NAN;
}

static float positive_rsqrt(float x)
{
    return x > 0 ? 1 / sqrtf(x) : NAN;
}

static float gelu(float x)
{
    return 0.5F * x * erfcf(x * -sqrtf(0.5F));
}

static float gelu_by_tanh(float x)
{
    const float sqrt_2_over_pi = 0.7978845608F;
    return 0.5F * x * (1 + tanhf(sqrt_2_over_pi * (x + 0.044715F * x * x * x)));
}

void import_int16_exp(Graph *g, const TfliteNode *node)
{
    tabulate(g, node, expf, 0);
}

void import_int16_log(Graph *g, const TfliteNode *node)
{
    tabulate(g, node, positive_log, INT16_MIN);
}

/* TensorFlow Lite Micro has no table for it. */
void import_int16_rsqrt(Graph *g, const TfliteNode *node)
{
    if (follows_tflm(node))
        import_via_float(g, node);
    else
        tabulate(g, node, positive_rsqrt, INT16_MAX);
}

void import_int16_gelu(Graph *g, const TfliteNode *node)
{
    tabulate(g, node, option_byte(node, 0) ? gelu_by_tanh : gelu, 0);
}
