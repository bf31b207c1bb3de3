/* Builders for the layers that sum 8-bit integers, signed or not, into I32. ir/quant/convert_ops.h brings a sum back to
 * 8 bits. Max pooling, concat and the other movements need nothing special: they take any type.
 *
 * A zero point has its operand's type, and may be NULL for 0. It need not be static. The bias is I32, or NULL. */
#ifndef NNCC_IR_QUANT_INTEGER_OPS_H
#define NNCC_IR_QUANT_INTEGER_OPS_H

#include "ir/graph/ops.h"

/* conv(x - x_zero, filter - filter_zero) + bias, with shapes as for op_conv. Padding counts as x_zero, which is one
 * number; filter_zero is one number, or one for each output channel. */
Node *op_integer_conv(Graph *g, Node *x, Node *x_zero, Node *filter, Node *filter_zero, Node *bias, Attrs window);
/* matmul(a - a_zero, b - b_zero) + bias. The zero points broadcast, and are the same all along the summed axis. */
Node *op_integer_matmul(Graph *g, Node *a, Node *a_zero, Node *b, Node *b_zero, Node *bias);

/* The sum of each window's elements that lie inside x. Only the window's geometry is read. */
Node *op_window_sum(Graph *g, Node *x, Attrs window);
/* How many those are, or with window.count_pads how many a mean divides by: static, I32, and [1, spatial..., 1]. */
Node *op_window_count(Graph *g, const Node *x, Attrs window);
/* The sum over some axes, which stay with size 1. */
Node *op_integer_sum(Graph *g, Node *x, Ints axes);

#endif
