/* The activation functions, as formulas. */
#include "frontend/onnx/ops/helpers.h"

static bool import_relu(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_max(im->graph, node->in[0], scalar_like(im->graph, node->in[0], 0));
    return true;
}

static bool import_leaky_relu(Importer *im, const OnnxNode *node)
{
    node->out[0] = leaky_relu(im->graph, node->in[0], attr_float(node, "alpha", 0.01F));
    return true;
}

/* Before opset 7, a list of slopes has one for each channel. */
static bool import_prelu(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *slope = node->in[1];
    if (node->opset < 7 && slope->type.rank == 1 && x->type.rank > 2) {
        Shape shape = shape_filled(x->type.rank - 1, 1);
        shape.at[0] = count_of(slope);
        slope = op_reshape(g, slope, shape);
    }
    node->out[0] = op_by_sign(g, x, op_mul(g, x, slope), x);
    return expect_broadcast(im, slope, "the slope", shape_of(x));
}

static bool import_elu(Importer *im, const OnnxNode *node)
{
    node->out[0] = elu(im->graph, node->in[0], attr_float(node, "alpha", 1));
    return true;
}

static bool import_selu(Importer *im, const OnnxNode *node)
{
    Node *y = elu(im->graph, node->in[0], attr_float(node, "alpha", node->opset < 6 ? 1.6732F : 1.67326319F));
    node->out[0] = scaled(im->graph, y, attr_float(node, "gamma", node->opset < 6 ? 1.0507F : 1.05070102F));
    return true;
}

/* y = alpha * (exp(x / alpha) - 1) below 0 */
static bool import_celu(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    double alpha = attr_float(node, "alpha", 1);
    Node *curve = op_unary(g, S_EXPM1, scaled(g, x, 1 / alpha));
    node->out[0] = op_by_sign(g, x, scaled(g, curve, alpha), x);
    return true;
}

Node *thresholded_relu(Graph *g, Node *x, double alpha)
{
    Node *above = op_binary(g, S_LT, scalar_like(g, x, alpha), x);
    return op_select(g, above, x, scalar_like(g, x, 0));
}

static bool import_thresholded_relu(Importer *im, const OnnxNode *node)
{
    node->out[0] = thresholded_relu(im->graph, node->in[0], attr_float(node, "alpha", 1));
    return true;
}

static bool import_hard_sigmoid(Importer *im, const OnnxNode *node)
{
    node->out[0] = hard_sigmoid(im->graph, node->in[0], attr_float(node, "alpha", 0.2F), attr_float(node, "beta", 0.5));
    return true;
}

static bool import_hard_swish(Importer *im, const OnnxNode *node)
{
    node->out[0] = hard_swish(im->graph, node->in[0]);
    return true;
}

static bool import_swish(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    node->out[0] = op_mul(g, node->in[0], op_unary(g, S_SIGMOID, scaled(g, node->in[0], attr_float(node, "alpha", 1))));
    return true;
}

Node *softsign(Graph *g, Node *x)
{
    return op_div(g, x, shifted(g, op_unary(g, S_ABS, x), 1));
}

static bool import_softsign(Importer *im, const OnnxNode *node)
{
    node->out[0] = softsign(im->graph, node->in[0]);
    return true;
}

static bool import_gelu(Importer *im, const OnnxNode *node)
{
    ScalarOp op = attr_choice(node, "approximate", "none tanh") ? S_GELU_TANH : S_GELU;
    node->out[0] = op_unary(im->graph, op, node->in[0]);
    return true;
}

/* A gated linear unit multiplies the activation of its first input by its second. */
static bool apply_gate(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_mul(im->graph, node->out[0], node->in[1]);
    return expect_shape(im, node->in[1], "B", shape_of(node->in[0]));
}

static bool import_geglu(Importer *im, const OnnxNode *node)
{
    return import_gelu(im, node) && apply_gate(im, node);
}

static bool import_swiglu(Importer *im, const OnnxNode *node)
{
    return import_swish(im, node) && apply_gate(im, node);
}

/* y = x + bias below -lambd, x - bias above lambd, and 0 between. Both are floats, even for integers. */
static bool import_shrink(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Elem elem = node->in[0]->type.elem;
    Node *x = is_float(elem) ? node->in[0] : op_cast(g, node->in[0], F64);
    double lambda = attr_float(node, "lambd", 0.5);
    Node *bias = scalar_like(g, x, attr_float(node, "bias", 0));
    Node *below = op_binary(g, S_LT, x, scalar_like(g, x, -lambda));
    Node *above = op_binary(g, S_LT, scalar_like(g, x, lambda), x);
    Node *zero = scalar_like(g, x, 0);
    Node *upper = op_select(g, above, op_sub(g, x, bias), zero);
    node->out[0] = op_cast(g, op_select(g, below, op_add(g, x, bias), upper), elem);
    return true;
}

#define FORMULA(op_name, opset, function)                                                                              \
    {.name = (op_name), .since = (opset), .inputs = {1, 1}, .types = TYPES_FLOAT, .import = (function)}

const OnnxOp activation_ops[] = {
    {.name = "Relu", .since = 1, .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_relu},
    {.name = "PRelu", .since = 1, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_prelu},
    {.name = "Gelu", .since = 20, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_gelu},
    {.name = "Shrink", .since = 9, .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_shrink},
    {.name = "GeGLU", .since = 29, .inputs = {2, 2}, .types = TYPES_FLOAT, .import = import_geglu},
    {.name = "SwiGLU", .since = 28, .inputs = {2, 2}, .types = TYPES_FLOAT, .import = import_swiglu},
    FORMULA("LeakyRelu", 1, import_leaky_relu),
    FORMULA("Elu", 1, import_elu),
    FORMULA("Selu", 1, import_selu),
    FORMULA("Celu", 12, import_celu),
    FORMULA("ThresholdedRelu", 1, import_thresholded_relu),
    FORMULA("HardSigmoid", 1, import_hard_sigmoid),
    FORMULA("HardSwish", 14, import_hard_swish),
    FORMULA("Swish", 24, import_swish),
    FORMULA("Softsign", 1, import_softsign),
    {0},
};
