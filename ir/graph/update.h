/* OP_UPDATE: a tensor with one run of positions along an axis replaced, like XLA's DynamicUpdateSlice. A cache grows by
 * it, since it can work in its operand's memory.
 *
 * The part goes to the position in `starts`. With a third operand, each entry of axis 0 has a position of its own
 * instead, which the data decides. The run then fails with NNCC_ERROR_SIZE unless every part ends by the position in
 * `shape`. If the node is `guarded`, what lies between the two ends becomes zero. */
#ifndef NNCC_IR_GRAPH_UPDATE_H
#define NNCC_IR_GRAPH_UPDATE_H

#include "ir/graph/ops.h"

Node *op_update(Graph *g, Node *x, Node *part, int axis, Dim start);
/* `starts` is I64, of rank 1. */
Node *op_update_each(Graph *g, Node *x, Node *part, int axis, Node *starts, Dim end, bool clears_rest);

bool infer_update(const Node *node, Type *type, Error *err);
/* For reconcile_sizes. */
void reconcile_update(Graph *g, Node *node);

#endif
