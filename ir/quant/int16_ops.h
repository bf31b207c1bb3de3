/* Builders for layers with int16 activations, whose sums need more than 32 bits. All sums here are I64. */
#ifndef NNCC_IR_QUANT_INT16_OPS_H
#define NNCC_IR_QUANT_INT16_OPS_H

#include "ir/graph/ops.h"

/* conv(x, filter) and matmul(a, b), for a first operand of type I16 and a second of type I8 or I16. Neither has a zero
 * point. The window has its pads filled in, and no input dilations. */
Node *op_int16_conv(Graph *g, Node *x, Node *filter, Attrs window);
Node *op_int16_matmul(Graph *g, Node *a, Node *b);

/* x * multiplier as TensorFlow Lite scales a 64-bit sum: by a multiplier cut to 15 bits, rounding half up. The
 * multiplier is static, F64 and not negative. */
Node *op_rescale_wide(Graph *g, Node *x, Node *multiplier);

#endif
