/* Builders for linear quantisation, where an integer q stands for scale * (q - zero_point).
 * The scale and the zero point broadcast against x. */
#ifndef NNCC_IR_GRAPH_QUANTIZE_H
#define NNCC_IR_GRAPH_QUANTIZE_H

#include "ir/graph/ops.h"

/* saturate(round(x / scale) + zero_point), rounding half to even, in the zero point's integer type. */
Node *op_quantize(Graph *g, Node *x, Node *scale, Node *zero_point);
/* In the scale's type. The zero point has x's integer type. */
Node *op_dequantize(Graph *g, Node *x, Node *scale, Node *zero_point);

#endif
