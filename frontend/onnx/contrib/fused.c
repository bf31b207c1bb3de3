/* Layers with their neighbours fused in. Each is taken apart again, since nncc does its own fusing. */
#include "frontend/onnx/contrib/contrib.h"

#include <math.h>

bool refuse_input(const OnnxNode *node, int input, const char *what)
{
    return !node->in[input] || fail(node->im->err, "its input %d, %s, is not supported", input, what);
}

bool refuse_option(const OnnxNode *node, const char *name)
{
    return attr_int(node, name, 0) == 0 || fail(node->im->err, "%s is not supported, unless it is 0", name);
}

static Node *plus_bias(Graph *g, Node *x, Node *bias)
{
    return bias ? op_add(g, x, bias) : x;
}

/* Gelu, BiasGelu and FastGelu. */
static bool import_gelu(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_unary(im->graph, node->op->variant, plus_bias(im->graph, node->in[0], node->in[1]));
    return true;
}

/* y = x * sigmoid(alpha * x) */
static bool import_quick_gelu(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    node->out[0] = op_mul(g, x, op_unary(g, S_SIGMOID, scaled(g, x, attr_float(node, "alpha", 1.702))));
    return true;
}

/* The activation that the node names. A parameter that is not given is a NaN. */
static Node *activated(const OnnxNode *node, Node *x, double first, double second)
{
    enum {
        NONE,
        RELU,
        SIGMOID,
        TANH,
        SOFTPLUS,
        SOFTSIGN,
        HARD_SWISH,
        LEAKY,
        ELU,
        THRESHOLDED,
        HARD_SIGMOID,
        CLIP,
        SELU
    };
    Graph *g = node->im->graph;
    int kind = attr_choice(node, "activation",
                           "Identity Relu Sigmoid Tanh Softplus Softsign HardSwish LeakyRelu Elu ThresholdedRelu "
                           "HardSigmoid Clip Selu");
    if ((kind >= LEAKY && isnan(first)) || (kind >= HARD_SIGMOID && isnan(second)))
        fail(node->im->err, "a parameter of the activation is missing");
    switch (kind) {
    case RELU: return op_max(g, x, scalar_like(g, x, 0));
    case SIGMOID: return op_unary(g, S_SIGMOID, x);
    case TANH: return op_unary(g, S_TANH, x);
    case SOFTPLUS: return op_unary(g, S_SOFTPLUS, x);
    case SOFTSIGN: return softsign(g, x);
    case HARD_SWISH: return hard_swish(g, x);
    case LEAKY: return leaky_relu(g, x, first);
    case ELU: return elu(g, x, first);
    case THRESHOLDED: return thresholded_relu(g, x, first);
    case HARD_SIGMOID: return hard_sigmoid(g, x, first, second);
    case CLIP: return clamped(g, x, first, second);
    case SELU: return scaled(g, elu(g, x, first), second);
    default: return x;
    }
}

/* y = activation(conv(x, w, b) + z) */
static bool import_fused_conv(Importer *im, const OnnxNode *node)
{
    const Onnx__AttributeProto *list = find_attr(node, "activation_params");
    double parameters[2];
    for (size_t i = 0; i < 2; i++)
        parameters[i] = list && i < list->n_floats ? list->floats[i] : NAN;
    Node *y = convolve(node, node->in[0], node->in[1], node->in[2]);
    if (!expect_shape(im, node->in[3], "Z", shape_of(y)))
        return false;
    node->out[0] = activated(node, plus_bias(im->graph, y, node->in[3]), parameters[0], parameters[1]);
    return true;
}

static bool import_fused_gemm(Importer *im, const OnnxNode *node)
{
    double second = attr_float(node, "activation_beta", attr_float(node, "activation_gamma", NAN));
    Node *y = apply_standard(node, "Gemm", node->in, 3);
    node->out[0] = activated(node, y, attr_float(node, "activation_alpha", NAN), second);
    return !im->err->failed;
}

/* With transBatch, the first axis is the matrices' rows. A vector is never transposed. */
static Node *matmul_operand(const OnnxNode *node, int input, const char *trans, const char *trans_batch)
{
    Graph *g = node->im->graph;
    Node *x = node->in[input];
    int last = x->type.rank - 1;
    if (attr_flag(node, trans_batch, false) && expect_rank(node->im, x, "an operand with transBatch", 3, MAX_RANK))
        x = op_move_axis(g, x, 0, last - 1);
    return attr_flag(node, trans, false) && last > 0 ? op_move_axis(g, x, last, last - 1) : x;
}

static bool import_fused_matmul(Importer *im, const OnnxNode *node)
{
    Node *a = matmul_operand(node, 0, "transA", "transBatchA");
    Node *b = matmul_operand(node, 1, "transB", "transBatchB");
    node->out[0] = scaled(im->graph, multiply_matrices(im, a, b), attr_float(node, "alpha", 1));
    return true;
}

static bool import_dynamic_quantize_matmul(Importer *im, const OnnxNode *node)
{
    Quantized b = {node->in[1], node->in[2], node->in[3]};
    Node *y = multiply_quantized(im, quantize_by_range(im->graph, node->in[0]), b);
    node->out[0] = plus_bias(im->graph, y, node->in[4]);
    return true;
}

static bool import_matmul_integer_to_float(Importer *im, const OnnxNode *node)
{
    Quantized a = {node->in[0], node->in[2], node->in[4]};
    Quantized b = {node->in[1], node->in[3], node->in[5]};
    node->out[0] = plus_bias(im->graph, multiply_quantized(im, a, b), node->in[6]);
    return true;
}

/* ONNX has retired this one. y = scale * x + bias, with a bias for each channel. */
static bool import_image_scaler(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *bias = attr_float_list(node, "bias");
    if (!expect_rank(im, x, "the input", 4, 4) || !expect_shape(im, bias, "bias", SHAPE(dim_of(x, 1))))
        return false;
    bias = bias ? along_axis(g, op_cast(g, bias, x->type.elem), 1, 4) : NULL;
    node->out[0] = plus_bias(g, scaled(g, x, attr_float(node, "scale", 1)), bias);
    return true;
}

const OnnxOp fused_layer_ops[] = {
    {MICROSOFT("Gelu", import_gelu, 1, 1), .types = TYPES_FLOAT, .variant = S_GELU},
    {MICROSOFT("BiasGelu", import_gelu, 2, 2), .types = TYPES_FLOAT, .variant = S_GELU},
    {MICROSOFT("FastGelu", import_gelu, 1, 2), .types = TYPES_FLOAT, .variant = S_GELU_TANH},
    {MICROSOFT("QuickGelu", import_quick_gelu, 1, 1), .types = TYPES_FLOAT},
    {MICROSOFT("FusedConv", import_fused_conv, 2, 4), .types = TYPES_FLOAT},
    {MICROSOFT("FusedGemm", import_fused_gemm, 2, 3), .types = TYPES_FLOAT},
    {MICROSOFT("FusedMatMul", import_fused_matmul, 2, 2), .types = TYPES_FLOAT},
    {MICROSOFT("DynamicQuantizeMatMul", import_dynamic_quantize_matmul, 3, 5), .types = TYPES_FLOAT},
    {MICROSOFT("MatMulIntegerToFloat", import_matmul_integer_to_float, 4, 7), .types = TYPES_INTEGER},
    {.name = "ImageScaler", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_image_scaler},
    {0},
};
