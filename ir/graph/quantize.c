/* Quantisation in terms of element-wise operations. */
#include "ir/graph/quantize.h"

Node *op_quantize(Graph *g, Node *x, Node *scale, Node *zero_point)
{
    Elem elem = zero_point->type.elem;
    Node *steps = op_cast(g, op_unary(g, S_ROUND, op_div(g, x, scale)), F32);
    Node *q = op_add(g, steps, op_cast(g, zero_point, F32));
    q = op_max(g, q, op_number(g, F32, (double)elem_lowest(elem)));
    return op_cast(g, op_min(g, q, op_number(g, F32, (double)elem_highest(elem))), elem);
}

Node *op_dequantize(Graph *g, Node *x, Node *scale, Node *zero_point)
{
    Node *wide = op_cast(g, x, I32);
    return op_mul(g, op_cast(g, op_sub(g, wide, op_cast(g, zero_point, I32)), scale->type.elem), scale);
}
