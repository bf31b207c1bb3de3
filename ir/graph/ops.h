/* A builder for each primitive; see Op for their meaning. One that would change nothing returns its operand.
 * The macros take a shape as an Ints or a Shape, and a size as an integer or a Dim. */
#ifndef NNCC_IR_GRAPH_OPS_H
#define NNCC_IR_GRAPH_OPS_H

#include "ir/graph/sizes.h"

/* Constants */
Node *op_number(Graph *g, Elem elem, double value); /* of rank 0 */
Node *scalar_like(Graph *g, const Node *x, double value);
Node *op_int64s(Graph *g, const int64_t *values, int64_t count); /* of rank 1 */
#define op_splat(g, elem, shape, value) build_splat(g, elem, AS_SHAPE(shape), value)
#define op_iota(g, elem, count) build_iota(g, elem, DIM(count))
Node *build_splat(Graph *g, Elem elem, Shape shape, double value);
Node *build_iota(Graph *g, Elem elem, Dim count);

/* Element-wise, with broadcasting */
Node *op_unary(Graph *g, ScalarOp op, Node *x);
Node *op_binary(Graph *g, ScalarOp op, Node *x, Node *y);
Node *op_add(Graph *g, Node *x, Node *y);
Node *op_sub(Graph *g, Node *x, Node *y);
Node *op_mul(Graph *g, Node *x, Node *y);
Node *op_div(Graph *g, Node *x, Node *y);
Node *op_max(Graph *g, Node *x, Node *y);
Node *op_min(Graph *g, Node *x, Node *y);
Node *op_clamp(Graph *g, Node *x, Node *low, Node *high);
Node *op_select(Graph *g, Node *condition, Node *x, Node *y);
/* Zero and NaN count as not negative. */
Node *op_by_sign(Graph *g, Node *x, Node *if_negative, Node *otherwise);
Node *op_cast(Graph *g, Node *x, Elem elem);
Node *op_bitcast(Graph *g, Node *x, Elem elem);

/* A model's axis, which may count from the back, as counted from the front. After a failure, 0 or an empty list. */
int checked_axis(Graph *g, int64_t axis, int rank);
Ints checked_axes(Graph *g, Ints axes, int rank); /* and none twice */

/* Movement. Axes are never negative, but for those of insert_axes. */
#define op_reshape(g, x, ...) build_reshape(g, x, AS_SHAPE(__VA_ARGS__))
Node *build_reshape(Graph *g, Node *x, Shape shape);
/* With axes of size 1 put in, at these places of the result, or taken out. */
Node *insert_axes(Graph *g, Node *x, Ints axes);
Node *insert_axis(Graph *g, Node *x, int axis);
Node *remove_axes(Graph *g, Node *x, Ints axes);
Node *remove_axis(Graph *g, Node *x, int axis);
/* With leading axes of size 1 up to the rank. */
Node *op_with_rank(Graph *g, Node *x, int rank);
Node *op_transpose(Graph *g, Node *x, Ints perm);
Node *op_move_axis(Graph *g, Node *x, int from, int to);
#define op_slice(g, x, starts, strides, shape) build_slice(g, x, AS_SHAPE(starts), strides, AS_SHAPE(shape))
#define op_slice_axis(g, x, axis, start, stride, size) build_slice_axis(g, x, axis, DIM(start), stride, DIM(size))
#define op_broadcast(g, x, ...) build_broadcast(g, x, AS_SHAPE(__VA_ARGS__))
#define op_pad(g, x, before, after, ...) build_pad(g, x, AS_SHAPE(before), AS_SHAPE(after), __VA_ARGS__)
Node *build_slice(Graph *g, Node *x, Shape starts, Ints strides, Shape shape);
Node *build_slice_axis(Graph *g, Node *x, int axis, Dim start, int64_t stride, Dim size);
Node *build_broadcast(Graph *g, Node *x, Shape shape);
Node *build_pad(Graph *g, Node *x, Shape before, Shape after, Scalar value);
Node *op_concat(Graph *g, Node *const *parts, int count, int axis);
Node *op_gather(Graph *g, Node *x, Node *indices, int axis);
Node *op_scatter(Graph *g, Node *x, Node *indices, Node *updates, int axis, ScalarOp combine);
/* The tables are I32 and of x's compute type. Every index lies on the axis. */
Node *op_resample(Graph *g, Node *x, Node *indices, Node *weights, int axis);

/* Along axes. The reductions take them in any order. */
Node *op_reduce(Graph *g, ScalarOp op, Node *x, Ints axes);
Node *op_mean(Graph *g, Node *x, Ints axes);
Node *op_argreduce(Graph *g, ScalarOp op, Node *x, int axis);
Node *op_prefix(Graph *g, ScalarOp op, Node *x, int axis);
#define op_sort(g, op, x, axis, count) build_sort(g, op, x, axis, DIM(count))
Node *build_sort(Graph *g, ScalarOp op, Node *x, int axis, Dim count);
Node *op_softmax(Graph *g, Node *x, int axis);
Node *op_log_softmax(Graph *g, Node *x, int axis);
Node *op_normalize(Graph *g, Node *x, bool subtract_mean, double epsilon);

/* The bias may be NULL. Strides, dilations, pads, spread and group that the window leaves out get their defaults. */
Node *op_matmul(Graph *g, Node *a, Node *b, Node *bias);
Node *op_conv(Graph *g, Node *x, Node *filter, Node *bias, Attrs window);
Node *op_weight_only_conv(Graph *g, Node *x, Node *filter, Node *table, Attrs window);
Node *op_pool(Graph *g, Node *x, Attrs window);
/* x with the padding that the window asks for, which is then left with none. */
Node *op_pad_for_window(Graph *g, Node *x, Attrs *window, Scalar value);

/* Control flow over finished bodies from graph_new_body. A loop's body starts with one input per initial value. */
Node *op_if(Graph *g, Node *condition, Graph *yes, Graph *no);
Node *op_while(Graph *g, Node *condition, Nodes initial, Graph *body);
Node *op_result(Graph *g, Node *control, int index);

/* The same operation, on as many other operands. */
Node *op_like(Graph *g, const Node *node, Node *const *in);

#endif
