/* The operators that onnxruntime's quantiser adds in its own domain. Each is an operator of the default domain between
 * dequantised operands and a quantised result, as in a QDQ model. */
#include "frontend/onnx/contrib/contrib.h"

/* com.microsoft.QLinearAdd stands for Add. */
static Node *apply_namesake(const OnnxNode *node, Node **in, int inputs)
{
    return apply_standard(node, node->op->name + strlen("com.microsoft.QLinear"), in, inputs);
}

/* Each operand is followed by its scale and zero point, and those of the result come last. */
static bool import_binary(Importer *im, const OnnxNode *node)
{
    Node *in[] = {dequantized_operand(node, 0, PER_TENSOR), dequantized_operand(node, 3, PER_TENSOR)};
    node->out[0] = quantized_result(node, apply_namesake(node, in, 2), 6, node->in[0]->type.elem);
    return !im->err->failed;
}

static bool import_unary(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    bool is_nhwc = attr_flag(node, "channels_last", false) && expect_rank(im, node->in[0], "the input", 3, MAX_RANK);
    Node *x = dequantized_operand(node, 0, PER_TENSOR);
    Node *y = apply_namesake(node, (Node *[]){is_nhwc ? channels_first(g, x) : x}, 1);
    node->out[0] = quantized_result(node, is_nhwc ? channels_last(g, y) : y, 3, node->in[0]->type.elem);
    return true;
}

static bool import_softmax(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = dequantized_operand(node, 0, PER_TENSOR);
    int axis = checked_axis(im->graph, attr_int(node, "axis", -1), x->type.rank);
    Shape shape = shape_of(x);
    /* The attribute says which opset's Softmax this was. Before 13, that took all the axes from `axis` on. */
    if (require_attr(node, "opset") && attr_int(node, "opset", 0) < 13)
        x = as_lines(g, x, axis);
    node->out[0] = quantized_result(node, op_reshape(g, op_softmax(g, x, axis), shape), 3, node->in[0]->type.elem);
    return true;
}

static bool import_where(Importer *im, const OnnxNode *node)
{
    Node *x = dequantized_operand(node, 1, PER_TENSOR);
    Node *y = op_select(im->graph, node->in[0], x, dequantized_operand(node, 4, PER_TENSOR));
    node->out[0] = quantized_result(node, y, 7, node->in[1]->type.elem);
    return true;
}

/* Here the scale and the zero point of the result come first. */
static bool import_concat(Importer *im, const OnnxNode *node)
{
    if (node->inputs % 3 != 2)
        return fail(im->err, "it has %d inputs, but takes 2, and then 3 for each part", node->inputs);
    Nodes parts = {0};
    for (int i = 2; i < node->inputs; i += 3)
        PUSH(im->arena, parts, dequantized_operand(node, i, PER_TENSOR));
    node->out[0] = quantized_result(node, apply_namesake(node, parts.at, parts.len), 0, node->in[1]->type.elem);
    return true;
}

/* y = alpha * (a' * b' + c), where c counts in the steps of the product. Without a scale, y stays float32. */
static bool import_gemm(Importer *im, const OnnxNode *node)
{
    enum { A, A_SCALE, B = 3, B_SCALE, C = 6, Y_SCALE };
    Graph *g = im->graph;
    Node *in[3] = {dequantized_operand(node, A, PER_TENSOR)};
    in[1] = dequantized_operand(node, B, attr_int(node, "transB", 0) ? PER_FILTER : PER_COLUMN);
    if (node->in[C] && expect_integers(im, node->in[C], "C")) {
        Node *step = op_mul(g, op_cast(g, node->in[A_SCALE], F32), op_cast(g, node->in[B_SCALE], F32));
        in[2] = op_mul(g, op_cast(g, node->in[C], F32), scaled(g, step, attr_float(node, "alpha", 1)));
    }
    Node *y = apply_standard(node, "Gemm", in, 3);
    node->out[0] = node->in[Y_SCALE] ? quantized_result(node, y, Y_SCALE, node->in[A]->type.elem) : y;
    return true;
}

/* These differ from their namesakes only in taking 4- and 16-bit integers at any opset. */
static bool import_conversion(Importer *im, const OnnxNode *node)
{
    node->out[0] = apply_standard(node, node->op->name + strlen("com.microsoft."), node->in, 3);
    return !im->err->failed;
}

const OnnxOp qoperator_ops[] = {
    {MICROSOFT("QLinearAdd", import_binary, 2, 8)},
    {MICROSOFT("QLinearMul", import_binary, 2, 8)},
    {MICROSOFT("QLinearSigmoid", import_unary, 2, 5)},
    {MICROSOFT("QLinearLeakyRelu", import_unary, 2, 5)},
    {MICROSOFT("QLinearAveragePool", import_unary, 2, 5)},
    {MICROSOFT("QLinearGlobalAveragePool", import_unary, 2, 5)},
    {MICROSOFT("QLinearSoftmax", import_softmax, 2, 5)},
    {MICROSOFT("QLinearWhere", import_where, 9, 9)},
    {MICROSOFT("QLinearConcat", import_concat, 5, VARIADIC)},
    {MICROSOFT("QGemm", import_gemm, 6, 9)},
    {MICROSOFT("QuantizeLinear", import_conversion, 2, 3)},
    {MICROSOFT("DequantizeLinear", import_conversion, 2, 3)},
    {0},
};
