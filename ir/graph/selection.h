/* The primitives that choose elements by their values. Neither decides a size: a frontend counts what was chosen, and
 * makes that a symbol with op_size. */
#ifndef NNCC_IR_GRAPH_SELECTION_H
#define NNCC_IR_GRAPH_SELECTION_H

#include "ir/graph/graph.h"

/* Stream compaction: the I64 positions of the first `count` true elements of a list. If there are fewer, 0 follows. */
Node *op_compact(Graph *g, Node *mask, Dim count);
bool infer_compact(const Node *node, Type *type, Error *err);

/* The operands of OP_SUPPRESS. */
enum {
    SUPPRESS_SCORES,     /* F32 [images, classes, boxes] */
    SUPPRESS_CANDIDATES, /* BOOL, of the same shape */
    SUPPRESS_BOXES,      /* F32 [images, boxes, 4]: the low corner, then the high one */
    SUPPRESS_THRESHOLD,  /* F32, of rank 0 */
    SUPPRESS_LIMIT,      /* I64, of rank 0 */
    SUPPRESS_OPERANDS,
};

/* Greedy non-maximum suppression, for each image and class. The candidates are taken by falling score, and equal scores
 * by position. One is kept unless its intersection over union with a kept one is above the threshold, until `limit`
 * are. Gives I32 in the shape of the scores: the positions of the kept boxes, best first, and then -1. */
Node *op_suppress(Graph *g, Node *const in[SUPPRESS_OPERANDS]);
bool infer_suppress(const Node *node, Type *type, Error *err);

#endif
