/* SOFTMAX and LOG_SOFTMAX. */
#include <math.h>

#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"
#include "ir/quant/fixed_functions.h"

enum { BETA };

static void import_softmax(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    node->out[0] = op_softmax(g, scaled(g, x, flat_float(node->options, BETA)), x->type.rank - 1);
}

/* Whether the output has the grid that the integer kernels take for granted: 2^bits steps from zero_point on. */
static bool has_unit_grid(Graph *g, const TfliteNode *node, int bits, int64_t zero_point)
{
    Quantization q = quantization_of(g, node->outputs.at[0]);
    return fabs(ldexp(q.scale, bits) - 1) <= 1e-3 && q.zero_point == zero_point;
}

/* Between bytes, floats come within a step of both runtimes, in less code. Only -rounding=tflm asks for more. */
static void import_fixed_softmax(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    Elem result = node->outputs.at[0]->type.elem;
    double scale = (double)quantization_of(g, node->inputs.at[0]).scale * flat_float(node->options, BETA);
    bool is_plain = scale > 0 && isfinite(scale) && is_quantized(node->outputs.at[0]) && type_max_count(&x->type);
    if (is_plain && x->type.elem == I16 && dim_max(dim_of(x, -1)) <= MAX_INT16_SOFTMAX && has_unit_grid(g, node, 15, 0))
        node->out[0] = as_output(g, node, op_int16_softmax(g, x, scale));
    else if (is_plain && is_byte(x->type.elem) && (follows_tflm(node) || result == I16) &&
             dim_max(dim_of(x, -1)) <= MAX_BYTE_SOFTMAX &&
             has_unit_grid(g, node, elem_bits(result), elem_lowest(result)))
        node->out[0] = as_output(g, node, op_byte_softmax(g, x, scale, elem_bits(result)));
    else
        import_via_float(g, node);
}

static void import_log_softmax(Graph *g, const TfliteNode *node)
{
    node->out[0] = op_log_softmax(g, node->in[0], node->in[0]->type.rank - 1);
}

const TfliteOp tflite_softmax_ops[] = {
    {.name = "SOFTMAX",
     .options = 9,
     .inputs = {1, 1},
     .import = import_softmax,
     .arithmetic = FIXED_POINT,
     .import_fixed = import_fixed_softmax},
    {.name = "LOG_SOFTMAX", .inputs = {1, 1}, .import = import_log_softmax, .arithmetic = VIA_FLOAT},
    {0},
};
