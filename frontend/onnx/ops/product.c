/* Matrix products. */
#include "frontend/onnx/operator.h"

static bool import_matmul(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_matmul(im->graph, node->in[0], node->in[1], NULL);
    return true;
}

static Node *scaled(Graph *g, Node *x, double factor)
{
    return factor == 1 ? x : op_mul(g, x, scalar_like(g, x, factor));
}

/* y = alpha * a' * b' + beta * c */
static bool import_gemm(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *a = op_transpose(g, node->in[0], attr_int(node, "transA", 0) ? INTS(1, 0) : INTS(0, 1));
    Node *b = op_transpose(g, node->in[1], attr_int(node, "transB", 0) ? INTS(1, 0) : INTS(0, 1));
    Node *y = scaled(g, op_matmul(g, a, b, NULL), attr_float(node, "alpha", 1));
    node->out[0] = node->in[2] ? op_add(g, y, scaled(g, node->in[2], attr_float(node, "beta", 1))) : y;
    return true;
}

const OnnxOp product_ops[] = {
    {.name = "MatMul", .since = 1, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_matmul},
    {.name = "Gemm", .since = 1, .inputs = {2, 3}, .types = TYPES_NUMBER, .import = import_gemm},
    {0},
};
