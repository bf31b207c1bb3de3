/* The graph gathers and scatters along one axis. So an operator that indexes several merges them, and computes one
 * offset from the indices. All results here are I64. */
#ifndef NNCC_FRONTEND_FLAT_INDICES_H
#define NNCC_FRONTEND_FLAT_INDICES_H

#include "ir/graph/ops.h"

/* The numbers 0, 1, 2, ... along one axis of a shape, with size 1 on the others. */
#define axis_indices(g, shape, axis) build_axis_indices(g, AS_SHAPE(shape), axis)
Node *build_axis_indices(Graph *g, Shape shape, int axis);
/* The indices counted from the front. One out of range fails the run, even if its offset would lie within the tensor.
 */
Node *index_positions(Graph *g, Node *indices, Dim size);
/* The offset with one more axis, of that size. The offset so far may be NULL. */
Node *extend_offset(Graph *g, Node *offset, Dim size, Node *position);

/* The indices, once their type is checked, and their range too if they are known. */
Node *indices_within(Graph *g, Node *indices, Dim size);
/* For each index, the offset in a tensor of that shape of the element at the index's own coordinates, but with its
 * value on the axis. */
Node *offsets_along(Graph *g, Shape shape, Node *indices, int axis);
/* The last axis of the indices holds tuples, which address the axes of x after the shared batch axes. Gives each
 * tuple's offset in the first *merged axes of x. */
Node *offsets_of_tuples(Graph *g, const Node *x, Node *indices, int64_t batch, int *merged);

/* x with its first axes merged into the one that an offset indexes. */
Node *merge_leading(Graph *g, Node *x, int count);
/* The parts of x that such tuples address. */
Node *gather_nd(Graph *g, Node *x, Node *indices, int64_t batch);

#endif
