/* SOFTMAX and LOG_SOFTMAX. */
#include "frontend/formulas.h"
#include "frontend/tflite/operator.h"

enum { BETA };

static void import_softmax(Graph *g, const TfliteNode *node)
{
    Node *x = node->in[0];
    node->out[0] = op_softmax(g, scaled(g, x, flat_float(node->options, BETA)), x->type.rank - 1);
}

static void import_log_softmax(Graph *g, const TfliteNode *node)
{
    node->out[0] = log_softmax(g, node->in[0], node->in[0]->type.rank - 1);
}

const TfliteOp tflite_softmax_ops[] = {
    {.name = "SOFTMAX", .options = 9, .inputs = {1, 1}, .import = import_softmax, .arithmetic = VIA_FLOAT},
    {.name = "LOG_SOFTMAX", .inputs = {1, 1}, .import = import_log_softmax, .arithmetic = VIA_FLOAT},
    {0},
};
