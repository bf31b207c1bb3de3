/* The graph gathers and scatters along one axis. So an operator that indexes several merges them, and computes one
 * offset from the indices. All results here are I64. */
#ifndef NNCC_FRONTEND_FLAT_INDICES_H
#define NNCC_FRONTEND_FLAT_INDICES_H

#include "ir/graph/ops.h"

/* The numbers 0, 1, 2, ... along one axis of a shape, with size 1 on the others. */
Node *axis_indices(Graph *g, Ints shape, int axis);
/* The indices counted from the front. One out of range fails the run, even if its offset would lie within the tensor.
 */
Node *index_positions(Graph *g, Node *indices, int64_t size);
/* The offset with one more axis, of that size. The offset so far may be NULL. */
Node *extend_offset(Graph *g, Node *offset, int64_t size, Node *position);

/* x with its first axes merged into the one that an offset indexes. */
Node *merge_leading(Graph *g, Node *x, int count);

#endif
