/* Operators that work on each element. */
#include <math.h>

#include "frontend/onnx/operator.h"

static bool import_unary(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_unary(im->graph, (ScalarOp)node->op->variant, node->in[0]);
    return true;
}

static bool import_binary(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_binary(im->graph, (ScalarOp)node->op->variant, node->in[0], node->in[1]);
    return true;
}

static bool import_relu(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_max(im->graph, node->in[0], scalar_like(im->graph, node->in[0], 0));
    return true;
}

/* The bounds are attributes before opset 11. */
static bool import_clip(Importer *im, const OnnxNode *node)
{
    Graph *g = im->graph;
    Node *x = node->in[0];
    Node *low = node->in[1] ? node->in[1] : scalar_like(g, x, attr_float(node, "min", -INFINITY));
    Node *high = node->in[2] ? node->in[2] : scalar_like(g, x, attr_float(node, "max", INFINITY));
    node->out[0] = op_clamp(g, x, low, high);
    return true;
}

/* y = clamp(alpha * x + beta, 0, 1) */
static Node *hard_sigmoid(Graph *g, Node *x, double alpha, double beta)
{
    Node *scaled = op_mul(g, x, scalar_like(g, x, alpha));
    Node *raised = op_max(g, op_add(g, scaled, scalar_like(g, x, beta)), scalar_like(g, x, 0));
    return op_min(g, raised, scalar_like(g, x, 1));
}

static bool import_hard_sigmoid(Importer *im, const OnnxNode *node)
{
    node->out[0] = hard_sigmoid(im->graph, node->in[0], attr_float(node, "alpha", 0.2), attr_float(node, "beta", 0.5));
    return true;
}

static bool import_hard_swish(Importer *im, const OnnxNode *node)
{
    node->out[0] = op_mul(im->graph, node->in[0], hard_sigmoid(im->graph, node->in[0], 1.0 / 6, 0.5));
    return true;
}

const OnnxOp elementwise_ops[] = {
    {.name = "Add", .since = 7, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_binary, .variant = S_ADD},
    {.name = "Mul", .since = 7, .inputs = {2, 2}, .types = TYPES_NUMBER, .import = import_binary, .variant = S_MUL},
    {.name = "Sigmoid",
     .since = 1,
     .inputs = {1, 1},
     .types = TYPES_FLOAT,
     .import = import_unary,
     .variant = S_SIGMOID},
    {.name = "Relu", .since = 1, .inputs = {1, 1}, .types = TYPES_NUMBER, .import = import_relu},
    {.name = "Clip", .since = 1, .inputs = {1, 3}, .types = TYPES_NUMBER, .import = import_clip},
    {.name = "HardSigmoid", .since = 1, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_hard_sigmoid},
    {.name = "HardSwish", .since = 14, .inputs = {1, 1}, .types = TYPES_FLOAT, .import = import_hard_swish},
    {0},
};
